"""Helpers for tests of jobs and the worker."""

from tests.support.mock_provider import call


def outcomes(agent, job):
    return [run.outcome for run in agent.jobs.history(job.name)]


def posted(agent):
    return [post.text for post in agent.jobs.take_posts()]


def live(rt, clock, step, count):
    """Let time pass in steps of so many minutes, running what is due after each."""
    for _ in range(count):
        clock.advance(minutes=step)
        rt.run_pending()


def set_reminders(agent, mock, *reminders):
    """Have the model set these, each a time and a text."""
    calls = [call("reminder", action="set", when=when, text=text) for when, text in reminders]
    mock.script(calls, "Set.")
    agent.send(f"Remind me: {reminders}")
