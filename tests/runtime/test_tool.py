from datetime import date
from typing import Literal

import pytest
from pydantic import BaseModel

from pagefault import ConflictError, PagefaultError, Runtime, tool
from tests.support.mock_provider import call


class Guest(BaseModel):
    name: str


def book(day: date, guests: list[Guest], meal: Literal["lunch", "dinner"] = "dinner") -> dict:
    """Book a table.

    Args:
        day: When to come.
    """
    return {"weekday": day.isoweekday(), "host": guests[0].name, "meal": meal}


def test_the_schema_comes_from_the_signature_and_the_docstring():
    schema = tool(book).schema

    assert (schema.name, schema.description) == ("book", "Book a table.")
    assert schema.parameters["required"] == ["day", "guests"]
    assert schema.parameters["properties"]["day"]["description"] == "When to come."
    assert schema.parameters["properties"]["meal"]["enum"] == ["lunch", "dinner"]


def test_arguments_arrive_typed_and_the_result_goes_back_as_json(ada, mock):
    ada.update(tools=[book])
    mock.script(call("book", day="2030-01-04", guests=[{"name": "Zoë"}], meal=None))

    ada.send("Book it")

    assert mock.requests[-1].last.text == '{"weekday":5,"host":"Zoë","meal":"dinner"}'


@pytest.mark.parametrize("error", [ValueError("No table"), SystemExit("No table")])
def test_a_tool_that_raises_tells_the_model(ada, mock, error):
    def fail() -> None:
        raise error

    ada.update(tools=[fail])
    mock.script(call("fail"))

    assert ada.send("Go").text == "OK."
    assert mock.requests[-1].last.text == f"Error: {type(error).__name__}: No table"


def test_a_tool_is_remembered_by_its_import_path(ada, mock, home):
    ada.update(tools=["textwrap:dedent"])
    mock.script(call("dedent", text="  indented"))

    with Runtime(home, embedder="none") as again:
        again.agent("ada").send("Go")

    assert mock.requests[-1].last.text == "indented"


def test_what_cannot_be_a_tool_is_refused_with_the_remedy(ada):
    def opaque(runtime: Runtime) -> None: ...

    with pytest.raises(PagefaultError, match="types that JSON can carry"):
        ada.update(tools=[opaque])
    with pytest.raises(PagefaultError, match="name it with"):
        ada.update(tools=[lambda: None])
    with pytest.raises(ConflictError, match="page_in"):
        ada.update(tools=[tool(name="page_in")(book)])
