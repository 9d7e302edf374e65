"""The time, behind a seam that tests can replace."""

import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pagefault.foundation.errors import PagefaultError


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


def time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise PagefaultError(
            f"Unknown time zone {name!r}. Use an IANA name such as 'Europe/Berlin'."
        ) from None


def local_zone_name() -> str:
    from tzlocal import get_localzone_name

    try:
        return time_zone(get_localzone_name() or "UTC").key
    except (PagefaultError, LookupError, ValueError, OSError):
        return "UTC"


def moment(when: datetime | str, zone: ZoneInfo) -> datetime:
    """Read a datetime or an ISO 8601 text. One with no offset is local time in `zone`."""
    try:
        parsed = when if isinstance(when, datetime) else datetime.fromisoformat(when)
    except (ValueError, TypeError):
        raise PagefaultError(
            f"Cannot read {when!r} as a time. Write it like 2026-03-14 or 2026-03-14T09:30."
        ) from None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=zone)


def stamp(when: datetime, zone: ZoneInfo) -> str:
    """How a model is told the time: 'Fri 2026-12-25 13:44+01:00'."""
    local = when.astimezone(zone)
    return f"{local:%a} {local.isoformat(' ', 'minutes')}"
