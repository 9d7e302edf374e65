"""Fixtures that any test may use."""

import pytest

from pagefault import Runtime
from pagefault.testing import FakeClock
from tests.support.mock_provider import MockProvider


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def rt(home, clock):
    """Searches by keyword alone, so that it starts at once."""
    with Runtime(home, embedder="none", clock=clock) as runtime:
        yield runtime


@pytest.fixture
def mock():
    with MockProvider() as provider:
        yield provider


@pytest.fixture
def ada(rt, mock):
    """An agent with a small window, which reaches `mock` through the real SDK."""
    mock.window = 4096
    return rt.create_agent(
        "ada", model="compatible/m", base_url=mock.url, context_tokens=4096, timezone="UTC"
    )
