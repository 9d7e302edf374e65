"""What a change may rest on, and what it must not."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import chain

from pagefault.memory_tiers.search.terms import stem
from pagefault.runtime.tooling.support import vocabulary as v
from pagefault.runtime.tooling.support.clauses import Clause, Word, clauses
from pagefault.runtime.tooling.support.outside import OutsideText
from pagefault.runtime.tooling.support.passages import Passage, passages


@dataclass(frozen=True)
class Grounds:
    request: Sequence[Passage]
    """Of the message that is being answered."""
    earlier_messages: Callable[[], Iterable[str]]
    outside: OutsideText
    is_fresh: bool
    """The outside text came in this turn."""
    core: str
    now: datetime

    def content(self, clause: Clause) -> list[Word]:
        """What needs support: not the user's name as its subject, nor the parts of a date."""
        dating = {str(self.now.year + n) for n in (-1, 0, 1)}
        if clause.days:
            dating |= v.CALENDAR
        elif str(self.now.year) in clause.spelled:
            dating |= {stem(v.MONTHS[self.now.month - 1])}
        words = [word for word in clause.content if word.term not in dating]
        while len(words) > 1 and words[0].term in self.user_names:
            del words[0]
        return words

    @property
    def is_calm(self) -> bool:
        """The outside text is old, and tells nobody to do anything."""
        return not self.is_fresh and not self.outside.gives_orders

    @cached_property
    def earlier(self) -> list[Passage]:
        return [each for text in dict.fromkeys(self.earlier_messages()) for each in passages(text)]

    @cached_property
    def core_lines(self) -> list[list[Clause]]:
        return [clauses(line) for line in self.core.split("\n")]

    @cached_property
    def whole_request(self) -> Passage:
        return Passage([c for p in self.request if p.is_one_sentence for c in p.clauses])

    @cached_property
    def told(self) -> Passage:
        """The request without its questions and tasks."""
        telling = (p for p in self.request if p.is_one_sentence and not p.asks)
        return Passage([clause for passage in telling for clause in passage.clauses])

    @cached_property
    def tells_of_self(self) -> bool:
        return any(p.spelled & v.SELF and p.content for p in self.request if not p.asks)

    @cached_property
    def user_names(self) -> set[str]:
        naming = filter(_gives_name, chain(*self.core_lines, self.whole_request.clauses))
        return {word.term for clause in naming for word in clause.words if word.kind == "name"}


def _gives_name(clause: Clause) -> bool:
    return [word.term for word in clause.words if word.term != "user"][:1] == ["name"]
