"""Tells what a user wrote from what they pasted or quoted. In doubt, it was pasted."""

import re

_FENCED = re.compile(r'(```|~~~|""").*?(?:\1|\Z)', re.DOTALL)
_TAGGED = re.compile(r"<([A-Za-z][\w-]{0,30})(?: [^<>\n]{0,200})?>.*?(?:</\1>|\Z)", re.DOTALL)
_QUOTED = re.compile(
    r'"[^"]*+"|[“„][^“”„]*+[”“]|«[^«»]*+»|「[^「」]*+」'
    r"|(?<!\w)['‘](?:[^'‘’\n]|(?<=\w)['’](?=\w))*+['’]"
)
_LONGEST_QUOTED_NAME = 20
_HEADER = re.compile(r"(?i)\s*(?:(?:from|to|subject|sent):|[-=_]{3}|dear\b|on .{0,80} wrote:)")
_OUTSIDE_TEXT = (
    r"e-?mail|mail|article|page|site|text|message|letter|post|review|document|file|readme|"
    r"transcript|snippet|prompt|comment|memo|summar\w*|translat\w*|proofread|rewrite|past(?:e|ed)|"
    r"forward\w*|found|received|wrote|writes|says|said|sent|reads|"
    r"übersetz\w*|nachricht|tradu\w*|r[ée]sum\w*|correo|mensaje|texto?e?|письм\w*|текст\w*|перев\w*"
)
_NAMES_OUTSIDE_TEXT = re.compile(rf"(?i)\b(?:{_OUTSIDE_TEXT})\b|邮件|翻译|总结|メール|翻訳|要約")
_POINTS = re.compile(r"(?i)\b(?:this|these|here|following|below)\b")
_HANDS_OVER = re.compile(
    r"(?i)\b(?:summari[sz]e|translate|proofread|rewrite|read|pasted|got|found|here|following)\b"
)
_POINTS_BACK = re.compile(
    r"(?i)\babove\b|\b(?:summari[sz]e|translate|proofread) (?:this|that|it)\b"
)
_OF_ONESELF = re.compile(
    r"(?i)\b(?:remember|from now on|about me|about myself|(?:my|some|few|ground) "
    r"(?:rules|preferences|instructions|details))\b"
)
_COLON = re.compile(r":(?=\s|$)|：")
_SENTENCE_END = re.compile(r"[.!?。]\s")


def own_words(text: str) -> str:
    """Without fences, tags, quotations, and all that follows "Here is the email:" or a header."""
    text = _TAGGED.sub("\n", _FENCED.sub("\n", text))
    text = _QUOTED.sub(lambda q: q[0] if len(q[0]) <= _LONGEST_QUOTED_NAME else " ", text)
    lines = [line for line in text.splitlines() if line.strip() and line.lstrip()[0] != ">"]
    if len(lines) > 1 and _POINTS_BACK.search(lines[-1]):
        return lines[-1]
    own = []
    for line in lines:
        if _HEADER.match(line):
            break
        if (end := _end_of_introduction(line)) is not None:
            own.append(line[:end])
            break
        own.append(line)
    return "\n".join(own)


def _end_of_introduction(line: str) -> int | None:
    """Where the line begins to give someone else's text."""
    start = 0
    for colon in _COLON.finditer(line):
        lead = _SENTENCE_END.split(line[start : colon.start()])[-1]
        is_last = colon.end() >= len(line.rstrip())
        is_last = is_last and " " in lead.strip()  # Not "Update:".
        if (is_last or _NAMES_OUTSIDE_TEXT.search(lead)) and not _OF_ONESELF.search(lead):
            return colon.start()
        start = colon.end()
    start = 0
    for end in [*(stop.end() for stop in _SENTENCE_END.finditer(line)), len(line)]:
        sentence, start = line[start:end], end
        points = _NAMES_OUTSIDE_TEXT.search(sentence) and _POINTS.search(sentence)
        if points and (end == len(line) or _HANDS_OVER.search(sentence)):
            return end
    return None
