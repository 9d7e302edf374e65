"""A runtime as a server holds it. Whatever a request reaches, it reaches through this."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass

from pagefault.api.runtime import Runtime
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.tables.work import TurnRow
from pagefault.runtime.turns.submissions import Submissions
from pagefault.server.chats.intake import Accepted, Chat, Intake
from pagefault.server.pagination import Paginator
from pagefault.server.services.agent_files import AgentFiles
from pagefault.server.services.agents import AgentService
from pagefault.server.services.blocks import BlockService
from pagefault.server.services.handle import HostedAgent
from pagefault.server.services.history import History
from pagefault.server.services.outside_access import OutsideAccess
from pagefault.server.services.people import PeopleService
from pagefault.server.services.runs import Runs
from pagefault.server.services.tools import ToolService
from pagefault.server.tokens import Access, Tokens


@dataclass
class Attempt:
    """One try at running a turn."""

    turn_id: str
    outcome: str = "error"
    input_tokens: int = 0
    output_tokens: int = 0


class Host:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._wiring = wiring = runtime._wiring
        self.paginator = Paginator(wiring.db, wiring.clock)
        self.tokens = Tokens(wiring)
        self.history = History(wiring, self.paginator)
        self.submissions = Submissions(wiring, self.history)
        self.runs = Runs(wiring, self.paginator)
        self.people = PeopleService(wiring, self.runs)
        self.blocks = BlockService(wiring, self.paginator)
        self.tools = ToolService(wiring)
        self.agents = AgentService(
            runtime, wiring, self.paginator, self.blocks, self.tools, self.history
        )
        self.files = AgentFiles(runtime, wiring, self.agents)

    @property
    def embedder(self) -> str:
        return self._wiring.index.embedder.name

    def accept_chat(self, access: Access, name: str, person: str | None, chat: Chat) -> Accepted:
        named = self.agents.get(access, name)
        with self.people.serving(access, named, person, chat.after_turn) as agent:
            return Intake(self._wiring, self.submissions, agent, chat).accept()

    def outside_access(self, agent: HostedAgent, source: str) -> OutsideAccess:
        return OutsideAccess(self._wiring, self.submissions, agent, source)

    def running_turns(self, threads: int) -> AbstractContextManager[object]:
        """Inside it, turns are run: by a worker here or, with Temporal, by other machines."""
        self._wiring.channel.hear_others()
        if not (address := self._wiring.servers.temporal_address):
            return self.runtime.worker(threads=threads)
        from pagefault.runtime.work.temporal.producer import forwarding_turns

        return forwarding_turns(self._wiring.db, address, self._wiring.queue)

    def measure_turns(self, measure: Callable[[Attempt], AbstractContextManager[object]]) -> None:
        """Enter this around each attempt at a turn. The attempt is filled in before it is left."""
        wiring = self._wiring

        @contextmanager
        def observe(turn: TurnRow) -> Iterator[None]:
            attempt, earlier = Attempt(turn.uuid), wiring.ledger.usage_of(turn.id)
            with measure(attempt):
                yield
                with suppress(NotFoundError):  # Its agent has been deleted meanwhile.
                    attempt.outcome = wiring.inbox.get(turn.id).stop_reason or "error"
                    used = wiring.ledger.usage_of(turn.id)
                    attempt.input_tokens = used.input_tokens - earlier.input_tokens
                    attempt.output_tokens = used.output_tokens - earlier.output_tokens

        wiring.runner.observe = observe
