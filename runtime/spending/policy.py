"""What a user has set for the whole store: caps and prices."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import BaseModel

from pagefault.foundation import store_settings
from pagefault.foundation.clock import time_zone
from pagefault.runtime.settings import Dollars, Tokens

POLICY = store_settings.SPENDING
"""Its name among the store's settings."""


class Caps(BaseModel, frozen=True, extra="forbid"):
    daily_tokens: Tokens | None = None
    daily_usd: Dollars | None = None
    monthly_tokens: Tokens | None = None
    monthly_usd: Dollars | None = None


CAP_NAMES = tuple(Caps.model_fields)


class Price(BaseModel, frozen=True, extra="forbid"):
    """Dollars for a million tokens. Each cache price is that of input unless given."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None
    cache_write: Dollars | None = None


@dataclass(frozen=True)
class Cap:
    agent_id: int | None
    """None for a cap on the whole store."""
    name: str
    limit: float
    timezone: str

    @property
    def in_dollars(self) -> bool:
        return self.name.endswith("usd")

    def period(self, now: datetime) -> tuple[datetime, datetime]:
        """The start and end of the calendar day or month, in UTC."""
        start = now.astimezone(time_zone(self.timezone))
        start = start.replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
        end = start + timedelta(days=1)
        if self.name.startswith("monthly"):
            start = start.replace(day=1)
            end = (start + timedelta(days=32)).replace(day=1)
        return start.astimezone(UTC), end.astimezone(UTC)

    def amount(self, value: float) -> str:
        return dollars(value) if self.in_dollars else f"{value:,.0f} tokens"


def caps_in(settings: Mapping[str, Any], agent_id: int | None) -> Iterator[Cap]:
    """`settings` are an agent's or the store's, as they are stored."""
    for name in CAP_NAMES:
        if settings.get(name) is not None:
            yield Cap(agent_id, name, settings[name], settings["timezone"])


def dollars(value: float) -> str:
    return f"${value:,.2f}" if value >= 1 or value == round(value, 2) else f"${value:.4f}"
