"""The servers that a runtime shares with other machines. With none, it is embedded."""

import os
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Servers:
    database_url: str | None = field(repr=False)
    chroma_url: str | None = field(repr=False)
    temporal_address: str | None

    @classmethod
    def chosen(
        cls,
        database_url: str | None = None,
        chroma_url: str | None = None,
        temporal_address: str | None = None,
    ) -> "Servers":
        """What is None comes from its variable. Empty is none."""
        return cls(
            _setting(database_url, "PAGEFAULT_DATABASE_URL"),
            _setting(chroma_url, "PAGEFAULT_CHROMA_URL"),
            _setting(temporal_address, "PAGEFAULT_TEMPORAL_ADDRESS"),
        )


def _setting(given: str | None, variable: str) -> str | None:
    return (os.environ.get(variable, "") if given is None else given).strip() or None
