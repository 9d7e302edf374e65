"""These tests need the real frameworks, so `pytest` leaves them out. `.ci/full` runs them."""

import pytest


@pytest.fixture(autouse=True)
def _no_telemetry(monkeypatch, tmp_path):
    monkeypatch.setenv("MEM0_TELEMETRY", "False")
    monkeypatch.setenv("MEM0_DIR", str(tmp_path / "mem0"))
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
