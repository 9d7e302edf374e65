"""OpenAI's API, in which a model is an agent."""

from fastapi import APIRouter

from pagefault.server.openai import completions, responses

router = APIRouter(prefix="/openai/v1", tags=["OpenAI"])
for part in (completions, responses):
    router.include_router(part.router)
