"""Checks what callers attach to an item, and what they narrow a search by."""

import json
from collections.abc import Iterable, Mapping
from datetime import MAXYEAR, MINYEAR, datetime, time, timedelta
from typing import Any, get_args
from zoneinfo import ZoneInfo

from pagefault.foundation import dates
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.messages import Origin
from pagefault.foundation.text import checked_name, checked_text

When = dates.When


def checked_tags(tags: Iterable[str] | None) -> list[str]:
    named = [tags] if isinstance(tags, str) else tags or ()
    return list(dict.fromkeys(checked_name("A tag", tag) for tag in named))


def checked_origin(origin: Origin) -> Origin:
    if origin not in get_args(Origin):
        raise PagefaultError(f"An origin must be one of: {', '.join(get_args(Origin))}.")
    return origin


def checked_metadata(metadata: Mapping[str, Any] | None) -> dict[str, Any] | None:
    if not metadata:
        return None
    try:
        text = json.dumps(dict(metadata), ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise PagefaultError(f"Metadata must be a dict of plain JSON values: {error}.") from None
    return dict(json.loads(checked_text("Metadata", text)))


def text_of(what: str, content: object) -> str:
    """A message's content as chat APIs give it: text, None, or parts of which some are text."""
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, Mapping) else part for part in content)
        content = "\n\n".join(part for part in parts if isinstance(part, str))
    return "" if content is None else checked_text(what, content)


def optional_moment(
    when: When | None, zone: ZoneInfo, now: datetime | None = None
) -> datetime | None:
    return None if when is None else dates.moment(when, zone, now)


def dated(when: When | None, zone: ZoneInfo, now: datetime) -> datetime:
    """When an item was said. The calendar's first and last years cannot be shown in every zone."""
    read = optional_moment(when, zone, now) or now
    if read.year in (MINYEAR, MAXYEAR):
        raise PagefaultError(f"Nothing can be dated {read.date()}. Give its real date, or none.")
    return read


def end_of(when: When | None, zone: ZoneInfo, now: datetime | None = None) -> datetime | None:
    """Like `optional_moment`, but a day, month or year means its last moment."""
    if when is None:
        return None
    start, end = dates.period(when, zone, now)
    return end if start == end else end - timedelta.resolution


def expiry_of(when: When | None, zone: ZoneInfo, now: datetime) -> datetime | None:
    """Like `optional_moment`, but "Friday" and "2 January" are the coming ones."""
    return None if when is None else dates.upcoming(when, zone, now, hour=time())


def check_paging(limit: int | None, offset: int) -> None:
    if not all(isinstance(n, int) and 0 <= n < 2**31 for n in (limit or 0, offset)):
        raise PagefaultError("A limit and an offset must be from 0 to 2,147,483,647.")


def check_search_paging(limit: int | None, offset: int) -> None:
    """Nearly every item matches a little, so there is no such thing as all the results."""
    if not isinstance(limit, int):
        raise PagefaultError("A search needs a limit that is a whole number, such as limit=100.")
    check_paging(limit, offset)
