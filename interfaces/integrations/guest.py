"""An agent's memory, opened for a loop that is not ours."""

from pagefault.agents.agent import Agent
from pagefault.memory_tiers.search.filters import Filters
from pagefault.memory_tiers.working.memory import Window
from pagefault.runtime.prompt import render
from pagefault.runtime.prompt.recall import Evidence, recalled

_MOST_HITS = 60


class Guest:
    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.wiring = agent._wiring
        self.memory = agent._memory()

    def search_messages(self, query: str) -> str:
        setup = self.wiring.assembler.setup(self.agent._row())
        results = self.memory.retriever.messages(query, Filters(), _MOST_HITS)
        evidence = Evidence(setup, Window(), setup.budget.search, results)
        evidence.fill(results.findings)
        return evidence.text() or "Nothing found."

    def briefing(self, text: str, tokens: int) -> str:
        """Core memory and then what bears on the text, as far as they fit. The persona is left
        out, since the guest has its own."""
        setup, kept = self.wiring.assembler.setup(self.agent._row()), []
        for block in self.memory.core.blocks():
            cost = setup.counter.count(shown := render.block(block)) + 1
            if block.value and block.label != "persona" and cost <= tokens:
                tokens -= cost
                kept.append(shown)
        if text.strip():
            kept.append(recalled(setup, Window(), text, tokens).text())
        return "\n".join(filter(None, kept))
