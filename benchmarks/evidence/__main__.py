"""Evidence found and shown, beside three plain baselines. No chat model is involved.

uv run python -m benchmarks.evidence --beam FOLDER --locomo FOLDER
"""

import argparse
import logging
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.evidence import beam, locomo, shown
from benchmarks.evidence.baselines import Remembering, baselines
from benchmarks.evidence.chats import Conversation
from benchmarks.evidence.fitting import Trials
from pagefault import Runtime
from pagefault.testing import ScriptedModel

DEPTHS = (5, 10, 20)
Figures = dict[str, list[Any]]


def found(store: Path, embedder: Any, chat: Conversation, trials: Trials) -> list[list[int]]:
    """Fills the store, and gives the places of each question's best matches."""
    with Runtime(store, embedder=embedder, clock=shown.day_after(chat)) as rt:
        agent = rt.create_agent("reader", model=ScriptedModel(), timezone="UTC")
        places = {item.id: n for n, item in enumerate(agent.recall.add(chat.messages()))}
        rt.reindex()
        with trials.recording(chat):
            hits = [agent.recall.search(q.text, limit=max(DEPTHS)) for q in chat.questions]
    return [[places[hit.id] for hit in some] for some in hits]


def measure(
    chats: list[Conversation], plain: Remembering, options: argparse.Namespace, trials: Trials
) -> tuple[Figures, Figures]:
    recalls, requests = defaultdict(list), defaultdict(list)
    embedder = options.embedder or plain
    for chat in chats:
        with tempfile.TemporaryDirectory() as scratch:
            store = Path(scratch, "store")
            rankings = zip(
                found(store, embedder, chat, trials), baselines(chat, plain), strict=True
            )
            for question, (ours, others) in zip(chat.questions, rankings, strict=True):
                names = ("Pagefault", f"Pagefault: {question.kind}")
                for method, ranking in (others | dict.fromkeys(names, ours)).items():
                    ids = [chat.turns[place].id for place in ranking]
                    recalls[method].append([question.recall(ids[:depth]) for depth in DEPTHS])
                if not options.ranking_only:
                    figures = shown.ask(store, embedder, chat, question)
                    for name in names:
                        requests[name].append(figures)
    return recalls, requests


def report(title: str, recalls: Figures, requests: Figures) -> None:
    headings = [*(f"@{depth}" for depth in DEPTHS), "first", "tokens", "search", "tokens"]
    print(f"\n{title:38}{'questions':>10}", *(f"{heading:>7}" for heading in headings))
    for method, rows in sorted(recalls.items(), key=lambda pair: (":" in pair[0], pair[0])):
        figures = list(100 * np.mean(rows, 0))
        if method in requests:
            figures += list(np.mean(requests[method], 0) * (100, 1, 100, 1))
        print(f"{method:38}{len(rows):10}", *(f"{n:7.1f}" for n in figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beam", type=Path, metavar="FOLDER")
    parser.add_argument("--locomo", type=Path, metavar="FOLDER")
    parser.add_argument("--texting", action="store_true", help="also LoCoMo rewritten as texts")
    parser.add_argument(
        "--replay", action="store_true", help="also send LoCoMo's messages as turns"
    )
    parser.add_argument("--ranking-only", action="store_true", help="leave out what is shown")
    parser.add_argument("--fit", action="store_true", help="fit the weights, and test each signal")
    parser.add_argument("--embedder", help="for Pagefault; the baselines keep the default")
    parser.add_argument(
        "--vectors", default=":memory:", help="a file that keeps them for next time"
    )
    options = parser.parse_args()
    if not (options.beam or options.locomo):
        parser.error("Give --beam, --locomo or both.")

    # Each of many stores would say it.
    logging.getLogger("pagefault").setLevel(logging.ERROR)
    print("Tokens are", "those of o200k_base." if shown.COUNTER.exact else "a cautious estimate.")
    sets, plain, trials = {}, Remembering(options.vectors), Trials()
    if options.beam:
        sets["BEAM"] = list(map(beam.with_evidence, beam.read_folder(options.beam)))
    if options.locomo:
        sets["LoCoMo"] = friends = locomo.read_folder(options.locomo)
        if options.texting:
            sets["Texting"] = list(map(locomo.as_texting, friends))
            sets["Bursts"] = list(map(locomo.as_bursts, friends))
    for title, chats in sets.items():
        trials.begin(title)
        report(title, *measure(chats, plain, options, trials))
    if options.replay and options.locomo:
        with tempfile.TemporaryDirectory() as scratch:
            embedder = options.embedder or plain
            tokens = [n for c in friends for n in shown.replay(Path(scratch, c.name), embedder, c)]
        print(f"\nReplaying {len(tokens):,} messages recalls {np.mean(tokens):.0f} tokens a turn.")
    if options.fit:
        trials.report()


if __name__ == "__main__":
    main()
