import pytest

from tests.support.serving import letta_client


@pytest.fixture
def letta(server):
    with letta_client(server.url) as client:
        yield client


@pytest.fixture
def agent_id(letta):
    return letta.agents.create(name="ada").id
