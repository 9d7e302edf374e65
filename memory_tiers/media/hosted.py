"""Has a server transcribe: OpenAI's, or one that speaks its protocol."""

import os
from collections.abc import Iterator
from typing import Any

from pagefault.foundation.errors import ModelError, PagefaultError
from pagefault.foundation.imports import account_headers, import_sdk
from pagefault.foundation.text import one_line, storable
from pagefault.memory_tiers.media.speech import Spoken, Transcript, is_made_up

_TIMEOUT_SECONDS = 300


class TranscriberDown(ModelError):
    """The same recording may pass later."""


class HostedTranscriber:
    def __init__(self, name: str, url: str | None) -> None:
        self.name, self.url = name, url
        kind, _, self._model = name.partition("/")
        self._is_openai = kind == "openai"
        self._key_variable = "OPENAI_API_KEY" if self._is_openai else "PAGEFAULT_API_KEY"
        self._gives_times = True

    def key(self) -> str:
        if not (key := os.environ.get(self._key_variable)) and self._is_openai:
            raise ModelError(f"The transcriber {self.name} needs a key. Set OPENAI_API_KEY.")
        return key or "none"

    def transcribe(self, suffix: str, data: bytes) -> Transcript:
        openai = import_sdk("openai")
        try:
            # Servers go by the suffix, and the rest of the name is not theirs to know.
            answer = self._ask((f"recording{suffix}", data))
            usage = answer.get("usage") or {}
            tokens = (int(usage.get(f"{way}_tokens") or 0) for way in ("input", "output"))
            return Transcript(list(_spoken(answer)), *tokens)
        except openai.APIConnectionError as error:
            raise TranscriberDown(
                f"Cannot reach the transcriber {self.name}. Check that it is running."
            ) from error
        except openai.APIStatusError as error:
            if error.status_code in (401, 403):
                message = (
                    f"The transcriber {self.name} refused the key. Check {self._key_variable}."
                )
                raise ModelError(message) from error
            message = f"The transcriber {self.name} failed: {one_line(error.message, 100)}."
            if error.status_code in (408, 429) or error.status_code >= 500:
                raise TranscriberDown(f"{message} Try again later.") from error
            raise PagefaultError(f"{message} Check its name and the file.") from error
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ModelError(
                f"{self.name} did not answer with a transcript. Check its address."
            ) from error

    def _ask(self, file: tuple[str, bytes]) -> Any:
        openai = import_sdk("openai")
        private = dict.fromkeys(account_headers("openai"), openai.omit)
        with openai.OpenAI(
            api_key=self.key(),
            base_url=self.url,
            timeout=_TIMEOUT_SECONDS,
            max_retries=0,
            http_client=openai.DefaultHttpx2Client(follow_redirects=False),
            default_headers=None if self._is_openai else private,
        ) as client:
            create = client.audio.transcriptions.with_raw_response.create
            if self._gives_times:
                try:
                    timed = create(model=self._model, file=file, response_format="verbose_json")
                    return timed.http_response.json()
                except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                    if not any(word in error.message for word in ("response_format", "verbose")):
                        raise
                    self._gives_times = False
            return create(model=self._model, file=file, response_format="json").http_response.json()


def _spoken(answer: dict[str, Any]) -> Iterator[Spoken]:
    for part in answer.get("segments") or [answer]:
        if not is_made_up(part.get("no_speech_prob") or 0, part.get("avg_logprob") or 0):
            yield Spoken(float(part.get("start") or 0), storable(part["text"]).strip())
