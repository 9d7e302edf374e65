from datetime import UTC, datetime

import pytest

from pagefault import ToolReturned
from tests.support.chatting import of_type
from tests.support.mock_provider import call


@pytest.fixture(autouse=True)
def swims(ada):
    ada.recall.add(
        {"role": "user", "content": f"swim{day} swim", "created_at": f"{day} May 2023"}
        for day in (7, 8, 9)
    )


def days(hits):
    return sorted(hit.created_at.day for hit in hits)


def test_filters_and_forgetting_take_a_date_in_words(clock, ada):
    assert days(ada.recall.search("swim", after="8 May 2023")) == [8, 9]
    assert days(ada.recall.search("swim", before="8. Mai 2023")) == [7]
    clock.set("2023-05-10T12:00Z")
    assert days(ada.recall.search("swim", after="yesterday")) == [9]

    ada.forget(after="8 May 2023", before="yesterday")
    assert days(ada.recall.messages()) == [7, 9]


def test_as_of_means_the_end_of_a_day_or_month(ada):
    ada.facts.add("Sam", "lives in", "Oslo", since="8 May 2023 at 5pm")
    held = [len(ada.facts.all(as_of=when)) for when in ("7 May 2023", "8 May 2023", "May 2023")]
    assert held == [0, 1, 1]


def test_an_expiry_with_no_year_lies_ahead(clock, ada):
    ada.archival.insert("The gate code is 4411", expires_at="2 March")
    assert ada.archival.search("gate code")
    clock.set("2030-03-02T00:01Z")
    assert not ada.archival.search("gate code")


def test_the_model_searches_by_a_date_in_words(ada, mock):
    mock.script(
        call("conversation_search", query="swim", start_date="8 May 2023", end_date="8 May 2023")
    )
    [found] = of_type(ToolReturned, ada.stream("Go"))
    assert [f"swim{day}" in found.text for day in (7, 8, 9)] == [False, True, False]


def test_the_command_line_and_http_take_a_date_in_words(cli, server):
    printed = cli("search", "ada", "swim", "--after", "9 May 2023").out
    answered = server.http.get(
        "/v1/agents/ada/recall", params={"query": "swim", "after": "9 May 2023"}
    ).text
    for text in (printed, answered):
        assert "swim9" in text and "swim8" not in text


def test_a_job_on_a_day_with_no_time_runs_in_the_morning(ada):
    assert ada.jobs.add("Go.", at="8 May 2031").next_run == datetime(2031, 5, 8, 9, tzinfo=UTC)
