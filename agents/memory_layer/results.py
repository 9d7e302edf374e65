"""Memories and their histories, in the shapes that Mem0 returns."""

from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import md5
from typing import Any

from pagefault.agents.memory_layer.arguments import last_day_of
from pagefault.foundation.tables.memos import MemoRow, MemoVersionRow

Result = dict[str, Any]


def memory(memo: MemoRow, text: str) -> Result:
    if_set = {
        "user_id": memo.for_user,
        "agent_id": memo.for_agent,
        "run_id": memo.for_run,
        "actor_id": memo.speaker,
        "role": memo.role,
        "expiration_date": last_day_of(memo.expires_at),
    }
    return {
        "id": memo.uuid,
        "memory": text,
        "hash": md5(text.encode(), usedforsecurity=False).hexdigest(),
        "metadata": memo.details,
        "created_at": _spelled(memo.created_at),
        "updated_at": _spelled(memo.updated_at),
    } | {key: value for key, value in if_set.items() if value}


def history(memo: MemoRow, versions: Sequence[MemoVersionRow]) -> list[Result]:
    return [
        {
            "id": version.uuid,
            "memory_id": memo.uuid,
            "old_memory": before and before.text,
            "new_memory": version.text,
            "event": "DELETE" if version.text is None else "UPDATE" if before else "ADD",
            "created_at": _spelled(memo.created_at),
            "updated_at": _spelled(version.created_at),
            "is_deleted": version.text is None,
            "actor_id": memo.speaker,
            "role": memo.role,
        }
        for before, version in zip([None, *versions], versions, strict=False)
    ]


def _spelled(when: datetime) -> str:
    return when.astimezone(UTC).isoformat()
