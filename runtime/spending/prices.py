"""Caps and prices, and what calls cost: at the user's own prices, or else by genai-prices."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from pagefault.foundation.clock import time_zone
from pagefault.foundation.errors import BudgetError
from pagefault.runtime.model import Usage, kind_of
from pagefault.runtime.providers.vendors import VENDORS
from pagefault.runtime.providers.wire import CLAUDES_TTLS, OPENAIS_TTLS, nearest_ttl
from pagefault.runtime.settings import Dollars, Tokens

_MILLION = 1_000_000
_PRICED_LIKE = {"claude-sonnet-5-6": "claude-sonnet-5-5"}
"""Default models that genai-prices may lack, each with one of the same input and output price."""
_LONG_WRITES = {"1h": 2.0, "12h": 2.5}
"""What Anthropic and OpenAI charge for a write at the longer lifetime, as a multiple of input."""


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


@dataclass(frozen=True)
class Calls:
    """Calls that are priced alike: of one model, on one day, with prompts of like size."""

    model: str
    server: str | None
    when: datetime
    usage: Usage
    count: int = 1
    cache_ttl: str | None = None

    @property
    def tokens(self) -> int:
        return self.usage.input_tokens + self.usage.output_tokens


def server_of(model: str, settings: Mapping[str, Any]) -> str | None:
    """The address by which an agent's `compatible/` model is priced, such as OpenRouter's."""
    if not model.startswith("compatible/"):
        return None
    own = settings.get("summary_base_url") if model == settings.get("summary_model") else None
    shared = settings.get("base_url") if settings["model"].startswith("compatible/") else None
    url: str | None = shared if model == settings["model"] else own or shared
    used = (settings["model"], settings.get("summary_model"), *settings.get("fallback_models", ()))
    return url if model in used else None


def cost(calls: Calls, policy: Mapping[str, Any]) -> float | None:
    """None if the model has no known price."""
    usual, usage = _cost(calls, policy), calls.usage
    offered = OPENAIS_TTLS if kind_of(calls.model) in ("openai", "azure") else CLAUDES_TTLS
    multiple = _LONG_WRITES.get(nearest_ttl(calls.cache_ttl, offered) or "")
    if not (usual and multiple and usage.cache_write_tokens and usage.input_tokens):
        return usual
    as_input = _cost(replace(calls, usage=replace(usage, cache_write_tokens=0)), policy) or 0
    rate = (
        _cost(replace(calls, usage=Usage(usage.input_tokens)), policy) or 0
    ) / usage.input_tokens
    return max(usual, as_input + (multiple - 1) * rate * usage.cache_write_tokens)


def _cost(calls: Calls, policy: Mapping[str, Any]) -> float | None:
    if own := policy.get("prices", {}).get(calls.model):
        return _at_own_price(Price(**own), calls.usage)
    vendor = VENDORS.get(kind_of(calls.model))
    if calls.model.startswith("local/") or (vendor and vendor.self_hosted):
        return 0.0
    return _at_list_price(calls, vendor.seller if vendor else None)


def unpriced(model: str) -> BudgetError:
    return BudgetError(
        f"A dollar cap cannot be kept, as {model} has no known price. Cap tokens instead, or set "
        f"its dollars for a million tokens: pagefault usage price {model} --input 3 --output 15"
    )


def _at_own_price(price: Price, usage: Usage) -> float:
    total = usage.input_tokens * price.input + usage.output_tokens * price.output
    special = ((usage.cached_tokens, price.cached), (usage.cache_write_tokens, price.cache_write))
    total += sum(tokens * (rate - price.input) for tokens, rate in special if rate is not None)
    return total / _MILLION


@lru_cache(4_096)  # A monthly cap prices the same past days at every call.
def _at_list_price(calls: Calls, vendor: str | None) -> float | None:
    model = calls.model.partition("/")[2]
    if not (vendor or calls.server):
        return None
    import genai_prices

    # The rate depends on the size of one prompt, so price the mean call.
    usage, count = calls.usage, calls.count
    read = min(usage.cached_tokens, usage.input_tokens)
    written = min(usage.cache_write_tokens, usage.input_tokens - read)
    totals = {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
    }
    # Rounded down, so that the parts never exceed the whole.
    means = {name: Decimal(n * _MILLION // count) / _MILLION for name, n in totals.items()}
    mean = genai_prices.Usage(**means)
    seller: dict[str, Any] = (
        {"provider_api_url": calls.server} if calls.server else {"provider_id": vendor}
    )
    for name in filter(None, (model, _PRICED_LIKE.get(model))):
        with suppress(LookupError):
            priced = genai_prices.calc_price(
                mean, name, genai_request_timestamp=calls.when, **seller
            )
            return float(priced.total_price) * count
    return None
