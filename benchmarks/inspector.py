"""How long each view of the inspector takes to show, on a small store and on a large one.

    uv run python -m benchmarks.inspector [--keep FOLDER] [--rounds 9] [VIEW ...]

It needs Chromium on PATH. The text is synthetic, the model is scripted, and there is no embedder.
"""

import argparse
import shutil
import sqlite3
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.search_scale import WORDS, sentences
from pagefault import Agent, Runtime
from pagefault.foundation.tables.knowledge import FactRow, NameRow, RetentionRow
from pagefault.foundation.tables.memory import ItemRow
from tests.support.browsing import pay
from tests.support.mock_provider import MockProvider, call
from tests.support.serving import server_process


@dataclass(frozen=True)
class Size:
    messages: int
    facts: int
    agents: int


SIZES = {"small": Size(200, 50, 2), "large": Size(100_000, 5_000, 200)}
SPAN = timedelta(days=30)
"""Of the history, so that all of it is in the days that Spending adds up."""
BATCH = 2_000
COMMON, RARE = WORDS[0], WORDS[300]

VIEWS = {
    "Chat": "ada/chat",
    "Chat, at an old message": "ada/chat?at=m50",
    "Conversations": "ada/chat > Conversation: main",
    "Prompts": "ada/prompts",
    "Summaries": "ada/summaries",
    "Core memory": "ada/core",
    "Search": "ada/search",
    "Search, for two words": f"ada/search?query={COMMON}+{RARE}",
    "Facts": "ada/facts",
    "Facts, current": "ada/facts?when=current",
    "Facts, filtered to none": "ada/facts?query=nowhere",
    "Documents": "ada/documents",
    "Documents, reading": "ada/documents?open=d1",
    "Graph": "ada/graph",
    "Graph, at a document": "ada/graph?document=d1",
    "Learned lately": "ada/learned",
    "Jobs": "ada/jobs",
    "Approvals": "ada/approvals",
    "Spending": "ada/spending",
    "Erase": "ada/erase",
    "Settings": "ada/settings",
    "Import and export": "ada/transfer",
    "Agents": "ada/erase > Agent: ada",
    "New agent": "new",
}
"""An address, and after ">" the start of the name of a button that is then pressed."""
BETWEEN = "ada/erase?idle"
"""A view that asks the server next to nothing."""

WATCH_FETCHES = """
const longest = (data) => data && typeof data === "object"
  ? Math.max(Array.isArray(data) ? data.length : 0, ...Object.values(data).map(longest)) : 0;
const send = fetch;
Object.assign(window, { pending: 0, most: 0, fetch: async (...request) => {
  pending++;
  try {
    const response = await send(...request);
    const items = longest(await response.clone().json());
    most = Math.max(most, items);
    if (!response.ok) window.refused = response.url;
    return response;
  } finally { pending--; }
}});
"""
VISIT = """async (target) => {
  const [address, button] = target.split(" > ");
  const pause = () => new Promise((go) => setTimeout(go));
  const main = document.querySelector("main");
  const settled = async () => {
    for (let calm = 0; calm < 2; calm = pending || main.inert ? 0 : calm + 1) await pause();
    main.getBoundingClientRect();
  };
  const began = performance.now();
  [window.most, window.refused] = [0, null];
  await new Promise((go) => {
    addEventListener("hashchange", go, { once: true });
    location.hash = `#/${address}`;
  });
  await settled();
  if (button) {
    const isIt = (each) => (each.ariaLabel ?? each.textContent).includes(button);
    [...document.querySelectorAll("button")].find(isIt).click();
    await settled();
  }
  return [performance.now() - began, most, refused];
}"""


def add_history(agent: Agent, messages: int) -> None:
    chance, start = np.random.default_rng(0), datetime.now(UTC) - SPAN
    for done in range(0, messages, BATCH):
        agent.recall.add(
            {
                "role": ("user", "assistant")[n % 2],
                "content": text,
                "created_at": start + SPAN * n / messages,
            }
            for n, text in enumerate(sentences(chance, min(BATCH, messages - done), 12), done)
        )


def add_turns(home: Path) -> None:
    """Copies the first turn and its model call for each message that was stored without one."""
    with closing(sqlite3.connect(home / "pagefault.db")) as store, store:

        def copy(table: str, source: str, **changed: str) -> None:
            names = [row[1] for row in store.execute(f"PRAGMA table_info({table})")][1:]
            columns = ", ".join(f'"{name}"' for name in names)
            values = ", ".join(changed.get(name, f'first."{name}"') for name in names)
            store.execute(
                f"INSERT INTO {table} ({columns}) SELECT {values} FROM {table} first, {source}"
                " AND first.id = 1"
            )

        number = "(item.id & 0xffffffff)"
        copy(
            "turn",
            f"item WHERE item.role = 'user' AND {number} > 2",
            uuid="item.uuid",
            input_ref=f"'m' || {number}",
            reply_ref=f"'m' || ({number} + 1)",
            created_at="item.said_at",
        )
        copy(
            "model_call", "turn WHERE turn.id > 1", turn_id="turn.id", created_at="turn.created_at"
        )


