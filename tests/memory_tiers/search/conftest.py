import pytest

from tests.support.searching import new_agent


@pytest.fixture
def agent(rt):
    return new_agent(rt)
