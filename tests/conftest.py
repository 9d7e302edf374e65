import hashlib
import os
import signal

import pytest
from hypothesis import settings

from pagefault.runtime.providers.vendors import VENDORS

pytest_plugins = [
    "tests.support.fixtures",
    "tests.support.databases",
    "tests.support.receivers",
    "tests.support.skills",
    "tests.support.tools",
    "tests.support.cli",
    "tests.support.serving",
    "tests.support.servers",
    "tests.support.mail",
    "tests.support.slack",
    "tests.support.telegram",
]

# A shell starts background jobs with Ctrl-C ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Container images often set this, and each program under test would then compile every library.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Some tests import ONNX Runtime themselves.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

_VENDOR_VARIABLES = {name for v in VENDORS.values() for name in (*v.key_variables, v.url_variable)}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _no_vocabulary(tmp_path_factory):
    """Tokens are estimated on every machine alike. tiktoken gives up, and downloads nothing, when
    it finds a folder in the place of its cached file."""
    cache = tmp_path_factory.mktemp("tiktoken")
    source = b"https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken"
    (cache / hashlib.sha1(source).hexdigest()).mkdir()
    os.environ["TIKTOKEN_CACHE_DIR"] = str(cache)


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch, tmp_path):
    """A developer's own keys, model and store never reach a test."""
    for name in list(os.environ):
        if name.startswith(("PAGEFAULT_", "OPENAI_", "ANTHROPIC_")) or name in _VENDOR_VARIABLES:
            monkeypatch.delenv(name)
    monkeypatch.setenv("PAGEFAULT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))  # Nor do their saved keys.


_SKIPS_FAIL = bool(os.environ.get("PAGEFAULT_TESTS_MUST_RUN"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if _SKIPS_FAIL and report.skipped:
        report.outcome = "failed"
        report.longrepr = f"CI allows no skips: {report.longrepr}"
    return report
