import pytest

from tests.support import agent_files as af


@pytest.fixture
def _default_model(monkeypatch, mock):
    mock.window = 500_000
    monkeypatch.setenv("PAGEFAULT_MODEL", "compatible/m")
    monkeypatch.setenv("OPENAI_BASE_URL", mock.url)


@pytest.fixture
def load(rt, tmp_path):
    return lambda content, **options: rt.import_file(af.saved(tmp_path, content), **options)
