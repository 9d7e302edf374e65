"""Keeps secrets from the model, and their masks out of the user's data."""

import re

MASK = "[credential masked]"

# Also as a model may pass it on: wrapped, escaped, or encoded for an address.
_ANY_MASK = re.compile(
    r"(?:\[|%5B)credential(?:[\s+_-]|\\++n|%20){1,200}+masked\\*+(?:\]|%5D)", re.IGNORECASE
)


def holds_mask(text: str) -> bool:
    return bool(_ANY_MASK.search(text))
