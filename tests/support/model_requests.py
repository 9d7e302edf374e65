"""Short ways to write a request to a model and to read its answer."""

from contextlib import closing

from pagefault.foundation.messages import Image, Message, Text, ToolResult
from pagefault.runtime.model import Request, ToolSchema
from pagefault.runtime.providers.choice import open_model

WEATHER = ToolSchema(
    "weather",
    "Today's weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)
PICTURE = Image("digest", "image/png", 1, 1, b"\x89PNG pixels")


def _parts(parts):
    return tuple(Text(part) if isinstance(part, str) else part for part in parts)


def user(*parts):
    return Message("user", _parts(parts))


def assistant(*parts):
    return Message("assistant", _parts(parts))


def result(call_id, text="Sunny", *images, is_error=False):
    return Message("tool", (ToolResult(call_id, text, is_error), *images))


def request(*messages, system="Be brief.", limit=24, **settings):
    return Request(system, messages or (user("Hello"),), limit, **settings)


def complete(model, *messages, **settings):
    *_, completion = model.stream(request(*messages, **settings))
    return completion


def ask_once(name, url, *messages, **settings):
    with closing(open_model(name, url)) as model:
        return complete(model, *messages, **settings)
