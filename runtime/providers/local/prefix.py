"""The start of the prompt that is the same for every user, read once and then kept on disk."""

import hashlib
import uuid
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from pagefault.foundation.errors import ModelError
from pagefault.foundation.progress import OnProgress, Progress
from pagefault.runtime.model import SETUP_HEADING, Request
from pagefault.runtime.providers.local.engine import CHAT_SLOT, Engine

_TASK = "Reading the model's instructions (once)"
_TOKENS_AT_A_TIME = 64
_FILES_KEPT = 8  # About 100 MB each for the default model.


class Prefixes:
    """A prefix is rendered without the user's setup and messages, so that erasure never has to
    reach its file."""

    def __init__(self, engine: Engine, progress: OnProgress) -> None:
        self._engine = engine
        self._progress = progress
        self._loaded: set[str] = set()

    def load(self, request: Request) -> None:
        """Put the request's prefix in the chat slot, which nothing else may be using."""
        fixed, heading, _ = request.system.partition(SETUP_HEADING)
        tools = [{"type": "function", "function": asdict(tool)} for tool in request.tools]
        if not heading or (key := repr((fixed, tools))) in self._loaded:
            return
        messages = [{"role": "system", "content": fixed + heading}, {"role": "user", "content": ""}]
        prompt = self._engine.post("/apply-template", messages=messages, tools=tools)["prompt"]
        text = prompt.partition(heading)[0]
        tokens = self._engine.post("/tokenize", content=text, add_special=True)["tokens"]
        digest = hashlib.sha256(repr((self._engine.identity, tokens)).encode()).hexdigest()
        file = self._engine.saves / f"{digest[:16]}.slot"
        if len(tokens) < self._engine.window and not self._restore(file):
            self._read(tokens)
            self._save(file)
        self._loaded.add(key)

    def _restore(self, file: Path) -> bool:
        try:
            self._slot("restore", filename=file.name)
            file.touch()
        except (ModelError, OSError):  # Missing or damaged.
            return False
        return True

    def _read(self, tokens: list[int]) -> None:
        self._slot("erase")
        for done in range(0, len(tokens), _TOKENS_AT_A_TIME):
            self._progress(Progress(_TASK, done, len(tokens)))
            prompt = tokens[: done + _TOKENS_AT_A_TIME]
            self._engine.post("/completion", prompt=prompt, n_predict=0, id_slot=CHAT_SLOT)
        self._progress(Progress(_TASK, len(tokens), len(tokens)))

    def _save(self, file: Path) -> None:
        """A failure, such as a full disk, only makes the next start slower."""
        unfinished = file.with_name(uuid.uuid4().hex)
        with suppress(ModelError, OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._slot("save", filename=unfinished.name)
                unfinished.replace(file)
            finally:
                unfinished.unlink(missing_ok=True)
            newest_last = sorted(file.parent.iterdir(), key=lambda path: path.stat().st_mtime)
            for stale in newest_last[:-_FILES_KEPT]:
                stale.unlink()

    def _slot(self, action: str, **body: str) -> None:
        self._engine.post(f"/slots/{CHAT_SLOT}?action={action}", **body)