def add_facts(agent: Agent, values: list[str]) -> None:
    """In bulk. Every other one is about the user, where the graph starts."""
    memory, now = agent.memory(), datetime.now(UTC)
    first, scope = agent.facts.add("me", "likes", "tea"), memory.refs.archive
    with memory.db.write() as session:
        user = session.get_one(NameRow, memory.fact_store.find(session, first.ref).fact.subject_id)
        names = [NameRow(scope_id=scope, key=v.casefold(), name=v, entity=0) for v in values]
        session.add_all(names)
        session.flush()
        pairs = [(names[n // 20] if n % 2 else user, name) for n, name in enumerate(names)]
        items = [
            ItemRow(kind="fact", origin="user", text=f"{who.name} knows {whom.name}")
            for who, whom in pairs
        ]
        memory.log.append(scope, items)
        for item, (who, whom) in zip(items, pairs, strict=True):
            whom.entity = whom.id
            ends = {"subject_id": who.id, "value_id": whom.id}
            session.add(
                FactRow(id=item.id, relation="knows", single=False, confirmed_at=now, **ends)
            )
            session.add(RetentionRow(id=item.id, importance=3, held_from=now))


def add_knowledge(agent: Agent, facts: int) -> None:
    names = [word.title() for word in WORDS[:facts]]
    add_facts(agent, names[11:])
    for name in names[:10]:
        agent.facts.add("me", "lives in", name)
    for n in range(5):
        text = "\n\n".join(f"I met {name} at the market. " * 20 for name in names[:20])
        agent.archival.upload(f"diary-{n}.md", f"# Diary {n}\n{text}".encode())


def fill(home: Path, size: Size) -> None:
    with MockProvider() as mock, Runtime(home, embedder="none") as rt:
        settings = {"model": "compatible/m", "base_url": mock.url, "consolidate": False}
        ada = rt.create_agent("ada", tools=[pay], auto_recall=False, **settings)
        ada.send("Hello")
        add_history(ada, size.messages)
        add_turns(home)
        add_knowledge(ada, size.facts)
        for n, text in enumerate(sentences(np.random.default_rng(1), 12, 12)):
            ada.send(text)
            ada.core.set("human", text)
            if n == 8:
                ada.working.compact()
        for n in range(3):
            ada.jobs.add(f"Review the week, part {n}.", cron="0 8 1 7 *")
        mock.script(call("pay", to="Kim"))
        ada.send("Pay Kim.", conversation="bills")
        for n in range(1, size.agents):
            rt.create_agent(f"agent-{n}", **settings)
        rt.run_pending()


@contextmanager
def opened(browser: Browser, filled: Path, home: Path) -> Iterator[tuple[Page, psutil.Process]]:
    shutil.copytree(filled, home)
    with (
        MockProvider() as mock,
        server_process(home, mock.url, home / "server.log") as (server, link),
        browser.new_context() as context,
    ):
        tab = context.new_page()
        tab.add_init_script(WATCH_FETCHES)
        tab.goto(link)
        tab.wait_for_selector("main:not([inert]) textarea", timeout=120_000)
        yield tab, psutil.Process(server.pid)


def visit(tab: Page, server: psutil.Process, target: str) -> tuple[float, float, int]:
    """Milliseconds until it shows, those of the server's CPU, and the longest list fetched."""
    began = sum(server.cpu_times()[:2])
    waited, most, refused = tab.evaluate(VISIT, target)
    cpu = sum(server.cpu_times()[:2]) - began
    if refused:
        raise SystemExit(f"{target} did not show, since {refused} failed.")
    tab.evaluate(VISIT, BETWEEN)
    return waited, 1000 * cpu, most


def compare(stores: list[tuple[Page, psutil.Process]], name: str, rounds: int) -> str:
    """The stores take turns, so that a busy machine affects both alike. One round warms up."""
    visits = [[visit(*store, VIEWS[name]) for store in stores] for _ in range(1 + rounds)][1:]
    waits, cpus, items = zip(*(zip(*each) for each in zip(*visits)))  # noqa: B905
    small, large = map(statistics.median, waits)
    little, much = map(statistics.mean, cpus)
    return (
        f"{name:<26}{small:6.0f}{large:6.0f}{large / small:7.2f}"
        f"{little:8.0f}{much:6.0f}{max(items[1]):8}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("views", nargs="*", help="Only those whose names start so.")
    parser.add_argument("--keep", type=Path, help="Keep the filled stores here, for later runs.")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        raise SystemExit("This needs Chromium on PATH.")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kept = options.keep or scratch / "filled"
        for name, size in SIZES.items():
            if not (kept / name).exists():
                fill(scratch / "filling", size)
                kept.mkdir(parents=True, exist_ok=True)
                shutil.move(scratch / "filling", kept / name)
        chromium = stack.enter_context(sync_playwright()).chromium
        browser = stack.enter_context(chromium.launch(executable_path=program))
        stores = [stack.enter_context(opened(browser, kept / n, scratch / n)) for n in SIZES]
        print(f"{'':<26}{'ms to show':>12}{'':7}{'server CPU':>14}{'longest':>8}")
        print(f"{'':<26} small large  ratio   small large    list")
        for name in VIEWS:
            if name.startswith(tuple(options.views) or ""):
                print(compare(stores, name, options.rounds), flush=True)


if __name__ == "__main__":
    main()
