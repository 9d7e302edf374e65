"""The time, behind a seam that tests can replace."""

import time
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pagefault.foundation.errors import PagefaultError


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


@lru_cache(maxsize=256)
def time_zone(name: str | tzinfo) -> ZoneInfo:
    """In any letter case."""
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(str(name))
    for known in available_timezones():
        if known.casefold() == str(name).strip().casefold():
            return ZoneInfo(known)
    raise PagefaultError(
        f"Unknown time zone {str(name)!r}. Use an IANA name such as 'Europe/Berlin'."
    )


def local_zone_name() -> str:
    from tzlocal import get_localzone_name

    try:
        return time_zone(get_localzone_name() or "UTC").key
    except (PagefaultError, LookupError, ValueError, OSError):
        return "UTC"


def stamp(when: datetime, zone: ZoneInfo) -> str:
    """How a model is told the time: 'Fri 2026-12-25 13:44+01:00'."""
    local = when.astimezone(zone)
    return f"{local:%a} {local.isoformat(' ', 'minutes')}"
