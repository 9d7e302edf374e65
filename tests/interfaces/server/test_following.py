import asyncio

from pagefault import TextDelta, TurnEnded
from pagefault.runtime.turns.submissions import Submission
from pagefault.server.services.host import Host
from pagefault.server.tokens import Access
from pagefault.testing import ScriptedModel


def test_a_follower_hears_every_event_of_a_turn_that_the_worker_runs(rt):
    rt.create_agent("ada", model=ScriptedModel(["Hel", "lo"]))
    host = Host(rt)
    ada = host.agents.get(Access(), "ada")

    async def heard():
        return [event async for event in host.submissions.submit(ada, Submission("Hi")).events()]

    with rt.worker():
        *deltas, ended = asyncio.run(heard())
    assert deltas == [TextDelta("Hel"), TextDelta("lo")]
    assert isinstance(ended, TurnEnded) and ended.reply.stop_reason == "end_turn"
