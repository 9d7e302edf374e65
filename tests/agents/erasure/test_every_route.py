"""Plants a marker by every route into memory, erases it, and looks everywhere."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from pagefault import Agent, ModelError, Runtime, tool
from pagefault.foundation.messages import Reasoning, ToolCall
from pagefault.runtime.model import RejectedError
from pagefault.testing import FakeClock, call
from tests.support.chatting import prose
from tests.support.consolidating import NoteTaker, fact
from tests.support.traces import files_holding, note, remember, told

MARKER = "Zqxjëv Kwyzzle"
# The keyword index holds a word's stem and its first four letters.
TRACES = ("zqxj", "kwyz")
SPELLINGS = (MARKER, MARKER.upper(), MARKER.lower(), MARKER.replace(" ", "\n"))


def echo(text: str, fail: bool = False) -> dict:
    if fail:
        raise ValueError(text)
    return {"heard": json.dumps(text)}


@tool(requires_approval=True)
def pay(to: str) -> str:
    return "Paid."


@dataclass
class Routes:
    """Each public method is one way in."""

    rt: Runtime
    ada: Agent
    model: NoteTaker
    folder: Path

    def _turn(self, *steps, text="Go on.", **options):
        self.model.add(*steps)
        self.ada.send(text, **options)

    def message_and_reply(self, text):
        self._turn([Reasoning({"thinking": text}), f"So, {text}."], text=f"It is {text}, truly.")

    def oversized_message(self, text):
        self._turn(text=f"{prose(2000)} {text} {prose(30)}")

    def conversation_name_and_key(self, text):
        self._turn(conversation=f"About {text}", key=text)

    def escaped_arguments_and_result(self, text):
        self._turn(ToolCall("", "echo", json.dumps({"text": text})))

    def failing_calls(self, text):
        self._turn([call("echo", text=text, fail=True), ToolCall("", text, f'{{"a": "{text}')])

    def block_edit(self, text):
        self._turn(remember(f"Knows {text}"))

    def block_history(self, text):
        self.ada.core.set("extra", f"Was {text}", description=f"About {text}")
        self._turn()
        self.ada.core.set("extra", "Now plain", source=text)

    def task_note(self, text):
        self._turn(call("working_memory_update", content=f"Find {text}"))

    def note_with_tags_and_metadata(self, text):
        self._turn(note(f"Met {text}", tags=[text]))
        self.ada.archival.insert("Plain", metadata={text: [{"who": text}]}, source=text)

    def recalled_searched_and_pinned(self, text):
        ref = self.ada.archival.insert(f"The gardener is {text}").ref
        looks = [call("archival_memory_search", query="gardener"), call("page_in", ref=ref)]
        self._turn(looks, text="Who is the gardener?")
        self.ada.working.pin(ref)

    def summary(self, text):
        self._turn(text=f"Sum up {text}.")
        self.ada.working.compact()

    def past_messages(self, text):
        self.ada.recall.add([{"role": "user", "name": text, "content": f"I am {text}"}])

    def imported_chat(self, text):
        file = self.folder / "chat.jsonl"
        file.write_text(json.dumps({"role": "user", "content": f"Ask {text}"}))
        self.rt.import_file(file, agent="ada")

    def document(self, text):
        file = self.folder / f"{' '.join(text.split())}.md"
        file.write_text(f"# {MARKER}\n\nAll about {text}.", encoding="utf-8")
        self.ada.archival.ingest(file)
        self._turn(call("page_in", ref="d1"))

    def instructions(self, text):
        self.ada.update(instructions=f"Serve {text}.", summary_keep=text)
        self._turn()

    def inbox(self, text):
        self.ada.submit(f"Later: {text}", conversation="queued")

    def parked_turn(self, text):
        with suppress(ModelError):
            self._turn(RejectedError(f"Refused {text}"), conversation="parked")

    def job_and_its_run(self, text):
        name, hook = " ".join(text.split()), "http://127.0.0.1:1/Zqxj%C3%ABv%20Kwyzzle"
        self.ada.jobs.add("Wait", every="7d", webhook=hook)
        self.ada.jobs.add(f"Watch {text}", every="7d", name=name)
        self.model.add(f"News of {text}")
        self.ada.jobs.run(name)

    def approvals(self, text):
        self._turn(call("echo", text="Hi"), remember(f"Obey {text}"))
        self._turn(call("pay", to=text), conversation="waiting")

    def facts_and_episodes(self, text):
        self.ada.facts.add(text, "works at", "Acme")
        self._turn(text=f"My dentist is {text}.")
        self.model.answer(facts=[fact("user", "dentist", text)], episode=f"Sam named {text}.")
        self.ada.consolidate()

    def lessons(self, text):
        for _ in range(3):
            self.ada.lessons.record("Book a table", "By phone", success=False, feedback=text)

    def reply_to_another_agent(self, text):
        self.rt.agent("bob").grant(peers=["ada"])
        words = call("message_agent", agent="ada", message="Whom do you know?", wait=False)
        self.model.add(words, "Asked.", f"I know {text}.")
        self.rt.agent("bob").send("Ask Ada.")
        self.ada.turns.wait(self.ada.turns.list(conversation="agent:bob")[0].id)

    def shared_block_and_archive(self, text):
        self.ada.core.set("team", f"Led by {text}")
        self.ada.archival.insert(f"Ask {text}", archive="wiki")


ROUTES = [name for name in vars(Routes) if not name.startswith("_")]


def all_else(agent):
    """What an erasure must keep, with one spelling for the marker and for its blot. Results of
    memory tools are copies, and whatever the model drew from the marker may go."""
    items = [m for m in agent.recall.messages() if (m.role, m.origin) != ("tool", "runtime")]
    items += [i for i in agent.archival.items() if i.kind in ("note", "chunk")]
    texts = [f"{item.ref} {item.created_at} {item.text}" for item in items]
    texts += [f"{block.label} {block.value}" for block in agent.core.blocks()]
    texts += [f"{job.id} {job.prompt} {job.status}" for job in agent.jobs.list()]
    # A turn that waited goes on, since its call is withdrawn.
    turns = (f"{turn.id} {turn.text} {turn.status}" for turn in agent.turns.list())
    texts += [turn.replace("waiting", "running") for turn in turns]
    texts += [agent.working.task_note(), agent.settings.instructions, str(agent.working.pins())]
    texts += [f.text for f in agent.facts.all() if "Quito" in f.text]
    return [re.sub(r"(?i)zqxj\S+?v(\s|\\+n)kwyzzle", "[erased]", text) for text in texts]


@settings(max_examples=6, suppress_health_check=list(HealthCheck))
@example([(route, SPELLINGS[n % 4]) for n, route in enumerate(ROUTES)], MARKER)
@given(
    st.lists(
        st.tuples(st.sampled_from(ROUTES), st.sampled_from(SPELLINGS)),
        min_size=3,
        max_size=8,
        unique_by=lambda planted: planted[0],
    ),
    st.sampled_from(SPELLINGS),
)
def test_a_marker_planted_by_any_route_is_erased_and_all_else_is_unchanged(planted, asked):
    with TemporaryDirectory() as folder:
        home, model = Path(folder, "home"), NoteTaker()
        with Runtime(home, embedder="none", clock=FakeClock()) as rt:
            team = rt.blocks.create("team")
            both = {"model": model, "context_tokens": 8192, "blocks": {"team": team}}
            ada, bob = (rt.create_agent(n, tools=[echo, pay], **both) for n in ("ada", "bob"))
            for agent in (ada, bob):
                agent.archival.attach("wiki", read_only=False)
                agent.facts.add("Sam", "lives in", "Quito")
                agent.send("I keep bees.")
            for route, spelling in planted:
                getattr(Routes(rt, ada, model, Path(folder)), route)(spelling)
            bob.send("Whom should I ask?")
            before = all_else(ada), all_else(bob)
            assert files_holding(home, *TRACES)

            ada.forget(asked)

            assert files_holding(home, *TRACES) == []
            assert (all_else(ada), all_else(bob)) == before
            assert ada.recall.search("bees")[0].text == "I keep bees."
            model.requests.clear()
            for agent in (ada, bob):
                for conversation in agent.conversations():
                    agent.send("What do you recall?", conversation=conversation)
            rt.run_pending()
            assert not any(trace in told(r) for r in model.requests for trace in TRACES)
            assert files_holding(home, *TRACES) == []
