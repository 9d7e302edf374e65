"""The Facts view in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.browsing import press


def test_a_fact_ends_on_the_timeline_where_the_next_begins(visit, ada):
    for city, since in (("Porto", "2020-01-01"), ("Lisbon", "2024-01-01")):
        ada.facts.add("Sam", "lives_in", city, since=since, single=True)
    view = visit("Facts")
    old, new = (bar.bounding_box() for bar in view.locator(".track i").all())
    assert old["x"] + old["width"] == pytest.approx(new["x"], abs=1)
    expect(view).to_contain_text("Jan 1, 2020 to Jan 1, 2024")
    press(view, "Restore")
    expect(view).to_contain_text("since Jan 1, 2020")
