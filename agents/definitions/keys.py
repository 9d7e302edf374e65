"""Checks the keys of an agent's definition, and answers a bad one with a right one."""

import json
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.text import one_line
from pagefault.runtime.settings import Settings
from pagefault.tools.grants import GRANTS

M = TypeVar("M", bound=BaseModel)

_SETTINGS = {
    name: json.dumps(field.default)
    for name, field in Settings.model_fields.items()
    if not field.is_required() and field.default is not None
}
_GRANTS = {name: grant.example for name, grant in GRANTS.items()}
_TOP = {
    **_SETTINGS,
    **_GRANTS,
    "name": '"ada"',
    "model": '"compatible/qwen3"',
    "base_url": '"http://localhost:11434/v1"',
    "context_tokens": "16000",
    "instructions": '"Answer briefly."',
    "timezone": '"Europe/Berlin"',
    "person": '"alice"',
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
EXAMPLES: dict[str, dict[str, str]] = {
    "": _TOP,
    "blocks": {
        "value": '"I am terse."',
        "limit": "2000",
        "description": '"Who you are"',
        "read_only": "true",
        "shared_from": '"another_agent"',
    },
    "mcp": {
        "command": '"npx"',
        "args": '["-y", "a-server"]',
        "env": '{API_KEY = "${MY_KEY}"}',
        "cwd": '"server"',
        "url": '"https://example.com/mcp"',
        "headers": '{Authorization = "Bearer ${MY_TOKEN}"}',
        "tools": '["read_text_file"]',
        "approval": '"writes"',
        "timeout": "60",
    },
    "jobs": {
        "prompt": '"Plan my day."',
        "cron": '"0 8 * * 1-5"',
        "every": '"2h"',
        "at": '"2031-05-01 09:00"',
        "timezone": '"Europe/Berlin"',
        "heartbeat": "true",
        "until_done": "true",
        "max_runs": "10",
        "webhook": '"https://example.com/hook"',
    },
}
"""For the top level, and for an entry of each table: every key, with a value that it can take."""


def checked(model: type[M], given: Mapping[str, Any]) -> M:
    try:
        return model.model_validate(given)
    except ValidationError as invalid:
        # A misspelt key also goes missing, and the misspelling is the cause.
        error = min(invalid.errors(), key=lambda each: each["type"] != "extra_forbidden")
    place = [str(part) for part in error["loc"][:3] or ["A key"]]
    nested = len(place) == 3 and place[0] in EXAMPLES
    examples, key = (EXAMPLES[place[0]], place[2]) if nested else (EXAMPLES[""], place[0])
    path = one_line(
        ".".join(place if nested else [key, *(p for p in place[1:2] if not p.isdigit())]), 100
    )
    if error["type"] != "extra_forbidden":
        cause = f"{path}: {error['msg'].removeprefix('Value error, ')}"
    elif nested and key in EXAMPLES[""]:
        raise misplaced(key, ".".join(place[:2]))
    else:
        cause = f"There is no key {path}"
        keys = [k for k in examples if nested or k in model.model_fields]
        key = get_close_matches(key[:100], keys, n=1, cutoff=0)[0]
    example = f" Write it like: {key} = {examples[key]}" if key in examples else ""
    raise PagefaultError(f"{cause}.{example}")


def misplaced(key: str, table: str) -> PagefaultError:
    return PagefaultError(
        f"{key} stands under [{table}], but belongs above the first table. "
        f"Write it there like: {key} = {EXAMPLES[''][key]}"
    )
