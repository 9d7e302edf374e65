import asyncio

from pagefault import TextDelta, TurnEnded
from pagefault.agents.hosting.host import Host
from pagefault.agents.hosting.reception import Sending
from pagefault.testing import ScriptedModel


def test_a_follower_hears_every_event_of_a_turn_that_the_worker_runs(rt):
    ada, host = rt.create_agent("ada", model=ScriptedModel(["Hel", "lo"])), Host(rt)

    async def heard():
        return [event async for event in host.reception.submit(ada, Sending("Hi")).events()]

    with rt.worker():
        *deltas, ended = asyncio.run(heard())
    assert deltas == [TextDelta("Hel"), TextDelta("lo")]
    assert isinstance(ended, TurnEnded) and ended.reply.stop_reason == "end_turn"
