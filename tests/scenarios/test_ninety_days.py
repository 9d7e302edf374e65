import pytest

from scenarios import ninety_days

pytestmark = pytest.mark.slow


def test_a_short_stretch_with_a_kill_downtime_and_a_clock_change_comes_out_right():
    found = ninety_days.run(days=8, agents=3)
    assert found["runs"] > 30 and found["kills"] and found["stopped_by_a_cap"]
    faults = ("lost", "doubled", "failed", "posts_amiss", "caps_passed")
    assert {name: found[name] for name in faults} == dict.fromkeys(faults, 0)
