"""Bytes that an agent stores once, under their hash: images, system texts and tool schemas."""

from collections.abc import Iterable
from hashlib import sha256

from sqlmodel import delete, select

from pagefault.foundation.database import Database
from pagefault.foundation.tables.agents import BlobRow


def digest_of(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]


class Blobs:
    def __init__(self, db: Database, agent_id: int) -> None:
        self._db = db
        self._agent_id = agent_id

    def put(self, data: bytes) -> str:
        digest = digest_of(data)
        with self._db.write() as session:
            stored = select(BlobRow.digest).filter_by(agent_id=self._agent_id, digest=digest)
            if not session.exec(stored).first():
                session.add(BlobRow(agent_id=self._agent_id, digest=digest, data=data))
        return digest

    def get(self, digest: str) -> bytes:
        with self._db.read() as session:
            return session.get_one(BlobRow, (self._agent_id, digest)).data

    def delete(self, digests: Iterable[str]) -> None:
        with self._db.write() as session:
            for digest in digests:
                session.exec(delete(BlobRow).filter_by(agent_id=self._agent_id, digest=digest))
