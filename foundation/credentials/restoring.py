"""Puts a file's secrets back into a text that the model wrote from its masked copy."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from pagefault.foundation.credentials import MASK, holds_mask
from pagefault.foundation.credentials.masking import Secret, masked, secrets_in
from pagefault.foundation.errors import PagefaultError

_LABEL = re.compile(r"[\w.-]*+[^\w\n]*+")
_HEADING = re.compile(r"""(\s*+)["']?([\w.-]++)["']?:\s*+[{\[]?\s*+$""")
_SECTION = re.compile(r"\[[^\n]*\]\s*+$")
_WORD = re.compile(r"\w+")
_LABEL_CHARS = 80


@dataclass(frozen=True)
class _Mask:
    at: int
    label: str
    """The name before it, with its sign and quote."""
    headings: tuple[str, ...]
    """The section and the keys that it is nested in."""


def restored(new: str, old: str) -> str:
    """Each mask in `new` becomes the secret that `old` has in that place. Refused unless there
    is no doubt which that is, and it stays hidden where it lands."""
    # Where the file itself holds a mask's words, they stand for themselves.
    spelled = (Secret(*found.span()) for found in re.finditer(re.escape(MASK), old))
    secrets = sorted([*secrets_in(old), *spelled])
    shown = masked(old)
    had, has = list(_masks(shown)), list(_masks(new))
    if holds_mask(new.replace(MASK, "")) or len(had) != len(secrets):
        raise _refusal("A mask in it is altered")
    secret_at = dict(zip(had, secrets, strict=True))
    values = {mask: old[secret.start : secret.end] for mask, secret in secret_at.items()}
    origins: dict[_Mask, _Mask] = {}
    labelled = _by_label(had)
    for label, masks in _by_label(has).items():
        if len(masks) > len(labelled[label]):
            raise _refusal(f"The file has no credential for the mask after {label!r}")
        paired = _paired(labelled[label], masks, values, shown, new)
        if not paired:
            raise _refusal(f"It is unclear which credential each mask after {label!r} stands for")
        origins |= zip(masks, paired, strict=True)
    parts, done = [], 0
    for mask in has:
        quote = secret_at[origins[mask]].quote
        parts += [new[done : mask.at - len(quote)], values[origins[mask]]]
        done = mask.at + len(MASK)
        done += len(quote) * new.startswith(quote, done)
    whole = "".join([*parts, new[done:]])
    if masked(whole) != masked(new):
        raise _refusal("The text around a mask would change or reveal its credential")
    return whole


def _paired(
    had: Sequence[_Mask], has: Sequence[_Mask], values: dict[_Mask, str], shown: str, new: str
) -> Sequence[_Mask] | None:
    """For masks of one label, the old one that each new one is."""
    under = {mask.headings: mask for mask in had}
    if len(under) == len(had) and all(mask.headings in under for mask in has):
        paired = [under[mask.headings] for mask in has]
        if len(set(paired)) == len(paired):
            return paired
    if len({values[mask] for mask in had}) == 1:
        return had[: len(has)]
    before, after = _stretches(shown, had), _stretches(new, has)
    moved = any(before[word] != after[word] for word in before.keys() & after.keys())
    return had if len(had) == len(has) and not moved else None


def _stretches(text: str, masks: Sequence[_Mask]) -> dict[str, int]:
    """For each word that stands between just one pair of masks, which pair that is."""
    seen = defaultdict(set)
    for number, (start, end) in enumerate(pairwise([0, *(mask.at for mask in masks), len(text)])):
        for word in _WORD.findall(text, start, end):
            seen[word].add(number)
    return {word: min(numbers) for word, numbers in seen.items() if len(numbers) == 1}


def _masks(text: str) -> Iterator[_Mask]:
    at, section = 0, ""
    nesting: list[tuple[int, str]] = []
    for line in text.splitlines(keepends=True):
        if _SECTION.match(line) and MASK not in line:
            section, nesting = line.strip(), []
        elif line.strip() and not line.lstrip().startswith("#"):
            depth = len(line) - len(line.lstrip(" \t-"))
            nesting = [heading for heading in nesting[-20:] if heading[0] < depth]
            if heading := _HEADING.match(line):
                nesting.append((depth, heading[2]))
        for found in re.finditer(re.escape(MASK), line):
            before = line[max(found.start() - _LABEL_CHARS, 0) : found.start()]
            label = "".join("".join(_LABEL.findall(before)[-2:]).split())
            yield _Mask(at + found.start(), label, (section, *(key for _, key in nesting)))
        at += len(line)


def _by_label(masks: Sequence[_Mask]) -> defaultdict[str, list[_Mask]]:
    groups = defaultdict(list)
    for mask in masks:
        groups[mask.label].append(mask)
    return groups


def _refusal(cause: str) -> PagefaultError:
    return PagefaultError(
        f"Nothing was written. {cause}. {MASK} stands for a secret that you cannot see, and "
        "is kept only where this file has it. Read the file again, and leave each such line as it "
        "is and in its order. To copy or move a secret, ask the user."
    )
