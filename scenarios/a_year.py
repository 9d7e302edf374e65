"""Tell a year of a made-up life, then ask about now and about past dates.

    uv run python scenarios/a_year.py [--model KIND/ID] [--base-url URL] [--learn facts ...]

The same questions go to an agent that has consolidated the year and to one that has not. An
answer is right if it names the right value and none that was wrong at the time. All answers are
printed so that you can check them.
"""

import argparse
import re
import sys
import tempfile
from typing import NamedTuple

from pagefault import PagefaultError, Runtime
from pagefault.testing import FakeClock

TODAY = "2031-12-20T18:00Z"
YEAR = {
    "2031-01-08": "I live in Leeds and I work at Fernway. My rent is 900.",
    "2031-02-14": "I'm friends with Tomas, from my climbing gym. He works at Brightkiln.",
    "2031-04-03": "Big news: I started at Oakmoor yesterday. No more night shifts!",
    "2031-05-22": "The boxes are finally unpacked. Home is Bristol now, and the rent is 1150.",
    "2031-07-11": "Tomas was hired by Quillon last week.",
    "2031-08-30": "I've made a good friend, Priya. Tomas and I are no longer friends.",
    "2031-10-06": "Just had my first day at Halcyon. The commute is awful.",
    "2031-11-17": "I moved to Cardiff this month. I pay 780 in rent.",
}


class Question(NamedTuple):
    text: str
    right: str
    wrong: str

    def is_answered_by(self, answer):
        return self.right in answer and not re.search(self.wrong, answer)


QUESTIONS = [
    Question("Where do I work?", "Halcyon", "Fernway|Oakmoor"),
    Question("Where did I live in September?", "Bristol", "Leeds|Cardiff"),
    Question("Who is my friend?", "Priya", "^(?!.*no longer).*Tomas"),
    Question("Where did I work in June?", "Oakmoor", "Fernway|Halcyon"),
    Question("Where do I live?", "Cardiff", "Leeds|Bristol"),
    Question("What was my rent in March?", "900", "1,?150|780"),
    Question("Where does Tomas work?", "Quillon", "Brightkiln"),
    Question("Where did Tomas work in April?", "Brightkiln", "Quillon"),
]
ARMS = ("with", "without")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    parser.add_argument("--learn", nargs="+", default=argparse.SUPPRESS)
    settings = vars(parser.parse_args(arguments))
    try:
        with tempfile.TemporaryDirectory() as home, Runtime(home, clock=FakeClock(TODAY)) as rt:
            cost = consolidate(live_a_year(rt, "year", settings))
            scores = compare(rt, rt.agent("year"), settings)
    except PagefaultError as error:
        sys.exit(str(error))
    print()
    for arm in ARMS:
        print(f"Right {arm} consolidation: {scores[arm]} of {len(QUESTIONS)}")
    print(f"Consolidation read {cost.input_tokens:,} tokens and wrote {cost.output_tokens:,}.")


def live_a_year(runtime, name, settings):
    agent = runtime.create_agent(name, timezone="UTC", **settings)
    for day, text in YEAR.items():
        agent.recall.add([{"role": "user", "content": text, "created_at": f"{day}T18:00"}])
    return agent


def consolidate(agent):
    done = agent.consolidate()
    for fact in agent.facts.all(past=True):
        print(f"{fact.held_from:%Y-%m-%d}  {fact.text}{'  (superseded)' * bool(fact.held_until)}")
    for item in [*done.episodes, *done.reflections]:
        print(item.text)
    return done.usage


def compare(runtime, consolidated, settings):
    agents = {"with": consolidated, "without": live_a_year(runtime, "plain", settings)}
    scores = dict.fromkeys(ARMS, 0)
    for question in QUESTIONS:
        print(f"\n> {question.text}")
        for arm, agent in agents.items():
            answer = agent.send(question.text, conversation=question.text).text
            right = question.is_answered_by(answer)
            scores[arm] += right
            print(f"  {arm:8}{'right' if right else 'wrong'}  {answer}", flush=True)
    return scores


if __name__ == "__main__":
    main()
