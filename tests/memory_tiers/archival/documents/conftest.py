import pytest

from tests.support.documents import chunks_of


@pytest.fixture
def archival(ada):
    return ada.archival


@pytest.fixture
def read(archival):
    """Ingests a file and gives back its whole text, with the citations."""

    def ingest_and_read(path):
        archival.ingest(path)
        return archival.read_document(path)

    return ingest_and_read


@pytest.fixture
def text_of():
    """What would be stored of a file, without the citations."""
    return lambda path: "\n".join(chunk.text for chunk in chunks_of(path))
