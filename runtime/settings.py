"""What a user can set on an agent.

The type of each setting also says whether other people's agents inherit it and, if it is text,
what it holds (see `foundation.declarations`). Nothing else keeps a list of settings.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self, TypeVar, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)

from pagefault.foundation import limits
from pagefault.foundation.clock import time_zone
from pagefault.foundation.credentials.variables import refuse_literal_secrets
from pagefault.foundation.declarations import (
    Address,
    Code,
    FreeText,
    Holds,
    Name,
    declaring,
    holding,
)
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.text import (
    checked_text,
    is_header_name,
    is_header_value,
    one_line,
    storable,
)
from pagefault.memory_tiers.archival.knowledge.retention import EVERYTHING, Learnable
from pagefault.runtime.model import kind_of

Share = Annotated[float, Field(gt=0, le=1)]
Window = Annotated[int, Field(ge=1_000)]
Count = Annotated[int, Field(ge=1)]
Tokens = Annotated[int, Field(ge=0)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Person = Annotated[str, Field(min_length=1, max_length=limits.PERSON_CHARS)]
Phrase = Annotated[str, AfterValidator(storable)]
Source = Annotated[str, Field(min_length=1)]

T = TypeVar("T", bound=BaseModel)
V = TypeVar("V")

_OWN_HEADERS = ("host", "content-length", "content-type", "transfer-encoding")
_OWN_FIELDS = ("model", "messages", "input", "stream")
_OUTPUT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def _checked_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not is_header_name(name) or name.lower() in _OWN_HEADERS:
            raise PagefaultError(f"headers cannot set {one_line(name, 60)!r}. Leave it out.")
        if not is_header_value(value):
            raise PagefaultError(f"The header {name} must be one line of ASCII text.")
    refuse_literal_secrets(headers, by_value=True)
    return headers


def _checked_body(body: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """It must not get around the window, the caps or the ledger."""
    for name in body.keys() & {*_OWN_FIELDS, *_OUTPUT_FIELDS}:
        remedy = "Set max_output_tokens." if name in _OUTPUT_FIELDS else "Leave it out."
        raise PagefaultError(f"extra_body cannot set {name}. {remedy}")
    for name, text in _texts_in(body):
        refuse_literal_secrets({name: text}, by_value=True)
    json.dumps(body, allow_nan=False, ensure_ascii=False).encode()
    return body


def _texts_in(value: JsonValue, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _texts_in(each, key)
    elif isinstance(value, list):
        for each in value:
            yield from _texts_in(each, name)


def _in_lower_case(given: object) -> object:
    return given.strip().lower() if isinstance(given, str) else given


def as_list(given: Any) -> list[Any]:
    """One model, several, or none."""
    return [*given] if isinstance(given, list | tuple) else [] if given is None else [given]


Effort = Annotated[
    Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None,
    BeforeValidator(_in_lower_case),
]
Lifetime = Annotated[str, Field(pattern=r"^[1-9]\d{0,3}[mh]$"), BeforeValidator(_in_lower_case)]
Headers = Annotated[dict[str, str], AfterValidator(_checked_headers)]
Body = Annotated[dict[str, JsonValue], AfterValidator(_checked_body)]
Models = Annotated[tuple[str, ...], Field(max_length=10), BeforeValidator(as_list)]


@dataclass(frozen=True)
class Inheritance:
    """Whether the agents made for other people get the setting, and follow its changes."""

    inherited: bool
    group: str | None = None
    """Settings of one group follow a change together or not at all."""


@dataclass(frozen=True)
class ModelAt:
    """The setting names a model, and this other setting has the address of its server."""

    address: str


class NamesModels:
    """The setting lists models. Each is checked as one that has a `ModelAt` is."""


class ForTheServer:
    """The setting is sent as it is to the server of the agent's model, with variables filled in. So
    it is guarded as that server's address is, and dropped when the agent moves to another."""


class OpenToAnyToken:
    """A limited token may change the setting over HTTP. Any other takes a full token, since it
    may cost money, lift a guard or open a shared archive."""


Inherited = Annotated[V, Inheritance(True)]
NotInherited = Annotated[V, Inheritance(False)]
# An address belongs to its model, and must never be sent another vendor's key.
InheritedWithModel = Annotated[V, Inheritance(True, "model")]
InheritedAsPair = Annotated[V, Inheritance(True, "compaction")]
AnyToken = Annotated[V, OpenToAnyToken()]
MainModel = Annotated[Name[str], ModelAt("base_url")]
SummaryModel = Annotated[Name[str | None], ModelAt("summary_base_url")]


