"""Documents that come as bytes with a name, and have no file on this machine."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Literal

from pagefault.foundation import limits
from pagefault.foundation.errors import ConflictError, PagefaultError
from pagefault.foundation.files import Skipped
from pagefault.foundation.text import checked_name
from pagefault.memory_tiers.archival.documents.ingest import Ingest
from pagefault.memory_tiers.archival.documents.library import Document, Library
from pagefault.memory_tiers.items.log import ItemLog


@dataclass(frozen=True)
class Upload:
    outcome: Literal["added", "replaced", "unchanged"]
    document: Document
    unread: list[Skipped]
    """The parts of it that were left out, and why."""


def upload(
    log: ItemLog, library: Library, scope: int, name: str, data: bytes, replace: bool
) -> Upload:
    name = " ".join(checked_name("A document's name", name).split())
    if not isinstance(data, bytes):
        raise PagefaultError(f"A document's content must be bytes, not {type(data).__name__}.")
    limits.check_size(name, len(data), limits.DOCUMENT_BYTES, "Split it.")
    if not replace:
        name = library.name_beside(scope, name, sha256(data).hexdigest())
    path = library.path_for_upload(scope, name)
    try:
        report = Ingest(log, library, scope).take_bytes(name, data, path)
    except PagefaultError as error:
        error.args = (f"{name} was not stored. {error}",)
        raise
    if report.added:
        return Upload("added", report.added[0], report.skipped)
    if report.replaced:
        return Upload("replaced", report.replaced[0], report.skipped)
    if report.unchanged:
        return Upload("unchanged", report.unchanged[0], report.skipped)
    raise ConflictError(f"{name} was not stored. {report.skipped[0].reason}")
