"""What is known of hosted models. One that is not listed reports its window when it overflows."""

from pagefault.runtime.model import Profile

_CLAUDE_5 = Profile(window=1_000_000, max_output_tokens=128_000)
_GPT_6 = Profile(window=1_050_000)

_BY_PREFIX = {
    "anthropic/claude-fable-5": _CLAUDE_5,
    "anthropic/claude-opus-5": _CLAUDE_5,
    "anthropic/claude-sonnet-5": _CLAUDE_5,
    "anthropic/claude-haiku-5": _CLAUDE_5,
    "anthropic/claude-haiku-4-5": Profile(window=200_000, max_output_tokens=64_000),
    "openai/gpt-6": _GPT_6,
    "openai/gpt-5.6": _GPT_6,
}


def known_profile(name: str) -> Profile:
    known = (profile for prefix, profile in _BY_PREFIX.items() if name.startswith(prefix))
    return next(known, Profile())
