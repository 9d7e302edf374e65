"""What a user is told once for a store, before the first turn that it bears on."""

from collections.abc import Iterator

from pagefault.foundation import store_settings
from pagefault.foundation.database import Database
from pagefault.runtime.events import Notice
from pagefault.runtime.prompt.setup import Setup

_ESTIMATING = (
    "tiktoken's vocabulary could not be downloaded, so token counts are a cautious estimate, "
    "corrected by what the model reports."
)


class FirstUse:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._told: set[str] = set()

    def notices(self, setup: Setup) -> Iterator[Notice]:
        if (caveat := setup.model.profile.caveat) and self._is_news(setup.model.name):
            yield Notice(caveat)
        if self._is_news("how tokens are counted") and not setup.counter.exact:
            yield Notice(_ESTIMATING)

    def in_process(self, subject: str) -> bool:
        """True the first time that this runtime is asked."""
        is_first = subject not in self._told
        self._told.add(subject)
        return is_first

    def _is_news(self, subject: str) -> bool:
        if not self.in_process(subject):
            return False
        name = f"told: {subject}"
        if store_settings.read(self._db, name) is not None:
            return False
        store_settings.write(self._db, name, {})
        return True
