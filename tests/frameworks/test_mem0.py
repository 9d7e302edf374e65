"""The memory layer beside the real Mem0."""

import io
import json
import re
from pathlib import Path

import pytest

from pagefault import Memory
from tests.frameworks.models import chat_model
from tests.support.consolidating import fact

CHATBOT = Path(__file__).parents[2] / "scenarios" / "mem0_chatbot.py"
SAM = {"user_id": "sam"}


@pytest.fixture
def config(mock, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    monkeypatch.setenv("OPENAI_BASE_URL", mock.url)
    monkeypatch.setenv("PAGEFAULT_EMBEDDER", "none")
    store = {"path": str(tmp_path / "qdrant"), "embedding_model_dims": 64, "on_disk": True}
    return {
        "llm": {"provider": "langchain", "config": {"model": chat_model(mock)}},
        "vector_store": {"provider": "qdrant", "config": store},
        "history_db_path": str(tmp_path / "history.db"),
    }


@pytest.fixture
def mem0(config):
    import mem0

    with mem0.Memory.from_config(config) as memory:
        yield memory


def transcript(memory):
    """What each call returns."""
    said = [{"role": "user", "name": "Sam", "content": "I drink green tea"}]
    added = memory.add(said, **SAM, agent_id="chef", metadata={"cups": 2}, infer=False)
    memory.add("I keep bees", **SAM, run_id="r", expiration_date="2999-01-01", infer=False)
    id = added["results"][0]["id"]
    return [
        added,
        memory.get(id),
        memory.search("green tea", filters=SAM | {"cups": {"gte": 2}}, top_k=1),
        memory.get_all(filters=SAM | {"run_id": "r"}),
        memory.update(id, "I drink coffee", metadata={"milk": True}),
        memory.get(id),
        memory.delete(id),
        memory.get(id),
        memory.history(id),
        memory.delete_all(**SAM),
        memory.get_all(filters=SAM),
    ]


def steady(value):
    """With types in the place of ids, times and scores."""
    if isinstance(value, list):
        return list(map(steady, value))
    if not isinstance(value, dict):
        return value
    varying = ("id", "memory_id", "created_at", "updated_at", "score")
    return {key: type(each) if key in varying else steady(each) for key, each in value.items()}


def test_each_call_returns_what_mem0s_does(mem0, rt):
    assert steady(transcript(Memory(rt))) == steady(transcript(mem0))


def test_what_mem0_lists_is_imported_unchanged(mem0, rt, tmp_path):
    mem0.add("I drink tea", **SAM, agent_id="chef", metadata={"sure": 0.5}, infer=False)
    (file := tmp_path / "all.json").write_text(json.dumps(mem0.get_all(filters=SAM)))
    rt.import_file(file)
    assert Memory(rt).get_all(filters=SAM) == mem0.get_all(filters=SAM)


@pytest.mark.parametrize("layer", ["pagefault", "mem0"])
def test_the_chatbot_remembers_in_a_later_run(layer, config, mock, monkeypatch, capsys):
    source = CHATBOT.read_text()
    if layer == "mem0":
        source, changed = re.subn(r"(?m)^.*  # was: ", "", source)
        assert changed == 2

    def respond(request):
        if request.system.startswith("Be helpful"):
            return "Honey!" if "bees" in request.system else "Nice."
        told = "I keep bees" in request.last.text
        facts = [fact("User", "keeps", "bees")] if told else []
        memories = [{"text": "User keeps bees"}] if told else []
        return json.dumps({"facts": facts, "episode": "", "memory": memories})

    def chat(user, line):
        monkeypatch.setattr("sys.stdin", io.StringIO(line))
        exec(compile(source, CHATBOT, "exec"), program := {"__name__": "chatbot", "config": config})
        program["main"](user)
        if layer == "mem0":
            program["memory"].vector_store.client.close()
        return capsys.readouterr().out

    mock.respond = respond
    assert chat("sam", "I keep bees") == "Nice.\nRemembered: User keeps bees\n"
    assert chat("sam", "What do my bees make?") == "Honey!\nRemembered: User keeps bees\n"
    assert chat("eve", "What do my bees make?") == "Nice.\n"
