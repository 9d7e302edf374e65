"""An agent's memory as another model uses it, such as the one in an editor.

That model is not the user. Read-only blocks hold against it, and all that it writes names it as
an outside source, which can be trusted or erased like any other.
"""

from collections.abc import Callable, Sequence
from functools import partial

from pagefault.agents.wiring import Wiring
from pagefault.foundation.text import checked_text
from pagefault.memory_tiers.core.blocks import Block, attribute
from pagefault.memory_tiers.items.fields import check_search_paging, optional_moment
from pagefault.memory_tiers.items.item import Item
from pagefault.memory_tiers.search.filters import Filters
from pagefault.memory_tiers.working.memory import Window
from pagefault.runtime.prompt import render
from pagefault.runtime.prompt.recall import Evidence
from pagefault.runtime.turns.following import Following
from pagefault.runtime.turns.submissions import Submission, Submissions
from pagefault.server.services.handle import HostedAgent

CONVERSATION = "mcp"
_HIT_TOKENS = 400


class OutsideAccess:
    def __init__(
        self, wiring: Wiring, submissions: Submissions, agent: HostedAgent, source: str
    ) -> None:
        self.agent = agent
        self._source = source
        self._submissions = submissions
        self._wiring = wiring

    def search(self, query: str, limit: int, after: str | None, before: str | None) -> str:
        """Each tier by itself, since scores from two searches cannot be compared."""
        setup = self._wiring.assembler.setup(self.agent.row())
        memory, sections, query = setup.memory, [], checked_text("A query", query)
        check_search_paging(limit, 0)
        ends = (
            optional_moment(end or None, memory.zone, memory.clock.now()) for end in (after, before)
        )
        retriever, filters = memory.retriever, Filters(after=next(ends), before=next(ends))
        for title, results in (
            ("Notes, facts and documents", retriever.archived(query, filters, None, limit)),
            ("Past messages", retriever.messages(query, filters, limit)),
        ):
            evidence = Evidence(setup, Window(), limit * _HIT_TOKENS, results)
            evidence.fill(results.findings)
            memory.mark_used(evidence.hits)
            if evidence.hits:
                sections.append(f"{title}:\n{evidence.text()}")
        return "\n\n".join(sections)

    def core(self) -> str:
        return "\n".join(map(render.block, self.agent.core.blocks()))

    def remember(self, text: str, tags: Sequence[str] | None) -> Item:
        return self.agent.archival.insert(text, tags, origin="tool", source=self._source)

    def append(self, label: str, text: str) -> Block:
        return self._edit(label, partial(self.agent.core.append, label, text))

    def replace(self, label: str, old: str, new: str) -> Block:
        return self._edit(label, partial(self.agent.core.replace, label, old, new))

    def ask(self, text: str) -> Following:
        submission = Submission(text, CONVERSATION, outside_source=self._source)
        return self._submissions.submit(self.agent, submission)

    def _edit(self, label: str, edit: Callable[..., Block]) -> Block:
        with self._wiring.db.write():
            before = self.agent.core.get(label)
            block = edit(author="tool", source=self._source)
            if block.version != before.version:
                attribute(self._wiring.db, block, [self._source])
        return block
