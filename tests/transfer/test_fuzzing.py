from collections import Counter

import pytest

from tests.support.fuzzing import SAMPLES, fuzz

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_mutated_file_is_refused_whole_or_gives_agents_that_work(kind, tmp_path):
    outcomes = Counter()
    for outcome in fuzz(kind, 1, tmp_path, lambda: outcomes.total() < 25):
        outcomes[outcome] += 1
    assert outcomes.keys() == {"imported", "refused"}
