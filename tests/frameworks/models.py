"""LangChain's real clients, pointed at the mock, which answers only in streams."""

from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI


def chat_model(mock, vendor="openai"):
    options = {"model": "m", "api_key": "test", "streaming": True, "max_tokens": 400}
    if vendor == "anthropic":
        return ChatAnthropic(base_url=mock.url.removesuffix("/v1"), **options)
    return ChatOpenAI(base_url=mock.url, **options)
