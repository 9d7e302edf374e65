"""A LangGraph store. Needs the extra `langgraph`."""

import asyncio
import operator
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    get_text_at_path,
)
from pydantic_core import to_jsonable_python

from pagefault.agents.memory_layer.key_value import Namespace
from pagefault.api.runtime import Runtime
from pagefault.foundation.errors import PagefaultError

__all__ = ["PagefaultStore"]

_OPERATORS = {
    "$eq": operator.eq,
    "$ne": operator.ne,
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}


class PagefaultStore(BaseStore):
    """Keeps each namespace in the archive of an agent of its own, such as `store:memories.sam`."""

    def __init__(self, runtime: Runtime) -> None:
        self._store = runtime.components.key_values

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's own stores, reads do not see the writes of their batch."""
        ops = list(ops)
        results = [self._read(op) for op in ops]
        for op in ops:
            if isinstance(op, PutOp):
                self._write(op)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            stored = self._store.get(op.namespace, op.key)
            return Item(**vars(stored)) if stored else None
        if isinstance(op, SearchOp):
            test = partial(_matches, wanted=to_jsonable_python(op.filter)) if op.filter else None
            hits = self._store.search(
                op.namespace_prefix, op.query or "", test, op.limit, op.offset
            )
            return [SearchItem(**vars(stored), score=score) for stored, score in hits]
        if isinstance(op, ListNamespacesOp):
            found = {
                namespace[: op.max_depth]
                for namespace in self._store.namespaces()
                if all(_is_at(namespace, condition) for condition in op.match_conditions or ())
            }
            return sorted(found)[op.offset : op.offset + op.limit]
        return None

    def _write(self, op: PutOp) -> None:
        if op.value is None:
            self._store.delete(op.namespace, op.key)
            return
        value = to_jsonable_python(dict(op.value), fallback=_refuse)
        paths = op.index or ()
        indexed = (
            [get_text_at_path(value, path) for path in paths] if op.index is not None else value
        )
        self._store.put(op.namespace, op.key, value, "\n".join(_texts(indexed)))


def _refuse(value: object) -> None:
    raise PagefaultError(f"A value cannot hold a {type(value).__name__}. Store plain JSON.")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif value is not None:
        yield str(value)


def _matches(held: Any, wanted: Any) -> bool:
    if not isinstance(wanted, dict):
        return bool(held == wanted)
    if any(key.startswith("$") for key in wanted):
        return all(_compares(held, name, operand) for name, operand in wanted.items())
    return isinstance(held, dict) and all(_matches(held.get(k), v) for k, v in wanted.items())


def _compares(held: Any, name: str, operand: Any) -> bool:
    if name not in _OPERATORS:
        raise PagefaultError(f"A filter has no operator {name!r}. Use: {', '.join(_OPERATORS)}.")
    try:
        return bool(_OPERATORS[name](held, operand))
    except TypeError:  # It is missing, or of another kind.
        return False


def _is_at(namespace: Namespace, condition: MatchCondition) -> bool:
    path = condition.path
    start = 0 if condition.match_type == "prefix" else len(namespace) - len(path)
    pairs = zip(path, namespace[start:], strict=False)
    return len(path) <= len(namespace) and all(wanted in ("*", label) for wanted, label in pairs)
