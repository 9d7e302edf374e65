"""Writes in plain text what documents show by position: exponents, indices and list
numbers, or by font."""

import re

RAISED, LOWERED = "\ufdd2{}\ufdd3", "\ufdd4{}\ufdd5"
"""Templates that mark text for `with_scripts`. Unicode keeps these for a program's own use."""
SHIFTED_CHARS = 3
"""Longer text that is moved up or down is only being aligned."""

_MARKED = re.compile("([\ufdd2\ufdd4])([^\ufdd2-\ufdd5]*)[\ufdd3\ufdd5]")
_SEAMS = re.compile("\ufdd3\ufdd2|\ufdd5\ufdd4")
_STRAYS = re.compile("[\ufdd2-\ufdd5]")
_SMALL = "0123456789+-−=()"
_ABOVE, _BELOW = (
    str.maketrans(_SMALL, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾"),
    str.maketrans(_SMALL, "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎"),
)
# Ordinals, citations and signs such as ® mean the same on the line.
_LEVEL = re.compile(r"st|nd|rd|th|er|re|ème|\[.*\]|\W*")
_ROMAN = list(
    zip(
        (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1),
        ("m", "cm", "d", "cd", "c", "xc", "l", "xl", "x", "ix", "v", "iv", "i"),
        strict=True,
    )
)
# What the Symbol font shows for each code, and the ticks and boxes of Wingdings.
_SYMBOLS = {
    "Symbol": dict(
        zip(
            "abcdefghijklmnopqrstuvwxyzABCEHIKMNORTUZ[]{}|_DFGLPQSWXY-\xa3\xa5\xac\xae\xb0\xb1\xb3\xb4\xb7\xb8\xb9\xbb",
            "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΕΗΙΚΜΝΟΡΤΥΖ[]{}|_ΔΦΓΛΠΘΣΩΞΨ−≤∞←→°±≥×•÷≠≈",
            strict=True,
        )
    ),
    "Wingdings": dict(zip("l\xa7\xd8o\xa8\xe0\xfb\xfc\xfd\xfe", "•••☐☐→✗✓☒☑", strict=True)),
}


def in_font(text: str, font: str) -> str:
    """In Symbol, "5 mg" reads 5 μg. Word also keeps such a font's codes in the private area."""
    if not (shown := _SYMBOLS.get(font)):
        return text

    def seen(character: str) -> str:
        if not "\uf000" <= character <= "\uf0ff":
            return shown.get(character, character)
        code = chr(ord(character) & 0xFF)
        return shown.get(code, code if font == "Symbol" and " " <= code <= "?" else "\ufffd")

    return "".join(map(seen, text))


def with_scripts(text: str) -> str:
    """10⁶ and H₂O where Unicode has the characters, and otherwise e^(kt) and x_(max)."""
    return _STRAYS.sub("", _MARKED.sub(_script, _SEAMS.sub("", text)))


def _script(marked: re.Match[str]) -> str:
    is_raised, text = marked[1] == RAISED[0], marked[2].strip()
    if not text.strip(_SMALL):
        written = text.translate(_ABOVE if is_raised else _BELOW)
    elif _LEVEL.fullmatch(text):
        written = text
    else:
        written = f"{'^' if is_raised else '_'}({text})"
    return marked[2].replace(text, written, 1)


def numeral(number: int, style: str) -> str:
    """`style` is how the first is written: 1, a, A, i or I."""
    if style.lower() not in ("a", "i") or not 0 < number < 4000:
        return str(number)
    text = ""
    if style.lower() == "a":
        while number:
            number, letter = divmod(number - 1, 26)
            text = chr(ord("a") + letter) + text
    for value, letters in _ROMAN:
        count, number = divmod(number, value)
        text += letters * count
    return text.upper() if style.isupper() else text
