"""Where the servers' programs are, and how to get those that are missing."""

import os
import shutil
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from pagefault.foundation.errors import PagefaultError

_SOURCES = {
    "postgres": "apt install postgresql, or conda install -c conda-forge postgresql",
    "chroma": "pip install chromadb",
    "temporal": "conda install -c conda-forge temporalio-cli, or brew install temporal",
}
_EXTRAS = {"psycopg": "postgres", "temporalio": "temporal"}


def check_installed(programs: Sequence[str]) -> None:
    """Name, in one error, every program and every extra that a trial lacks."""
    lacking = []
    try:
        find_programs(*programs)
    except PagefaultError as error:
        lacking.append(str(error))
    if extras := [extra for module, extra in _EXTRAS.items() if not find_spec(module)]:
        lacking.append(
            f"Pagefault needs extras: pip install '.[{','.join(extras)}]' in its folder."
        )
    if lacking:
        raise PagefaultError(" ".join(lacking))


def find_programs(*names: str) -> list[Path]:
    """The path of each program. The error names all that are missing, not just the first."""
    search_path = os.pathsep.join(_folders())
    found = {name: shutil.which(name, path=search_path) for name in names}
    if missing := [f"{name} ({_SOURCES[name]})" for name, path in found.items() if not path]:
        raise PagefaultError(f"Not found on PATH: {'; '.join(missing)}.")
    return [Path(path).absolute() for path in found.values() if path]


def _folders() -> list[str]:
    # Debian keeps the server off PATH, in a folder for each version. The newest comes first.
    debian = sorted(Path("/usr/lib/postgresql").glob("[1-9][0-9]/bin"), reverse=True)
    return [*os.get_exec_path(), str(Path(sys.executable).parent), *map(str, debian)]
