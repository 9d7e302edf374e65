import pytest

from tests.support.consolidating import NoteTaker


@pytest.fixture
def model():
    return NoteTaker()


@pytest.fixture
def agent(rt, model):
    return rt.create_agent("ada", model=model, timezone="UTC", context_tokens=4096)


@pytest.fixture
def tell(agent, model, clock):
    """Say something, and consolidate it with a model that proposes these facts."""

    def tell(text, *facts, episode=""):
        agent.send(text)
        model.answer(facts=facts, episode=episode)
        done = agent.consolidate()
        clock.advance(hours=1)
        return done

    return tell
