"""Agents defined in TOML: what such a file may hold, the presets, and reading one."""

import json
import re
import tomllib
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, create_model, field_validator

from pagefault.foundation import limits
from pagefault.foundation.errors import NotFoundError, PagefaultError
from pagefault.foundation.files import PathName, explained, file_size, located, open_text
from pagefault.foundation.keys import Examples, Texts, checked, misplaced
from pagefault.runtime.settings import Settings
from pagefault.tools.grants import GRANT_EXAMPLES, GRANTS, Grants

_PRESETS = Path(__file__).with_name("presets")
_SETTINGS = {
    name: json.dumps(field.default)
    for name, field in Settings.model_fields.items()
    if not field.is_required() and field.default is not None
}
_TOP = {
    **_SETTINGS,
    **GRANT_EXAMPLES[""],
    "name": '"ada"',
    "model": '"compatible/qwen3"',
    "base_url": '"http://localhost:11434/v1"',
    "context_tokens": "16000",
    "max_output_tokens": "16000",
    "reasoning_effort": '"low"',
    "temperature": "0.2",
    "cache_ttl": '"1h"',
    "extra_body": "{top_p = 0.9}",
    "headers": '{X-Team = "${TEAM}"}',
    "fallback_models": '["openai/gpt-6.1-terra"]',
    "instructions": '"Answer briefly."',
    "timezone": '"Europe/Berlin"',
    "person": '"alice"',
    "max_people": "500",
    "recall_tokens": "2000",
    "daily_tokens": "500000",
    "daily_usd": "1.50",
    "monthly_tokens": "5000000",
    "monthly_usd": "20",
    "summary_model": '"compatible/qwen3"',
    "summary_base_url": '"http://localhost:11434/v1"',
    "summary_context_tokens": "16000",
    "lesson_archive": '"lessons"',
    "tools": '["my_module:my_function"]',
    "blocks": '{persona = "I am terse."}',
    "archives": '{research = "write", handbook = "read"}',
    "jobs": '{morning = {prompt = "Plan my day.", cron = "0 8 * * 1-5"}}',
}
EXAMPLES: Examples = {
    "": _TOP,
    "blocks": {
        "value": '"I am terse."',
        "limit": "2000",
        "description": '"Who you are"',
        "read_only": "true",
        "shared_from": '"another_agent"',
    },
    "mcp": GRANT_EXAMPLES["mcp"],
    "jobs": {
        "prompt": '"Plan my day."',
        "cron": '"0 8 * * 1-5"',
        "every": '"2h"',
        "at": '"2031-05-01 09:00"',
        "on_change": '"inbox"',
        "on_webhook": '"${DEPLOY_SECRET}"',
        "timezone": '"Europe/Berlin"',
        "heartbeat": "true",
        "until_done": "true",
        "max_runs": "10",
        "webhook": '"https://example.com/hook"',
        "webhook_secret": '"${HOOK_SECRET}"',
    },
}


class BlockEntry(BaseModel, frozen=True, extra="forbid"):
    value: str | None = None
    limit: int | None = None
    description: str | None = None
    read_only: bool | None = None
    shared_from: str | None = None
    """The agent whose block of this label it shares."""


class JobEntry(BaseModel, frozen=True, extra="forbid"):
    prompt: str
    cron: str | None = None
    every: str | float | None = None
    at: str | datetime | None = None
    on_change: str | None = None
    on_webhook: str | None = None
    timezone: str | None = None
    heartbeat: bool = False
    until_done: bool = False
    max_runs: int | None = None
    webhook: str | None = None
    webhook_secret: str | None = None

    @field_validator("at", mode="before")
    @classmethod
    def _as_written(cls, at: object) -> object:
        """A time without an offset is in the job's zone."""
        return at.isoformat() if isinstance(at, date | time) else at


