"""Where the server's process sends its log and its spans."""

import json
import logging
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from pagefault.foundation.errors import ModelError

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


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
    from opentelemetry import trace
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
