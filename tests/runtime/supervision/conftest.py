"""A scripted model with the built-in model's profile. It proves only the checks."""

import pytest

from pagefault.runtime.providers.local.model import profile_and_template
from pagefault.runtime.providers.vendors import BUILT_IN
from pagefault.testing import ScriptedModel


@pytest.fixture
def model():
    model = ScriptedModel(default="OK.")
    model.profile, _ = profile_and_template(BUILT_IN)
    return model


@pytest.fixture
def ada(rt, clock, model):
    """It is Tuesday 5 March, 14:10."""
    clock.set("2030-03-05T14:10+01:00")
    return rt.create_agent("ada", model=model, timezone="Europe/Paris", consolidate=False)
