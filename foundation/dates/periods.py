"""The calendar: which days a unit, a month, a season or a holiday covers."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import date, timedelta

Days = tuple[date, date]
"""The first day, and the day after the last."""

EARLIEST, LATEST = date(1900, 1, 1), date(9000, 1, 1)
"""The open ends of "before March" and "since March"."""

DAY = timedelta(1)
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
SEASONS = ("spring", "summer", "autumn", "winter")
_FIXED_HOLIDAYS = {
    "newyear": (1, 1),
    "valentine": (2, 14),
    "halloween": (10, 31),
    "christmaseve": (12, 24),
    "christmas": (12, 25),
    "newyearseve": (12, 31),
}
HOLIDAYS = (*_FIXED_HOLIDAYS, "easter", "thanksgiving")
MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}


def one_day(day: date) -> Days:
    return day, day + DAY


def shifted(day: date, count: int, unit: str) -> date:
    """A month after 31 January is the last of February."""
    if unit not in MONTHS_IN:
        return day + timedelta(count * {"day": 1, "week": 7, "weekend": 7}.get(unit, 0))
    from dateutil.relativedelta import relativedelta

    moved: date = day + relativedelta(months=count * MONTHS_IN[unit])
    return moved


def around(day: date, unit: str) -> Days:
    """The day, week, month, quarter or year that holds `day`, or that week's weekend."""
    if months := MONTHS_IN.get(unit):
        return _months(day.year, (day.month - 1) // months * months + 1, months)
    if unit.startswith("week"):
        monday = day - timedelta(day.weekday())
        return monday + timedelta(5 * (unit == "weekend")), monday + timedelta(7)
    return one_day(day)


def named(name: str, year: int, day: int | None = None) -> Days:
    """A month or one of its days, a holiday, or a season as north of the equator."""
    if name in MONTHS:
        month = MONTHS.index(name) + 1
        return _months(year, month, 1) if day is None else one_day(date(year, month, day))
    if name in SEASONS:
        return _months(year, 3 + 3 * SEASONS.index(name), 3)
    if name == "easter":
        from dateutil.easter import easter

        return one_day(easter(year))
    if name == "thanksgiving":
        return one_day(date(year, 11, 22 + (3 - date(year, 11, 22).weekday()) % 7))
    return one_day(date(year, *_FIXED_HOLIDAYS[name]))


def yearly(name: str, day: int | None, years: Iterable[int]) -> list[Days]:
    found = []
    for year in years:
        with suppress(ValueError):
            found.append(named(name, year, day))
    return found


def _months(year: int, month: int, count: int) -> Days:
    years, last = divmod(month - 1 + count, 12)
    return date(year, month, 1), date(year + years, last + 1, 1)
