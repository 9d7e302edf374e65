"""What Letta's requests share: ids, paging, and the fate of a field that cannot be honoured."""

from collections.abc import Collection, Iterator
from typing import Annotated, ClassVar, Literal

from fastapi import Response
from pydantic import AfterValidator, BaseModel, Field, model_validator

from pagefault.foundation import limits
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.pagination import Bookmarks, Cursor
from pagefault.foundation.text import one_line, storable
from pagefault.server.errors import report_ignored

_KINDS = ("agent", "block", "tool", "message", "passage", "run", "schedule")
_INSTEAD = {
    "secrets": "Set them in the environment of the tool's own module or MCP server.",
    "tool_exec_environment_variables": "Set them in the environment of the tool's own module.",
    "folder_ids": "Read the files in with 'pagefault ingest'.",
    "source_ids": "Read the files in with 'pagefault ingest'.",
    "identity_ids": "Give each user an agent, and tag it.",
    "from_template": "Define the agent in a file, and use 'pagefault create'.",
    "message_ids": "Reset the messages, or erase some with POST /v1/agents/ID/forget.",
    "override_model": "Update the agent's model first.",
    "override_system": "Update the agent's system text first.",
    "client_tools": "Attach the tool to the agent.",
    "callback_url": "Poll for the result, or give a job a webhook with 'pagefault jobs add'.",
}


def bare(id: str) -> str:
    """Letta's ids are `<kind>-<uuid>`. The store's are the UUID alone, which is taken too."""
    kind, _, rest = id.partition("-")
    return storable(rest if kind in _KINDS else id)


Id = Annotated[str, AfterValidator(bare)]


class Fields(BaseModel, extra="allow"):
    """A field that is not declared passes if it asks for nothing. Otherwise it is reported if it
    is only `tuning`, without which the request still does what was meant, and refused if not."""

    tuning: ClassVar[frozenset[str]] = frozenset()
    defaults: ClassVar[dict[str, object]] = {}
    """Values that ask for what happens anyway, where that is not the empty value."""

    @model_validator(mode="after")
    def _refuse_the_rest(self) -> "Fields":
        for name in self._undeclared():
            if name not in self.tuning:
                remedy = _INSTEAD.get(name, "Leave it out.")
                raise PagefaultError(f"Pagefault cannot honour {one_line(name, 60)}. {remedy}")
        return self

    def ignored(self) -> Iterator[str]:
        yield from self._undeclared()
        for name in type(self).model_fields:
            value = getattr(self, name)
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, Fields):
                    yield from (f"{name}.{inner}" for inner in part.ignored())

    def report(self, response: Response) -> list[str]:
        ignored = list(dict.fromkeys(self.ignored()))
        response.headers.update(report_ignored(ignored))
        return ignored

    def _undeclared(self) -> Iterator[str]:
        for name, value in (self.model_extra or {}).items():
            if name in self.defaults:
                if value is not None and str(value).lower() != str(self.defaults[name]).lower():
                    yield name
            elif value is not False and value not in (None, "", "false", [], {}):  # 0 == False
                yield name


class Paging(Fields):
    after: Id | None = None
    before: Id | None = None
    limit: int | None = Field(None, ge=1)
    order: Literal["asc", "desc"] | None = None

    defaults = {"order_by": "created_at", "sort_by": "created_at"}

    def cursor(
        self, bookmarks: Bookmarks | None, order: str = "asc", size: int = limits.PAGE_ITEMS
    ) -> Cursor:
        """`order` and `size` are for a request that states none."""
        limit = min(self.limit or size, limits.PAGE_ITEMS)
        after, before = self.after or None, self.before or None
        return Cursor(after, before, limit, (self.order or order) == "desc", bookmarks=bookmarks)


def has_tags(tags: Collection[str], wanted: Collection[str], all_of_them: bool) -> bool:
    return not wanted or (all if all_of_them else any)(tag in tags for tag in wanted)


def contains(text: str, wanted: str | None) -> bool:
    return not wanted or wanted.casefold() in text.casefold()
