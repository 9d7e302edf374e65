"""Asks a server for embeddings."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pagefault.foundation import forks
from pagefault.foundation.errors import ModelError
from pagefault.foundation.imports import account_headers, import_sdk
from pagefault.foundation.text import one_line

if TYPE_CHECKING:
    from openai import OpenAI

_TIMEOUT_SECONDS = 30
# Servers disagree on the status for too many texts, or one that is longer than their model reads.
_MAYBE_TOO_MUCH = (400, 413, 422, 500)


class MaybeTooMuch(ModelError):
    """A smaller request may pass."""

    is_lasting = True
    """False if the server may only have had a bad moment."""


class RemoteEmbedder:
    """Embeddings from OpenAI, or from a server that speaks its protocol."""

    def __init__(self, name: str, url: str | None) -> None:
        self.name = name
        kind, _, self._model = name.partition("/")
        self._is_openai = kind == "openai"
        self._key_variable = "OPENAI_API_KEY" if self._is_openai else "PAGEFAULT_API_KEY"
        self.url = url
        self._connecting = forks.lock()
        self._client: OpenAI | None = None
        forks.in_child(self._forget_client)

    def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        return self.metered(texts)[0]

    def metered(self, texts: Sequence[str]) -> tuple[Sequence[Sequence[float]], int]:
        """The vectors, and how many tokens they cost."""
        openai, client = import_sdk("openai"), self._connect()
        try:
            answer = client.embeddings.create(model=self._model, input=list(texts))
        except openai.APIConnectionError as error:
            raise ModelError(
                f"Cannot reach the embedder at {client.base_url}. Check that it is running."
            ) from error
        except openai.APIStatusError as error:
            message = (
                f"The embedder {self.name} refused the key. Check {self._key_variable}."
                if error.status_code in (401, 403)
                else f"The embedder {self.name} failed: {one_line(error.message, 100)}. "
                "Check its name, or try again later."
            )
            if error.status_code not in _MAYBE_TOO_MUCH:
                raise ModelError(message) from error
            refusal = MaybeTooMuch(message)
            refusal.is_lasting = error.status_code < 500 or "batch" in error.message.lower()
            raise refusal from error
        ordered = sorted(answer.data, key=lambda entry: entry.index or 0)
        return [entry.embedding for entry in ordered], getattr(answer.usage, "prompt_tokens", 0)

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _forget_client(self) -> None:
        self._client = None

    def _connect(self) -> "OpenAI":
        openai = import_sdk("openai")
        key = os.environ.get(self._key_variable)
        if self._is_openai and not key:
            raise ModelError(f"The embedder {self.name} needs a key. Set OPENAI_API_KEY.")
        private = dict.fromkeys(account_headers("openai"), openai.omit)
        with self._connecting:
            # No retries here: a search goes on by keywords, and the backlog is tried again.
            self._client = self._client or openai.OpenAI(
                api_key=key or "none",
                base_url=self.url,
                timeout=_TIMEOUT_SECONDS,
                max_retries=0,
                http_client=openai.DefaultHttpx2Client(follow_redirects=False),
                default_headers=None if self._is_openai else private,
            )
            return self._client
