"""Reads JSON of any size a piece at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from pagefault.foundation import limits
from pagefault.foundation.errors import LimitError, PagefaultError
from pagefault.foundation.text import one_line

OPENING = ("start_map", "start_array")
CLOSING = ("end_map", "end_array")
_PIECE_CHARS = 1 << 16


def events(text: IO[str]) -> Iterator[tuple[int, str, Any]]:
    """Each ijson event and its value, after the number of containers around it."""
    depth = 0
    for event, value in _parsed(text):
        if event in CLOSING:
            depth -= 1
        yield depth, event, value
        if event in OPENING:
            depth += 1
            if depth > limits.JSON_DEPTH:
                raise LimitError(
                    f"It is nested deeper than the limit of {limits.JSON_DEPTH} levels. Flatten it."
                )


def values(text: IO[str]) -> Iterator[Any]:
    """The top-level values, with the elements of an array in place of the array."""
    from ijson import ObjectBuilder

    builder, top = ObjectBuilder(), 0
    for depth, event, value in events(text):
        if depth == 0 and event.endswith("_array"):
            top = int(event in OPENING)
            continue
        builder.event(event, value)
        if depth == top and event not in OPENING:
            yield builder.value
            builder = ObjectBuilder()


def _parsed(text: IO[str]) -> Iterator[tuple[str, Any]]:
    import ijson

    found = ijson.sendable_list()
    parser = ijson.basic_parse_coro(found, multiple_values=True, allow_comments=True)
    size, blank = _PIECE_CHARS, True
    while piece := text.read(size):
        with _explained():
            parser.send(piece.encode())
        # The parser starts an unfinished string over with each piece.
        size = _PIECE_CHARS if found else size * 2
        blank = blank and piece.isspace()
        yield from found
        found.clear()
    if not blank:
        with _explained():
            parser.close()
    yield from found


@contextmanager
def _explained() -> Iterator[None]:
    from ijson import JSONError

    try:
        yield
    except JSONError as error:
        cause = one_line(str(error).partition("(right here)")[0], 160)
        raise PagefaultError(f"It is not valid JSON ({cause}). Fix or export it again.") from None
    except UnicodeDecodeError:
        raise PagefaultError(
            "It holds half of a character: a lone escape from \\udc00 to \\udfff. Remove that."
        ) from None
    except (ArithmeticError, SystemError, ValueError):
        raise PagefaultError("It holds a number that is too large. Put it in quotes.") from None
