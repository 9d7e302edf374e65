import json
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pagefault import PagefaultError
from tests.support.exports import write_json, write_lines

CHAT = [{"role": "user", "content": "Café?"}, {"role": "assistant", "content": "Yes."}]
LINES = "".join(json.dumps(message, ensure_ascii=False) + "\n" for message in CHAT)


def history(agent):
    return [{"role": m.role, "content": m.text} for m in agent.recall.messages()]


@pytest.mark.parametrize("name", ["chat.jsonl", "chat.json"])
@pytest.mark.parametrize(
    "text",
    [
        LINES,
        "\ufeff" + LINES.replace("\n", "\r\n\r\n").rstrip(),
        LINES.replace("role", "Role").replace("user", "Human").replace("assistant", "AI"),
        LINES.replace('"Yes."', '[{"type": "text", "text": "Yes."}]'),
        json.dumps(CHAT, indent=2),
        json.dumps({"messages": CHAT}),
    ],
    ids=["clean", "windows", "other words", "parts", "array", "messages"],
)
def test_a_transcript_reads_the_same_however_it_was_saved(rt, ada, tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert rt.import_file(tmp_path / name).skipped == []
    assert history(ada) == CHAT


def test_every_clear_spelling_of_a_date_is_read(rt, ada, tmp_path):
    ada.update(timezone="Europe/Berlin")
    dates = [
        {"created_at": "2023-05-18T14:00:00Z"},
        {"createdAt": "2023-05-18 16:00"},
        {"timestamp": 1684418400},
        {"timestamp": "1684418400000"},
        {"date": "18.05.2023 16:00"},
        {"date": "2023/05/18 16:00"},
        {"time": "May 18, 2023 4:00 PM"},
        {"Date": "Thu, 18 May 2023 14:00:00 GMT"},
        {"date": "Thu May 18 2023 16:00:00 GMT+0200 (Central European Summer Time)"},
        {"date": "2023-05-18 09:00 UTC-5"},
        {"date": "2023-05-18", "time": "16:00"},
        {"timestamp": 20230518160000},
        {},
    ]
    rt.import_file(write_lines(tmp_path / "c.jsonl", [CHAT[0] | date for date in dates]))
    found = [message.created_at for message in ada.recall.messages()]
    assert found == [datetime(2023, 5, 18, 14, tzinfo=UTC)] * len(dates)


@pytest.mark.parametrize(
    "date", ["03/04/2023", "23-05-08", "May 18", "18 May 2023 9:00 IST", "soon", 45000]
)
def test_an_unclear_date_is_named_and_never_guessed(rt, ada, tmp_path, date):
    lines = [CHAT[0], CHAT[1] | {"date": date}]
    [skipped] = rt.import_file(write_lines(tmp_path / "c.jsonl", lines)).skipped
    assert str(skipped).startswith(f"c.jsonl, line 2: The date '{date}' is unclear")
    assert history(ada) == CHAT[:1]


def test_repeated_words_are_kept_and_a_grown_file_adds_only_its_new_lines(rt, ada, tmp_path):
    rt.import_file(write_lines(tmp_path / "c.jsonl", CHAT * 2))
    rt.import_file(write_lines(tmp_path / "c.jsonl", CHAT * 3))
    assert history(ada) == CHAT * 3


def test_the_same_words_in_another_transcript_are_another_message(rt, ada, tmp_path):
    other = [{"role": "user", "content": "Tea?"}, CHAT[1]]
    rt.import_file(write_lines(tmp_path / "one.jsonl", CHAT))
    rt.import_file(write_lines(tmp_path / "two.jsonl", other))
    assert history(ada) == CHAT + other


def test_a_broken_line_is_named_and_can_be_imported_once_fixed(rt, ada, tmp_path):
    path = tmp_path / "c.jsonl"
    first, last = LINES.splitlines(keepends=True)
    path.write_text(first + '{"role": "user", "content": "Now\n' + last, "utf-8")
    assert [skipped.name for skipped in rt.import_file(path).skipped] == ["c.jsonl, line 2"]

    path.write_text(first + '{"role": "user", "content": "Now"}\n' + last, "utf-8")
    assert rt.import_file(path).messages == 1


def test_system_messages_are_left_out_and_reported_once(rt, ada, tmp_path):
    chat = {"messages": [{"role": "system", "content": "Be brief."}, *CHAT]}
    report = rt.import_file(write_lines(tmp_path / "c.jsonl", [chat, chat]))
    assert (len(report.skipped), history(ada)) == (1, CHAT * 2)


KEYS = st.sampled_from(
    "role content name date messages mapping chat_messages message author parent sender".split()  # noqa: SIM905
)
SHAPES = st.recursive(
    st.sampled_from([None, True, 0, 1e18, "", "user", "0001-01-01", "\ud83d"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(shape=SHAPES)
def test_json_of_any_shape_is_imported_once_or_refused(rt, ada, tmp_path, shape):
    path = write_json(tmp_path / "any.json", [shape, CHAT[0]])
    rt.import_file(path)
    assert rt.import_file(path).messages == 0


def test_a_file_with_no_readable_message_is_refused_with_the_first_cause(rt, tmp_path):
    with pytest.raises(PagefaultError, match="line 1: Its role is 'sam'"):
        rt.import_file(write_lines(tmp_path / "c.jsonl", [{"role": "Sam", "content": "Hi"}]))


def test_imported_messages_are_in_a_conversation_named_after_their_file(rt, ada, tmp_path):
    (tmp_path / "chat.jsonl").write_text(LINES, encoding="utf-8")
    rt.import_file(tmp_path / "chat.jsonl")

    assert ada.conversations() == ["main", "chat.jsonl"]
    assert ada.recall.search("cafe", conversation="chat.jsonl")[0].text == "Café?"
    assert ada.recall.search("cafe", conversation="main") == []


@pytest.mark.parametrize(
    ("dates", "days"),
    [
        (["05.03.2024", "23.11.2024"], ["03-05", "11-23"]),
        (["05/03/24 9:00 PM", "11/23/24 9:00 PM"], ["05-03", "11-23"]),
        (["8. März 2024", "8 мая 2024 г. в 14:00"], ["03-08", "05-08"]),
        (["05/03/2024", "23/11/2024", "11/24/2024"], ["11-23", "11-24"]),
    ],
    ids=["day first", "month first", "in words", "both orders"],
)
def test_the_other_dates_of_a_file_settle_the_order_of_day_and_month(
    rt, ada, tmp_path, dates, days
):
    path = write_lines(tmp_path / "c.jsonl", [CHAT[0] | {"date": date} for date in dates])
    skipped = rt.import_file(path).skipped
    assert [f"{message.created_at:%m-%d}" for message in ada.recall.messages()] == days
    assert ["5 March or 3 May" in str(each) for each in skipped] == [True] * (len(dates) - 2)
