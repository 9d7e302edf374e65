"""Repeat a task that fails for a reason that can be learned, and watch the lesson spread.

    uv run python scenarios/lessons.py

The model is a script that migrates first only if its prompt holds a warning. So this shows that
a lesson is drawn and reaches the right prompts, and not that a real model would heed it.
"""

import tempfile

from pagefault import Recalled, Runtime, ToolReturned
from pagefault.testing import ScriptedModel, call

TASK = "Deploy the billing service."


def deploy(migrate_first: bool) -> str:
    """Deploy the billing service."""
    if not migrate_first:
        raise RuntimeError("The schema is out of date. Migrate first.")
    return "Deployed."


def heed_warnings(request):
    last = request.messages[-1]
    if last.role == "tool":
        return "That was my attempt."
    return call("deploy", migrate_first="Warning: avoid this" in last.text)


def main():
    with tempfile.TemporaryDirectory() as home, Runtime(home, embedder="none") as runtime:
        ada, ben = (hire(runtime, name) for name in ("ada", "ben"))
        for number, agent in enumerate([ada, ada, ada, ben, ben], 1):
            attempt(agent, number)
        print("\nWhat the team has learned:")
        for lesson in ben.lessons.all():
            print(f"  {lesson.text}")


def hire(runtime, name):
    model = ScriptedModel(default=heed_warnings)
    agent = runtime.create_agent(name, model=model, tools=[deploy], lesson_archive="team")
    agent.archival.attach("team")
    return agent


def attempt(agent, number):
    """Each attempt has a conversation of its own, so nothing carries over but memory."""
    print(f"\nAttempt {number}, by {agent.name}")
    events = list(agent.stream(TASK, conversation=f"attempt {number}"))
    recalled = [hit for event in events if isinstance(event, Recalled) for hit in event.hits]
    lessons = [hit.text for hit in recalled if hit.kind == "lesson"]
    for lesson in lessons:
        print(f"  In its prompt: {lesson}")
    result = next(event for event in events if isinstance(event, ToolReturned))
    print(f"  {'Failed' if result.is_error else 'Succeeded'}: {result.text}")
    strategy = "Deploy at once" if result.is_error else "Migrate, then deploy"
    agent.lessons.record(TASK, strategy, success=not result.is_error, feedback=result.text)


if __name__ == "__main__":
    main()
