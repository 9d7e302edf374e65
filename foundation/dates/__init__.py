"""The one reader of dates and times, for queries, filters, imports and schedules.

dateutil reads what programs write. What people write is put into English by `words`, from the
tables in `languages`, and read by the grammar in `phrases`.
"""

from pagefault.foundation.dates.periods import EARLIEST, LATEST, Days
from pagefault.foundation.dates.values import (
    UnclearDate,
    When,
    day_orders,
    days_of,
    moment,
    period,
    timestamp,
    upcoming,
)

__all__ = [
    "EARLIEST",
    "LATEST",
    "Days",
    "UnclearDate",
    "When",
    "day_orders",
    "days_of",
    "moment",
    "period",
    "timestamp",
    "upcoming",
]
