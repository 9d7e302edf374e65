import pytest

from pagefault.testing import ScriptedModel


@pytest.fixture
def model():
    return ScriptedModel(default="Noted.")


@pytest.fixture
def agent(rt, model, clock):
    clock.set("2030-12-01T12:00Z")
    return rt.create_agent("ada", model=model, timezone="UTC")
