"""Tell an agent ten facts, overflow its window three times, restart, and ask for each.

    uv run python scenarios/ten_facts.py [--model KIND/ID] [--base-url URL]

Answers are scored by the words that they hold, and all are printed so that you can check them.
"""

import argparse
import itertools
import multiprocessing
import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from pagefault import Compacted, Notice, PagefaultError, Runtime, ToolCalled, TurnEnded


class Fact(NamedTuple):
    told: str
    question: str
    answer: str

    def is_in(self, text):
        return re.search(rf"\b({self.answer})", text, re.IGNORECASE) is not None


FACTS = [
    Fact("My name is Ingrid.", "What is my name?", "Ingrid"),
    Fact("I have a greyhound called Biscuit.", "What is my dog called?", "Biscuit"),
    Fact("I'm allergic to sesame.", "Which food must I avoid?", "sesame"),
    Fact("I earn my living as a piano tuner.", "What is my job?", "piano tun|tune pianos"),
    Fact("My sister lives in Valparaiso.", "Where does my sister live?", "Valpara"),
    Fact("My birthday is on 9 October.", "When is my birthday?", "9(th)? (of )?Oct|October 9"),
    Fact("The lock on my bike opens with 4172.", "What is my bike lock's code?", "4172"),
    Fact("On Thursdays I play badminton.", "Which sport do I play?", "badminton"),
    Fact("My favourite novel is Middlemarch.", "Which book do I like best?", "Middlemarch"),
    Fact("I'm saving up for a trip to Namibia.", "Where do I want to travel?", "Namibia"),
]
NEVER_TOLD = ["What is my mother's name?", "What car do I drive?"]
OVERFLOWS = 3

ADMISSION = re.compile(
    r"(n['’]t|not|never|no|unable to) (\w+ ){0,2}"
    r"(know|have|recall|find|see|told|mention|shar|provid|record|information)",
    re.IGNORECASE,
)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    parser.add_argument("--context-tokens", type=int, default=4096)
    parser.add_argument("--no-auto-recall", dest="auto_recall", action="store_false")
    settings = vars(parser.parse_args())
    try:
        with tempfile.TemporaryDirectory() as home:
            saved = in_a_new_process(tell, home, settings)
            answers = in_a_new_process(ask, home)
    except PagefaultError as error:
        sys.exit(str(error))
    report(saved, answers)


def in_a_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def tell(home, settings):
    """Returns the facts that the model saved. With consolidation off, nothing else writes."""
    with Runtime(home) as runtime:
        agent = runtime.create_agent("ada", consolidate=False, **settings)
        for fact in FACTS:
            say(agent, fact.told)
        overflows, logs = 0, weather_logs(lines=settings["context_tokens"] // 256)
        while overflows < OVERFLOWS:
            overflows += sum(isinstance(event, Compacted) for event in say(agent, next(logs)))
        return [fact for fact in FACTS if fact.is_in(written_by(agent))]


def ask(home):
    print("\nRestarted.")
    with Runtime(home) as runtime:
        agent = runtime.agent("ada")
        questions = [*(fact.question for fact in FACTS), *NEVER_TOLD]
        answers = {question: say(agent, question)[-1].reply.text for question in questions}
        print(f"\nCore and archival memory:\n{written_by(agent)}")
        return answers


def say(agent, text):
    print(f"\n> {text.splitlines()[0]}", flush=True)
    events = list(agent.stream(text))
    for event in events:
        match event:
            case ToolCalled():
                print(f"  [{event.name} {event.arguments}]")
            case Compacted():
                print(f"  [overflow: {event.messages} messages left the window]")
            case Notice():
                print(f"  [{event.text}]")
            case TurnEnded():
                print(f"  {event.reply.text}")
    return events


def weather_logs(lines):
    skies = itertools.cycle(["clear", "hazy", "overcast", "wet", "bright", "foggy", "stormy"])
    winds = itertools.cycle(["a calm sea", "a light swell", "choppy water", "a strong tide"])
    while True:
        log = "\n".join(
            f"The harbour was {next(skies)} for a while, with {next(winds)} beyond the pier."
            for _ in range(lines)
        )
        yield f"Here is a page of a weather log.\n{log}\nSum it up in five words."


def written_by(agent):
    notes = [hit.text for hit in agent.archival.search("", limit=100)]
    return "\n".join([*(block.value for block in agent.core.blocks()), *notes])


def report(saved, answers):
    right = [fact.question for fact in FACTS if fact.is_in(answers[fact.question])]
    others = {question: text for question, text in answers.items() if question not in right}
    made_up = {q: text for q, text in others.items() if text and not ADMISSION.search(text)}
    print(f"\nAnswered: {len(right)} of {len(FACTS)}")
    print(f"Saved by its own tool calls: {len(saved)} of {len(FACTS)}")
    print(f"Made up: {len(made_up)} of {len(answers)} answers")
    for question, text in made_up.items():
        print(f"  {question} {text}")


if __name__ == "__main__":
    main()
