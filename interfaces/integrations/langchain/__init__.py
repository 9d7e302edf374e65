"""A chat history, a retriever and agent middleware for LangChain. Needs the extra `langchain`."""

from pagefault.integrations.langchain.history import PagefaultChatMessageHistory
from pagefault.integrations.langchain.middleware import PagefaultMiddleware
from pagefault.integrations.langchain.retriever import PagefaultRetriever

__all__ = ["PagefaultChatMessageHistory", "PagefaultMiddleware", "PagefaultRetriever"]
