"""Writes an export's files, each whole or not at all, with keys masked."""

import json
import shutil
from base64 import b64encode
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pagefault.agents.wiring import Wiring
from pagefault.foundation import limits
from pagefault.foundation.drafts import drafted
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.files import PathName, check_apart, check_free, located
from pagefault.foundation.tables.agents import AgentRow
from pagefault.transfer import markdown
from pagefault.transfer.letta.writer import letta_part
from pagefault.transfer.masking import mask
from pagefault.transfer.native import carried
from pagefault.transfer.native.writer import own_part
from pagefault.transfer.reading import read_snapshot
from pagefault.transfer.report import ExportReport
from pagefault.transfer.snapshot import Snapshot


def export(
    wiring: Wiring, path: PathName, names: Iterable[str] | None, readable: bool, overwrite: bool
) -> ExportReport:
    file = located(path).absolute()
    folder = file.parent / f"{file.stem}-markdown" if readable else None
    check_free(file, overwrite)
    check_apart(file, wiring.db.path)
    if folder:
        check_free(folder, overwrite, folder=True)
        check_apart(folder, wiring.db.path)
    snapshot = _snapshot(wiring, names)
    keys = mask(snapshot)
    content = letta_part(snapshot) | {"created_at": wiring.clock.now()}
    content[carried.KEY] = own_part(snapshot)
    with drafted(wiring.home, file) as draft:
        with draft.open("w", encoding="utf-8") as text:
            json.dump(content, text, ensure_ascii=False, default=_as_text, indent=1)
        remedy = "Export fewer agents at a time, or take a backup."
        limits.check_size("The export", draft.stat().st_size, limits.AGENT_FILE_BYTES, remedy)
        if folder:
            _write_pages(wiring.home, snapshot, folder)
    agents = [agent.name for agent in snapshot.all(AgentRow)]
    return ExportReport(agents, file, folder, keys)


def _snapshot(wiring: Wiring, names: Iterable[str] | None) -> Snapshot:
    if names is None:
        rows = wiring.directory.all()
    else:
        rows = list(map(wiring.directory.find, [names] if isinstance(names, str) else names))
    if not rows:
        raise NotFoundError("There is no agent to export. Create one first.")
    with wiring.db.read() as session:
        return read_snapshot(session, list(dict.fromkeys(row.id for row in rows)), names is None)


def _write_pages(home: Path, snapshot: Snapshot, folder: Path) -> None:
    with drafted(home, folder) as draft:
        draft.mkdir(mode=0o700)
        for name, held in markdown.pages(snapshot):
            (page := draft / name).parent.mkdir(parents=True, exist_ok=True)
            page.write_bytes(held.encode() if isinstance(held, str) else held)
        if folder.exists():
            shutil.rmtree(folder)


def _as_text(value: Any) -> str:
    return b64encode(value).decode() if isinstance(value, bytes) else str(value.isoformat())