class Definition(Grants, frozen=True):
    name: str | None = None
    tools: Texts = ()
    blocks: dict[str, BlockEntry] = Field(default={})
    archives: dict[str, Literal["read", "write"]] = Field(default={})
    jobs: dict[str, JobEntry] = Field(default={})

    def anchored(self, base: Path) -> Self:
        jobs = {
            name: job.model_copy(update={"on_change": str(base / located(job.on_change))})
            for name, job in self.jobs.items()
            if job.on_change
        }
        return super().anchored(base).model_copy(update={"jobs": self.jobs | jobs})

    def withheld(self) -> dict[str, str]:
        """Its grants that reach outside memory, as a user is shown them."""
        return {name: text for name, text in self.in_words().items() if not GRANTS[name].restricts}

    def confined(self) -> Self:
        """Without those grants, and without tools."""
        kept = self.model_fields_set - {*self.withheld(), "tools"}
        return self.model_construct(**{name: getattr(self, name) for name in kept})

    def given(self, kind: type[BaseModel]) -> dict[str, Any]:
        """Those of the `Settings`, or of the `Grants`, that the file names."""
        return self.model_dump(include=self.model_fields_set & kind.model_fields.keys())


@dataclass(frozen=True)
class Preset:
    name: str
    about: str
    text: str


def presets(name: str | None = None) -> list[Preset]:
    """All, or the one of this name."""
    files = [_preset(name)] if name else sorted(_PRESETS.glob("*.toml"))
    texts = {file.stem: file.read_text("utf-8") for file in files}
    return [Preset(n, text.partition("\n")[0].lstrip("# "), text) for n, text in texts.items()]


def read_preset(name: str) -> Definition:
    """Never a file, whatever the name."""
    return read_definition(_preset(name))


def find_definition(path: PathName) -> Path:
    """A file, or else the preset of this name."""
    if (file := located(path)).suffix or len(file.parts) > 1 or file.is_file():
        return file.absolute()
    return _preset(file.name)


def read_definition(file: Path) -> Definition:
    """Its paths are made absolute, from the file's folder."""
    with explained():
        limits.check_size("It", file_size(file), limits.DEFINITION_BYTES, "Ingest long texts.")
        with open_text(file) as text:
            written = _with_plain_keys(_parsed(text.read()))
    for table in ("blocks", "archives", "mcp", "jobs"):
        if isinstance(entries := written.get(table), dict):
            written[table] = {name: _entry(table, name, entry) for name, entry in entries.items()}
    settings: dict[str, Any] = {
        name: (field.rebuild_annotation(), None) for name, field in Settings.model_fields.items()
    }
    with_settings = create_model("File", __base__=Definition, **settings)
    return checked(with_settings, written, EXAMPLES).anchored(file.parent)


def _preset(name: str) -> Path:
    files = {file.stem: file for file in sorted(_PRESETS.glob("*.toml"))}
    if file := files.get(name.lower().replace("_", "-").replace(" ", "-")):
        return file
    raise NotFoundError(f"There is no preset {name[:60]!r}. There are: {', '.join(files)}.")


def _parsed(text: str) -> dict[str, Any]:
    remedy = f"Write each line like: model = {EXAMPLES['']['model']}"
    try:
        written = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        # Quoted, since the fault may be a character that an editor does not show.
        at = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(at[1]) - 1][:80] if at else ""
        where = f" in {line!r}" if line else ""
        raise PagefaultError(f"It is not valid TOML: {error}{where}. {remedy}") from None
    if not written:  # Applying it would take away every cap and approval that it once set.
        raise PagefaultError(f"It is empty. {remedy}")
    return written


def _entry(table: str, name: str, entry: object) -> object:
    if isinstance(entry, dict):
        return _with_plain_keys(entry)
    if name in EXAMPLES[""]:
        raise misplaced(name, table, EXAMPLES)
    return {"value": entry} if table == "blocks" else entry


def _with_plain_keys(table: dict[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for key, value in table.items():
        if (name := key.lower().replace("-", "_")) in plain:
            raise PagefaultError(f"{name} is given twice, in different spellings. Keep one.")
        plain[name] = value
    return plain
