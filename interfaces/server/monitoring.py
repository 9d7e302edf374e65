"""A log line, metrics and a span for each request and each turn. None holds a message's text."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPMethod

import prometheus_client as prometheus
from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from opentelemetry import propagate, trace
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pagefault.server.depends import Caller
from pagefault.server.errors import UNEXPECTED, refusal
from pagefault.server.services.host import Attempt, Host

router = APIRouter(tags=["Operation"])

log = logging.getLogger("pagefault.server")
tracer = trace.get_tracer("pagefault")

_SECONDS = (0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600)


class Monitor:
    def __init__(self, host: Host) -> None:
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
        ).set_function(host.submissions.backlog)
        host.measure_turns(self._turn)

    @contextmanager
    def _turn(self, attempt: Attempt) -> Iterator[None]:
        began, span = time.monotonic(), tracer.start_span("invoke_agent")
        try:
            with self._running.track_inprogress():
                yield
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
def metrics(request: Request, access: Caller) -> bytes:
    """For Prometheus."""
    access.require_full("read the server's metrics")
    return prometheus.generate_latest(request.app.state.monitor.registry)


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