class Settings(BaseModel, frozen=True, extra="forbid"):
    """An agent's settings. Give them to `create_agent`, and change them with `agent.update`."""

    model: InheritedWithModel[MainModel]
    """The model, such as "anthropic/ID" or "compatible/ID"."""
    base_url: InheritedWithModel[Address[str | None]] = None
    """The address of the model's server, if it is not the usual one."""
    context_tokens: Inherited[Window | None] = None
    """The size of the context window. By default, the smaller of the model's and 32,000."""
    max_output_tokens: Inherited[Annotated[int, Field(ge=16)] | None] = None
    """The most that one answer may take, reasoning included. By default, ample."""
    reasoning_effort: Inherited[Effort] = None
    """How hard the model thinks. By default, as its vendor chooses."""
    temperature: Inherited[Annotated[float, Field(ge=0, le=2)] | None] = None
    cache_ttl: Inherited[Code[Lifetime | None]] = None
    """How long the vendor keeps the prompt cached, such as "1h"."""
    extra_body: InheritedWithModel[Annotated[Name[Body], ForTheServer()]] = {}
    """Further fields for each request to the model's server."""
    headers: InheritedWithModel[Annotated[Name[Headers], ForTheServer()]] = {}
    """Further headers for it. `${NAME}` is read from the environment at each request."""
    fallback_models: Inherited[Annotated[Name[Models], NamesModels()]] = ()
    """Tried in order while the model is down."""
    instructions: Inherited[AnyToken[FreeText[str]]] = ""
    """Text that is added to the system prompt."""
    timezone: Inherited[AnyToken[Code[str]]] = "UTC"
    """For message times, dates in queries and schedules. A new agent gets this machine's."""

    person: NotInherited[Name[Person | None]] = None
    """Whose agent it is. Any other person gets an agent of their own."""
    shared: NotInherited[bool] = False
    """Whether everyone talks to this one agent, and so shares its memory."""
    template: NotInherited[bool] = False
    """Whether it is nobody's own, and passes its tools on to each person's agent."""
    max_people: NotInherited[Annotated[int, Field(ge=0)] | None] = None
    """How many further people may get an agent from it. By default 100, or any for a template."""

    memory_tools: Inherited[bool] = True
    """Whether the model may search and edit its memory itself."""
    skill_tools: Inherited[bool] = False
    """Whether it uses and writes skills with no folder of them granted. Adding one turns it on."""
    auto_recall: Inherited[bool] = True
    """Whether memories that bear on a message are looked up and shown with it."""
    recall_tokens: Inherited[Count | None] = None
    """The most that automatic recall adds to a message. By default, a share of the window."""
    consolidate: Inherited[bool] = True
    """Whether it learns from its conversations in the background."""
    prepare_summaries: Inherited[bool] = True
    """Whether a nearly full window's next summary is written while its user is idle."""
    describe_pictures: Inherited[bool] = True
    """Whether its model describes each picture in a chat, in the background, for search to find."""
    learn: Inherited[tuple[Learnable, ...]] = EVERYTHING
    """What consolidation may learn or change."""
    never_learn: Inherited[Name[tuple[Phrase, ...]]] = ()
    """Words or phrases that no fact, episode, reflection or outcome may hold."""
    lesson_archive: NotInherited[Name[str | None]] = None
    """A shared archive in which outcomes are recorded, so that other agents learn from them."""

    trusted_sources: NotInherited[FreeText[tuple[Source, ...]]] = ()
    """Tools, documents and agents whose text may reach core memory and the schedule unreviewed."""
    reminders: Inherited[bool] = True
    """Whether it may schedule its own reminders and wake-ups."""
    reminder_daily_tokens: Inherited[Tokens | None] = 100_000
    """What the runs that it schedules for itself may use in a day."""
    approval_days: Inherited[Annotated[float, Field(gt=0, le=36_500)]] = 7
    """How long a request for approval stays open."""

    max_steps: Inherited[Count] = 25
    """The most model calls in one turn."""
    max_seconds: Inherited[Annotated[float, Field(gt=0, allow_inf_nan=False)] | None] = 1_800
    """The longest that one turn may take."""
    max_repeats: Inherited[Annotated[int, Field(ge=2)]] = 3
    """A turn ends after this many identical calls and results, with nothing new in between."""

    overflow: Inherited[Literal["summarize", "slide"]] = "summarize"
    """With "slide", old messages leave the window with no summary and no model call."""
    pressure_at: Inherited[Share] = 0.7
    """The share of the room for messages at which the model is warned that it is filling up."""
    compact_at: InheritedAsPair[Share] = 1.0
    """The share of that room at which old messages leave the window."""
    compact_to: InheritedAsPair[Share] = 0.5
    """The share of that room that is still in use afterwards."""
    summary_keep: Inherited[FreeText[str]] = ""
    """What a summary must keep, in your words."""
    summary_model: InheritedWithModel[SummaryModel] = None
    """A cheaper model for summaries and consolidation. By default, the agent's own."""
    summary_base_url: InheritedWithModel[Address[str | None]] = None
    summary_context_tokens: Inherited[Window | None] = None

    daily_tokens: NotInherited[Tokens | None] = None
    """This and the next three cap what the agent may spend."""
    daily_usd: NotInherited[Dollars | None] = None
    monthly_tokens: NotInherited[Tokens | None] = None
    monthly_usd: NotInherited[Dollars | None] = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        time_zone(self.timezone)
        if self.compact_to >= self.compact_at:
            raise PagefaultError("compact_to must be less than compact_at, such as 0.5 and 1.0.")
        if self.template and (self.person or self.shared):
            raise PagefaultError("A template is nobody's own. Unset person and shared.")
        return self


