import pytest

from pagefault import Memory
from tests.support.consolidating import NoteTaker


@pytest.fixture
def model():
    return NoteTaker()


@pytest.fixture
def memory(rt, model):
    return Memory(rt, model=model)
