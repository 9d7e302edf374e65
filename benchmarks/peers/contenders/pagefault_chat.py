"""A Pagefault agent with default settings."""

from benchmarks.peers.contenders.serving import serve
from pagefault import Runtime


class PagefaultChat:
    def __init__(self, home: str, url: str, window: int, **_: object) -> None:
        self._rt = Runtime(home)
        [self._agent] = self._rt.agents() or [
            self._rt.create_agent("ada", model="compatible/m", base_url=url, context_tokens=window)
        ]

    def add(self, texts: list[str]) -> None:
        self._agent.recall.add({"role": "user", "content": text} for text in texts)
        self._rt.reindex()

    def send(self, text: str) -> str:
        return self._agent.send(text).text

    def close(self) -> None:
        self._rt.close()


if __name__ == "__main__":
    serve(PagefaultChat)
