import pytest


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
