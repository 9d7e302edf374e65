import pytest

from pagefault import PagefaultError
from pagefault.testing import ScriptedModel, call

TASK = "Deploy the billing service"


def fail(agent, strategy="Push straight to production", task=TASK, **more):
    return agent.lessons.record(task, strategy, success=False, feedback="Schema mismatch.", **more)


def test_two_similar_failures_make_a_warning(agent):
    assert fail(agent) is None
    lesson = fail(agent, "push straight to production.", "Deploy billing service now")
    assert (lesson.verdict, lesson.failures, lesson.confidence) == ("warning", 2, 0.75)
    assert "Schema mismatch." in lesson.text
    assert [agent.archival.get(ref).kind for ref in lesson.derived_from] == ["outcome"] * 2


def test_three_successes_make_a_heuristic_that_failures_overturn(agent):
    drawn = [agent.lessons.record(TASK, "Migrate first", success=True) for _ in range(3)]
    assert [lesson and lesson.verdict for lesson in drawn] == [None, None, "heuristic"]
    for _ in range(4):
        fail(agent, "Migrate first")
    assert [(x.verdict, x.successes, x.failures) for x in agent.lessons.all()] == [
        ("warning", 3, 4)
    ]


@pytest.mark.parametrize(
    ("task", "strategy"),
    [
        ("Bake sourdough bread", "Run the deploy script with the migrations applied"),
        (TASK, "Run the deploy script without the migrations applied"),
        (TASK, "Run the rollback script with the migrations applied"),
    ],
)
def test_another_task_or_strategy_is_counted_apart(agent, task, strategy):
    fail(agent, "Run the deploy script with the migrations applied")
    assert fail(agent, strategy, task) is None


def test_a_lesson_is_recalled_before_a_similar_task_however_often_it_was_talked_of(agent, model):
    agent.recall.add([{"role": "user", "content": TASK}] * 80)
    fail(agent), fail(agent)
    agent.send("Deploy the billing service.")
    assert "Warning: avoid this: Push straight" in model.requests[-1].messages[-1].text
    agent.send("Name a good film.", conversation="other")
    assert "Warning" not in model.requests[-1].messages[-1].text


def test_agents_learn_together_in_a_shared_archive(rt, agent):
    other = rt.create_agent("ben", model=ScriptedModel(), lesson_archive="team")
    agent.archival.attach("team"), other.archival.attach("team", read_only=False)
    said = agent.recall.add([{"role": "user", "content": TASK}])[0]
    fail(agent, archive="team", derived_from=[said.ref])
    fail(other)

    (lesson,) = agent.lessons.all()
    assert lesson == other.lessons.all()[0]
    assert other.archival.get(lesson.derived_from[-1]).derived_from == (said.id,)


def test_a_lesson_is_as_trusted_as_its_weakest_outcome_and_goes_with_them(agent):
    fail(agent), fail(agent)
    lesson = fail(agent, origin="tool", source="fetch")
    assert (lesson.origin, lesson.source) == ("tool", "fetch")

    agent.archival.delete(lesson.derived_from[0])
    assert [(x.origin, x.failures) for x in agent.lessons.all()] == [("user", 2)]
    agent.archival.delete(lesson.derived_from[1])
    assert agent.lessons.all() == []


def test_an_agent_can_be_limited_in_what_it_learns(agent):
    agent.update(never_learn=["billing"])
    with pytest.raises(PagefaultError, match="nothing about 'billing'"):
        fail(agent)
    agent.update(never_learn=[], learn=["facts"])
    with pytest.raises(PagefaultError, match="learns no lessons"):
        fail(agent)
    assert agent.archival.items() == []


def test_a_barred_topic_with_half_an_emoji_is_stored(agent):
    agent.update(never_learn=["billing \ud83d"])
    assert agent.settings.never_learn == ("billing \ufffd",)


def test_the_runs_of_a_job_are_outcomes_until_its_way_is_proven(rt, agent, model, clock):
    def by_ftp() -> str:
        """Upload."""
        raise OSError("Port 21 is closed.")

    def by_https() -> str:
        """Upload."""
        return "Done."

    def choose(request):
        warned = any("Warning: avoid this: Call by_ftp" in m.text for m in request.messages)
        return call("by_https" if warned else "by_ftp")

    agent.update(tools=[by_ftp, by_https])
    agent.jobs.add("Upload the weekly report.", every="1h")
    for _ in range(7):
        model.add(choose, "Tried.")
        clock.advance(hours=1)
        rt.run_pending()

    warning, heuristic = agent.lessons.all()
    assert (warning.failures, warning.origin) == (2, "tool")
    assert "Port 21 is closed." in warning.text
    assert (heuristic.verdict, heuristic.successes) == ("heuristic", 3)