MODEL_ADDRESSES = {name: at.address for name, at in declaring(Settings, ModelAt).items()}
"""The settings that name a model, each with the setting that has its server's address."""
NAMING_MODELS = (*MODEL_ADDRESSES, *declaring(Settings, NamesModels))
FOR_THE_SERVER = (*declaring(Settings, ForTheServer),)
OWNERS_ONLY = (*holding(Settings, Holds.ADDRESS), *FOR_THE_SERVER)
"""No HTTP request reads or sets these, and no imported file sets them."""


def fallback_url(settings: Settings, name: str) -> str | None:
    """A model of the agent's own kind is on its server."""
    return settings.base_url if kind_of(name) == kind_of(settings.model) else None


def is_own_server(settings: Settings, name: str, url: str | None) -> bool:
    return kind_of(name) == kind_of(settings.model) and url == settings.base_url


def summary_url(settings: Settings) -> str | None:
    """A summarizer of the agent's own kind of model is on its server, unless told otherwise."""
    return settings.summary_base_url or fallback_url(settings, settings.summary_model or "")


def as_stored(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(exclude_defaults=True) | {"timezone": settings.timezone}


def checked_settings(values: Mapping[str, Any]) -> Settings:
    texts = {k: checked_text(k, v) if isinstance(v, str) else v for k, v in values.items()}
    cleared: dict[str, Any] = {name: {} for name in FOR_THE_SERVER if texts.get(name, {}) is None}
    return validated(Settings, texts | cleared)


def validated(kind: type[T], values: Mapping[str, Any]) -> T:
    try:
        return kind.model_validate(values)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        name = str(error["loc"][0]) if error["loc"] else "A setting's name"
        if error["type"] != "extra_forbidden":
            given = one_line(repr(error["input"]), 60)
            raise PagefaultError(f"{name} cannot be {given}. {error['msg']}.") from None
        raise _unknown(name, kind) from None


def setting_from_text(name: str, text: str) -> tuple[str, Any]:
    """A setting as a person types it. "none" clears it, and a list has commas or is JSON."""
    name = name.lower().replace("-", "_")
    if name not in Settings.model_fields:
        raise _unknown(name)
    kind = Settings.model_fields[name].annotation
    if kind is str:
        return name, text
    with suppress(ValueError, RecursionError):
        if text.lstrip().startswith(("[", "{")):
            return name, json.loads(text)
    cleared = text.strip().lower() in ("", "null", word_for_unset(name))
    if get_origin(kind) in (tuple, list):
        return name, [] if cleared else [part.strip() for part in text.split(",") if part.strip()]
    return name, None if cleared else text


def word_for_unset(name: str) -> str:
    """To a reasoning model, "none" is a level of its own."""
    return "default" if name == "reasoning_effort" else "none"


def _unknown(name: str, kind: type[BaseModel] = Settings) -> PagefaultError:
    known = get_close_matches(name, kind.model_fields, n=1) or kind.model_fields
    return PagefaultError(f"There is no setting {name!r}. Try: {', '.join(known)}.")
