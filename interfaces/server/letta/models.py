"""Models as Letta describes them, and the health check."""

from fastapi import APIRouter, Request
from pydantic import BaseModel

from pagefault.runtime.providers.choice import known_profile
from pagefault.server.agents import known_models
from pagefault.server.routing import Caller, TheAgents

router = APIRouter()

_UNKNOWN_WINDOW = 32_000


class LlmConfig(BaseModel):
    handle: str
    model: str
    model_endpoint_type: str
    provider_name: str
    context_window: int


class Model(LlmConfig):
    name: str
    provider_type: str
    max_context_window: int


def llm_config(handle: str, window: int) -> LlmConfig:
    kind, _, model = handle.partition("/")
    return LlmConfig(
        handle=handle,
        model=model or handle,
        model_endpoint_type={"anthropic": "anthropic", "local": "llamacpp"}.get(kind, "openai"),
        provider_name=kind,
        context_window=window,
    )


@router.get("/health/")
async def health(request: Request) -> dict[str, str]:
    """The one route that needs no token."""
    return {"version": request.app.version, "status": "ok"}


@router.get("/models/")
def list_models(agents: TheAgents, access: Caller) -> list[Model]:
    """The server's default, then those in use. Any other of a hosted vendor's may be named too."""
    return [_model(handle) for handle in known_models(agents.all(access))]


def _model(handle: str) -> Model:
    config = llm_config(handle, known_profile(handle).window or _UNKNOWN_WINDOW)
    return Model(
        **dict(config),
        name=config.model,
        provider_type="anthropic" if config.provider_name == "anthropic" else "openai",
        max_context_window=config.context_window,
    )
