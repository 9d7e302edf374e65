"""Which environment variables a store's agents need."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from pagefault.api.components import Components
from pagefault.channels.store import ChannelStore
from pagefault.foundation.credentials.variables import VARIABLE
from pagefault.memory_tiers.media.hosted import HostedTranscriber
from pagefault.runtime.model import kind_of
from pagefault.runtime.providers.choice import default_model_name
from pagefault.runtime.providers.vendors import VENDORS
from pagefault.runtime.scheduler.store import JobStore
from pagefault.runtime.settings import Settings, fallback_url, summary_url

_ALWAYS = """PAGEFAULT_* HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY
    http_proxy https_proxy all_proxy no_proxy"""
_REMEMBERED = ("EMBEDDER", "EMBEDDER_URL", "TRANSCRIBER", "TRANSCRIBER_URL")
_NEVER = {"PAGEFAULT_HOME", "HOME", "PATH", *(f"PAGEFAULT_{name}" for name in _REMEMBERED)}
"""The service is given its folders, and a saved embedder would undo each later change of it."""
_POSTGRESQL = "PGHOST PGPORT PGUSER PGDATABASE PGPASS* PGSERVICE* PGSSL*"
_READ_BY_LIBRARIES = {
    "anthropic": "ANTHROPIC_CUSTOM_HEADERS",
    "openai": "OPENAI_ORG_ID OPENAI_PROJECT_ID OPENAI_CUSTOM_HEADERS",
    "bedrock": "AWS_*",
    "vertex": "GOOGLE_APPLICATION_CREDENTIALS GOOGLE_CLOUD_* CLOUD_ML_REGION ANTHROPIC_VERTEX_*",
    "local": "HF_TOKEN HF_ENDPOINT HF_HUB_OFFLINE",
}


@dataclass
class Needs:
    _required: set[tuple[str, ...]] = field(default_factory=set)
    """Any one name of each will do."""
    _optional: set[str] = field(default_factory=set)
    """Names, or patterns."""

    def values(self) -> dict[str, str]:
        """Those that are set here."""
        wanted = {*self._optional, *(name for names in self._required for name in names)}
        return {
            name: value
            for name, value in sorted(os.environ.items())
            if value and name not in _NEVER and any(fnmatchcase(name, each) for each in wanted)
        }

    def missing_from(self, values: Mapping[str, str]) -> list[str]:
        lacking = (names[0] for names in self._required if not any(map(values.get, names)))
        return sorted({*lacking} - _NEVER)

    def allow(self, patterns: str) -> None:
        self._optional.update(patterns.split())

    def require(self, *names: str | None) -> None:
        self._required.update((name,) for name in names if name)

    def require_named_in(self, *values: object) -> None:
        self.require(*VARIABLE.findall(json.dumps(values)))

    def add_model(self, name: str, url: str | None) -> None:
        self.allow(_READ_BY_LIBRARIES.get(kind_of(name), ""))
        if not (vendor := VENDORS.get(kind_of(name))):
            return
        self.allow(" ".join(vendor.key_variables))
        if not (vendor.self_hosted or vendor.cloud or vendor.kind == "compatible"):
            self._required.add(vendor.key_variables)
        if not url:
            (self.allow if vendor.url or vendor.cloud else self.require)(vendor.url_variable)


def needs_of(parts: Components, serves: bool) -> Needs:
    (needs := Needs()).allow(_ALWAYS)
    for agent in parts.directory.all():
        settings, grants = Settings(**agent.settings), agent.grants or {}
        for name, url in _models_of(settings):
            needs.add_model(name, url)
        needs.require_named_in(settings.headers, settings.extra_body)
        needs.require_named_in(grants.get("mcp"), grants.get("notify"))
        for job in JobStore(parts.assembler.memory_of(agent.id), parts.queue).of_user():
            needs.require(job.on_webhook, job.webhook_secret)
    needs.require(*(to.secret for to, _ in parts.notices.destinations()))
    needs.require_named_in(*(channel.options for channel in ChannelStore(parts.db).all()))
    if kind_of(embedder := parts.index.embedder.name) == "openai":
        needs.add_model(embedder, None)
    if isinstance(transcriber := parts.transcriber.chosen(), HostedTranscriber):
        needs.add_model(transcriber.name, transcriber.url)
    if parts.servers.database_url:
        needs.allow(_POSTGRESQL)
    if serves:  # Its clients may create agents.
        needs.add_model(default_model_name(), None)
        needs.allow("OTEL_*")
    return needs


def _models_of(settings: Settings) -> Iterator[tuple[str, str | None]]:
    yield settings.model, settings.base_url
    if settings.summary_model:
        yield settings.summary_model, summary_url(settings)
    yield from ((name, fallback_url(settings, name)) for name in settings.fallback_models)
