"""A list of messages and a streamed SDK call, which is handed ready JSON. Nothing is stored."""

from typing import Any

import openai

from benchmarks.peers.contenders.serving import serve


class BareChat:
    def __init__(self, url: str, system: str, tools: list[Any], **_: object) -> None:
        self._client, self._tools = openai.OpenAI(base_url=url, api_key="none"), tools
        self._messages: list[Any] = [{"role": "system", "content": system}]

    def add(self, texts: list[str]) -> None:
        """It has no memory."""

    def send(self, text: str) -> str:
        self._messages.append({"role": "user", "content": text})
        body = {"messages": self._messages, "tools": self._tools}
        chunks = self._client.chat.completions.create(
            model="m", messages=[], extra_body=body, stream=True
        )
        reply = "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
        self._messages.append({"role": "assistant", "content": reply})
        return reply

    def close(self) -> None:
        self._client.close()


if __name__ == "__main__":
    serve(BareChat)
