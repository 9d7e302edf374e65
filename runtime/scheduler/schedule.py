"""When a job is due: by cron line, at an interval, or once."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import islice
from typing import Any, Self

from pagefault.foundation.clock import stamp, time_zone
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.tables.jobs import JobRow
from pagefault.foundation.text import one_line
from pagefault.runtime.scheduler import times

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@midnight": "0 0 * * *",
}
_CRON_CHARS = 500
_LIKE_CRON = re.compile(r"@\w+|([\d*][\d*,/-]*\s+){2}\S+\s+\S+\s+\S+")


@dataclass(frozen=True)
class Schedule:
    timezone: str
    cron: str | None = None
    every_seconds: float | None = None
    at: datetime | None = None
    at_text: str | None = field(default=None, compare=False)

    @classmethod
    def read(
        cls,
        now: datetime,
        timezone: str | tzinfo,
        cron: str | None = None,
        every: times.Duration | None = None,
        at: times.Moment | None = None,
    ) -> Self:
        zone = time_zone(timezone)
        if [cron, every, at].count(None) != 2:
            raise PagefaultError(
                "Give a job exactly one of cron, every and at, such as cron '0 8 * * 1-5', "
                "every '30m' or at 'tomorrow 09:00'."
            )
        if every is not None:
            cron, interval, first, by_calendar = times.read_repeat(every, zone, now)
            if interval:
                text = one_line(str(every).lower(), _CRON_CHARS) if by_calendar else None
                return cls(zone.key, every_seconds=interval.total_seconds(), at=first, at_text=text)
        if at is not None:
            return cls(zone.key, at=times.when(at, zone, now), at_text=_as_text(at))
        return cls(zone.key, cron=_checked_cron(str(cron), now))

    @classmethod
    def of(cls, job: JobRow) -> Self:
        return cls(job.timezone, job.cron, job.every_seconds, job.at, job.at_text)

    def __str__(self) -> str:
        if self.every_seconds:
            return f"every {times.interval_in_words(timedelta(seconds=self.every_seconds))}"
        if self.at:
            return f"once, {stamp(self.at, time_zone(self.timezone))}"
        return f"{self.cron} ({self.timezone})"

    @property
    def repeats(self) -> bool:
        return bool(self.cron or self.every_seconds)

    def after(self, moment: datetime) -> Iterator[datetime]:
        """Its times from then on. In UTC, since local ones compare wrongly as clocks change."""
        moment = moment.astimezone(UTC)
        due: Iterator[datetime] = iter([self.at] if self.at else [])
        if self.cron:
            from cronsim import CronSim

            local = moment.astimezone(time_zone(self.timezone))
            due = (each.astimezone(UTC) for each in CronSim(self.cron, local))
        elif self.at and self.every_seconds:
            interval = timedelta(seconds=self.every_seconds)
            zone = time_zone(self.timezone) if self.at_text else None
            due = times.beats(self.at, interval, zone, moment)
        # In the hour that the clocks repeat, cronsim offers times of its first pass.
        return (each for each in due if each > moment)

    def next(self, after: datetime) -> datetime | None:
        return next(self.after(after), None)

    def gap(self, after: datetime) -> timedelta:
        """Between its next two times."""
        due = list(islice(self.after(after), 2))
        return due[1] - due[0] if len(due) == 2 else timedelta.max


def timing(text: str) -> dict[str, Any]:
    """One phrase as an argument of `Schedule.read`: its `cron`, its `every` or its `at`."""
    text = one_line(text, _CRON_CHARS)
    if times.says_every(text):
        return {"every": text}
    return {"cron" if _LIKE_CRON.fullmatch(text) else "at": text}


def _as_text(at: times.Moment) -> str:
    if isinstance(at, timedelta):
        return f"in {times.in_words(at)}"
    return at.isoformat() if isinstance(at, date | time) else one_line(str(at), _CRON_CHARS)


def _checked_cron(given: str, now: datetime) -> str:
    from cronsim import CronSim, CronSimError

    line = one_line(given, _CRON_CHARS)
    line = _ALIASES.get(line.lower(), line)
    try:
        if len(line.split()) != 5:
            raise CronSimError("It needs five fields")
        if not next(CronSim(line, now), None):
            raise CronSimError("No date matches it")
    except CronSimError as error:
        raise PagefaultError(
            f"Cannot use the cron line {one_line(given, 60)!r}. {error}. Write minute, hour, "
            "day of month, month and weekday, like '0 8 * * 1-5' for weekdays at 8."
        ) from None
    return line
