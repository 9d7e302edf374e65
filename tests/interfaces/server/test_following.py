import asyncio

from pagefault import TextDelta, TurnEnded
from pagefault.runtime.turns.inbox import Submission
from pagefault.testing import ScriptedModel


def test_a_follower_hears_every_event_of_a_turn_that_the_worker_runs(rt):
    ada = rt.create_agent("ada", model=ScriptedModel(["Hel", "lo"]))

    async def heard():
        follower = rt.components.runner.hand_over(ada.row_id, Submission("Hi"))
        return [event async for event in follower.events()]

    with rt.worker():
        *deltas, ended = asyncio.run(heard())
    assert deltas == [TextDelta("Hel"), TextDelta("lo")]
    assert isinstance(ended, TurnEnded) and ended.reply.stop_reason == "end_turn"
