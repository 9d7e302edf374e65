"""A log line, metrics and a span for each request and each turn, and where they are sent. None
holds a message's text."""

import json
import logging
import os
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPMethod
from typing import Annotated

import prometheus_client as prometheus
from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from opentelemetry import propagate, trace
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pagefault.foundation.errors import ModelError, NotFoundError
from pagefault.foundation.tables.work import TurnRow
from pagefault.runtime.spending.ledger import Ledger
from pagefault.runtime.turns.inbox import Inbox
from pagefault.server.errors import UNEXPECTED, refusal
from pagefault.server.routing import Caller, provided

router = APIRouter(tags=["Operation"])

log = logging.getLogger("pagefault.server")
tracer = trace.get_tracer("pagefault")

_SECONDS = (0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600)

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


@dataclass
class _Attempt:
    """One try at running a turn."""

    turn_id: str
    outcome: str = "error"
    input_tokens: int = 0
    output_tokens: int = 0


class Monitor:
    def __init__(self, inbox: Inbox, ledger: Ledger) -> None:
        self._inbox = inbox
        self._ledger = ledger
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.requests = prometheus.Histogram(
            "pagefault_request_seconds",
            "Requests, to the end of their answer.",
            ["method", "route", "status"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._turns = prometheus.Histogram(
            "pagefault_turn_seconds",
            "Attempts at a turn, by how they ended.",
            ["outcome"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._tokens = prometheus.Counter(
            "pagefault_turn_tokens", "Tokens that turns used.", ["kind"], registry=registry
        )
        self._running = prometheus.Gauge(
            "pagefault_turns_running", "Turns under way.", registry=registry
        )
        prometheus.Gauge(
            "pagefault_conversations_waiting", "Those that wait for a thread.", registry=registry
        ).set_function(inbox.backlog)

    @contextmanager
    def observe(self, turn: TurnRow) -> Iterator[None]:
        """Entered around each attempt at a turn."""
        attempt, earlier = _Attempt(turn.uuid), self._ledger.usage_of(turn.id)
        began, span = time.monotonic(), tracer.start_span("invoke_agent")
        try:
            with self._running.track_inprogress():
                yield
                with suppress(NotFoundError):  # Its agent has been deleted meanwhile.
                    attempt.outcome = self._inbox.get(turn.id).stop_reason or "error"
                    used = self._ledger.usage_of(turn.id)
                    attempt.input_tokens = used.input_tokens - earlier.input_tokens
                    attempt.output_tokens = used.output_tokens - earlier.output_tokens
        finally:
            self._turns.labels(attempt.outcome).observe(seconds := time.monotonic() - began)
            self._tokens.labels("input").inc(attempt.input_tokens)
            self._tokens.labels("output").inc(attempt.output_tokens)
            log.info("turn", extra={"fields": vars(attempt) | {"seconds": round(seconds, 3)}})
            span.set_attributes(
                {
                    "gen_ai.operation.name": "invoke_agent",
                    "gen_ai.usage.input_tokens": attempt.input_tokens,
                    "gen_ai.usage.output_tokens": attempt.output_tokens,
                    "pagefault.turn.id": attempt.turn_id,
                    "pagefault.turn.outcome": attempt.outcome,
                }
            )
            _end(span, failed=attempt.outcome == "error")


class Monitored:
    """Knows a request by its route's pattern, since a path or a query may hold a user's words."""

    def __init__(self, app: ASGIApp, monitor: Monitor) -> None:
        self._app = app
        self._monitor = monitor

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.monotonic(), 0
        parent = propagate.extract(Headers(scope=scope))
        span = tracer.start_span("request", parent, trace.SpanKind.SERVER)

        async def send_noted(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, send_noted)
        except Exception:
            log.exception("A request failed.")
            if not status:
                await refusal(scope["path"], 500, UNEXPECTED)(scope, receive, send_noted)
            return None
        finally:
            self._record(scope, span, status, time.monotonic() - began)

    def _record(self, scope: Scope, span: trace.Span, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER"
        route = _pattern(scope)
        self._monitor.requests.labels(method, route, status).observe(seconds)
        fields = {"method": method, "route": route, "status": status, "seconds": round(seconds, 3)}
        if turn_id := scope.get("state", {}).get("turn_id"):
            fields["turn_id"] = turn_id
            span.set_attribute("pagefault.turn.id", turn_id)
        log.info("request", extra={"fields": fields})
        span.update_name(f"{method} {route}")
        span.set_attributes(
            {
                "http.request.method": method,
                "http.route": route,
                "http.response.status_code": status,
            }
        )
        _end(span, failed=status >= 500)


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(monitor: Annotated[Monitor, provided(Monitor)], access: Caller) -> bytes:
    """For Prometheus."""
    access.require_full("read the server's metrics")
    return prometheus.generate_latest(monitor.registry)


class JsonLines(logging.Formatter):
    """A provider's error or an unexpected one may quote a message, so only its kind is written."""

    def format(self, record: logging.LogRecord) -> str:
        event, crash = record.getMessage(), record.exc_info and record.exc_info[1]
        for error in [*(a for a in record.args or () if isinstance(a, ModelError)), crash]:
            if error and str(error):
                kind = type(error).__name__
                event = event.replace(repr(error), kind).replace(str(error), kind)
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat("T", "milliseconds"),
            "level": record.levelname.lower(),
            "event": event,
            **getattr(record, "fields", {}),
        }
        if crash:
            frames = traceback.extract_tb(crash.__traceback__)
            line["error"] = type(crash).__name__
            line["stack"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return json.dumps(line)


@contextmanager
def json_logs() -> Iterator[None]:
    """To stderr: each request and turn, and every library's warnings."""
    root, ours = logging.getLogger(), logging.getLogger("pagefault")
    before = root.handlers, ours.handlers
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    root.handlers, ours.handlers = [handler], []
    logging.getLogger("pagefault.server").setLevel(logging.INFO)
    try:
        yield
    finally:
        root.handlers, ours.handlers = before
        logging.getLogger("pagefault.server").setLevel(logging.NOTSET)


@contextmanager
def exported_spans() -> Iterator[None]:
    """Over OTLP, and only if the user has named an endpoint in OpenTelemetry's own variables."""
    if not any(map(os.environ.get, _ENDPOINTS)):
        yield
        return
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    service = {"service.name": os.environ.get("OTEL_SERVICE_NAME", "pagefault")}
    provider = TracerProvider(resource=Resource.create(service))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    try:
        yield
    finally:
        provider.shutdown()


def _pattern(scope: Scope) -> str:
    """An included route knows only its own end of the pattern. What is before that is a prefix."""
    if not (route := scope.get("route")):
        return "other"
    own = str(route.path)
    slashes = "".join([own, *map(str, scope["path_params"].values())]).count("/")
    return str(scope["path"].rsplit("/", slashes)[0]) + own


def _end(span: trace.Span, failed: bool) -> None:
    if failed:
        span.set_status(trace.StatusCode.ERROR)
    span.end()
