"""Finds the folder that a store is in."""

import os
from pathlib import Path

from platformdirs import user_data_path

from pagefault.agents.servers import Servers
from pagefault.foundation.errors import StorageError
from pagefault.foundation.files import located


def home_folder(home: str | os.PathLike[str] | None = None) -> Path:
    return located(home or os.environ.get("PAGEFAULT_HOME") or _default()).absolute()


def check_home_exists() -> None:
    """A mistyped folder would open as an empty store. The default one was never typed."""
    home = home_folder()
    if home == _default() or home.exists() or Servers.chosen().database_url:
        return
    raise StorageError(
        f"There is no store in {home}. Check --home or PAGEFAULT_HOME, or start one there with "
        "'pagefault chat'."
    )


def _default() -> Path:
    return user_data_path("pagefault", False)
