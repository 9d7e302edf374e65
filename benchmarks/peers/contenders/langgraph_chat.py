"""LangChain's agent on LangGraph: SQLite checkpoints, summarization, and memory in a store,
which keeps every message and is searched at each turn."""

from contextlib import ExitStack, closing
from typing import Annotated, Any
from uuid import uuid4

import sqlean
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import ModelRequest, SummarizationMiddleware, dynamic_prompt
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph.message import _messages_delta_reducer
from langgraph.store.base import PutOp
from langgraph.store.sqlite import SqliteStore

from benchmarks.peers.contenders import embedding
from benchmarks.peers.contenders.serving import serve

BLOCKS, MESSAGES = ("blocks",), ("messages",)
RECALLED, BATCH = 5, 64
THREAD = {"configurable": {"thread_id": "ada"}}


class DeltaState(AgentState):
    messages: Annotated[list[Any], DeltaChannel(_messages_delta_reducer)]


class LangGraphChat:
    def __init__(
        self,
        home: str,
        url: str,
        system: str,
        tools: list[Any],
        room: int,
        tuned: bool,
        embedder: str,
        **_: object,
    ) -> None:
        self._system, self._tuned = system, tuned
        self._prompt, self._first_id = "", None
        self._open = ExitStack()
        dense = embedding.load(embedder)
        index = {
            "dims": embedding.DIMENSIONS,
            "embed": lambda texts: [vector.tolist() for vector in dense.embed(texts)],
            "fields": ["text"],
        }
        # Its vectors need an extension, which not every Python's own sqlite3 can load.
        store = sqlean.connect(f"{home}/store.db", check_same_thread=False, isolation_level=None)
        self._store = SqliteStore(self._open.enter_context(closing(store)), index=index)
        self._store.setup()
        model = ChatOpenAI(
            model="m", base_url=url, api_key="none", streaming=True, stream_usage=True
        )
        self._agent = create_agent(
            model,
            [self._tool(**tool["function"]) for tool in tools],
            middleware=[
                SummarizationMiddleware(
                    model, trigger=("tokens", room), keep=("tokens", room // 2)
                ),
                dynamic_prompt(self._with_memory),
            ],
            state_schema=DeltaState if tuned else None,
            checkpointer=self._open.enter_context(SqliteSaver.from_conn_string(f"{home}/saver.db")),
            store=self._store,
        )

    def add(self, texts: list[str]) -> None:
        puts = [PutOp(MESSAGES, uuid4().hex, {"text": text}) for text in texts]
        for start in range(0, len(puts), BATCH):
            self._store.batch(puts[start : start + BATCH])

    def send(self, text: str) -> str:
        """What is found goes into the message, which leaves the prompt's prefix as it is."""
        found = self._store.search(MESSAGES, query=text, limit=RECALLED)
        content = "\n".join([*(item.value["text"] for item in found), text])
        message = {"messages": [{"role": "user", "content": content}]}
        state = self._agent.invoke(message, THREAD, durability="exit" if self._tuned else None)
        reply = state["messages"][-1].text
        for said in (text, reply):  # Apart, or the shorter would be padded to the other's length.
            self.add([said])
        return reply

    def close(self) -> None:
        self._open.close()

    def _with_memory(self, request: ModelRequest) -> str:
        """When tuned, reads memory again only once a summary has changed the prefix anyway."""
        first_id = request.messages[0].id
        if not self._tuned or first_id != self._first_id:
            self._prompt, self._first_id = self._system + self._block("human"), first_id
        return self._prompt

    def _tool(self, name: str, description: str, parameters: dict[str, Any]) -> StructuredTool:
        """The mock calls only one tool. The others are there for their schemas."""
        body = self._append if name == "core_memory_append" else None
        return StructuredTool(name=name, description=description, args_schema=parameters, func=body)

    def _append(self, label: str, content: str) -> str:
        self._store.put(BLOCKS, label, {"text": f"{self._block(label)}\n{content}"}, index=False)
        return "Saved."

    def _block(self, label: str) -> str:
        item = self._store.get(BLOCKS, label)
        return item.value["text"] if item else ""


if __name__ == "__main__":
    serve(LangGraphChat)
