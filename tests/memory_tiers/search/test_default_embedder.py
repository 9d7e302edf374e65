"""With the real model, which is downloaded once."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import try_to_load_from_cache

from pagefault import Runtime
from pagefault.memory_tiers.search.embedders.local import OnnxModel
from pagefault.testing import ScriptedModel
from tests.support.searching import apart, best, new_agent, status

FACTS = {
    "Which pet do I have?": "My dog is called Biscuit.",
    "Can you suggest a snack? Anything I should avoid?": "I'm allergic to peanuts.",
    "What is my job?": "I work as a nurse at St Mary's.",
    "When is the wedding?": "My sister Anna is getting married in June.",
    "What car do I have?": "I drive a blue Skoda.",
    "Who am I?": "My name is Sam.",
}
SMALL_TALK = ["Hello!", "Thanks, that helps a lot", "How are you?", "ok 👍"]
UNRELATED = ["What is the capital of Australia?", "How do vaccines work?", "Tell me a joke"]


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    with Runtime(tmp_path_factory.mktemp("home"), embedder="local/Xenova/all-MiniLM-L6-v2") as rt:
        new_agent(rt).recall.add(apart(*FACTS.values(), *SMALL_TALK))
        rt.reindex()
        yield rt


def recalled(rt, text):
    model, name = ScriptedModel("OK."), f"asked {text}"
    agent = rt.create_agent(name, model=model)
    agent.recall.add(apart(*FACTS.values(), *SMALL_TALK))
    agent.send(text)
    prompt = model.requests[0].messages[-1].text.replace(text, "", 1)
    return [stored for stored in (*FACTS.values(), *SMALL_TALK) if stored in prompt]


def test_a_message_is_found_by_its_meaning(runtime):
    assert {query: best(runtime.agent("ada").recall, query) for query in FACTS} == FACTS


@pytest.mark.parametrize("question", FACTS)
def test_what_is_relevant_is_recalled_unasked(runtime, question):
    assert FACTS[question] in recalled(runtime, question)


@pytest.mark.parametrize("text", SMALL_TALK + UNRELATED)
def test_small_talk_and_other_topics_recall_nothing(runtime, text):
    assert recalled(runtime, text) == []


def test_a_message_that_was_a_query_is_not_embedded_again(home, monkeypatch):
    seen, embed = [], OnnxModel.embed
    monkeypatch.setattr(OnnxModel, "embed", lambda self, new: seen.extend(new) or embed(self, new))
    with Runtime(home) as rt:
        agent = new_agent(rt)
        agent.recall.add(apart("I drive a blue Skoda."))
        agent.send("My dog is called Biscuit.")
        rt.reindex()
        assert seen.count("My dog is called Biscuit.") == 1
        assert best(agent.recall, "pet") == "My dog is called Biscuit."


def test_a_model_in_a_folder_works_like_one_from_the_hub(runtime, home):
    folder = Path(try_to_load_from_cache("Xenova/all-MiniLM-L6-v2", "tokenizer.json")).parent
    with Runtime(home, embedder=f"local/{folder}") as rt:
        agent = new_agent(rt)
        for fact in FACTS.values():
            agent.archival.insert(fact)
        assert best(agent.archival, "vehicle") == "I drive a blue Skoda."


def test_its_engine_keeps_no_telemetry(runtime, home, tmp_path_factory):
    folder = Path(try_to_load_from_cache("Xenova/all-MiniLM-L6-v2", "tokenizer.json")).parent
    user = tmp_path_factory.mktemp("user")
    program = f"""
from pagefault import Runtime
with Runtime({str(home)!r}, embedder="local/{folder}") as rt:
    archive = rt.create_agent("ada").archival
    archive.insert("I drive a blue Skoda.")
    assert archive.search("vehicle")
"""
    bare = {"HOME": str(user)} | {name: os.environ[name] for name in ("PATH", "TIKTOKEN_CACHE_DIR")}
    subprocess.run([sys.executable, "-c", program], env=bare, check=True)
    assert not list(user.rglob("*onnxruntime*"))


def test_it_is_the_default_and_is_not_loaded_while_all_is_in_view(home, monkeypatch):
    monkeypatch.setattr("onnxruntime.InferenceSession", None)
    with Runtime(home) as rt:
        agent = new_agent(rt)
        agent.send("My dog is called Biscuit.")
        agent.send("What is my dog called?")
        assert (status(rt).embedder, status(rt).error) == ("local/Xenova/all-MiniLM-L6-v2", None)
