"""What is known of hosted models. One that is not listed reports its window when it overflows."""

from pagefault.runtime.model import Profile

_BY_PREFIX = {
    "anthropic/claude-sonnet-5-6": Profile(window=1_000_000, max_output_tokens=128_000),
}


def known_profile(name: str) -> Profile:
    prefixes = [prefix for prefix in _BY_PREFIX if name.startswith(prefix)]
    return _BY_PREFIX[max(prefixes, key=len)] if prefixes else Profile()
