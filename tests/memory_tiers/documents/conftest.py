from contextlib import closing

import pytest

from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.tables.memory import ScopeRow
from pagefault.memory_tiers.documents.library import Library
from pagefault.memory_tiers.log import ItemLog
from pagefault.memory_tiers.search.index import SearchIndex


@pytest.fixture
def archival(tmp_path_factory):
    home = tmp_path_factory.mktemp("store")
    with closing(Database(home / "store.db")) as db:
        with db.write() as session:
            session.add(scope := ScopeRow())
        index = SearchIndex(db, home, Clock(), embedder="none")
        yield Library(ItemLog(db, index, Clock()), scope.id)


@pytest.fixture
def read(archival):
    """Ingests a file and gives back its whole text, with the citations."""

    def ingest_and_read(path):
        archival.ingest(path)
        return "\n\n".join(archival.read(path))

    return ingest_and_read
