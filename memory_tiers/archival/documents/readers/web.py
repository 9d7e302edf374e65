"""Reads web pages and EPUB books, which html-to-markdown converts."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from io import BytesIO
from itertools import chain
from typing import Any
from urllib.parse import quote, unquote, urldefrag, urljoin

from html_to_markdown import ConversionOptions, PreprocessingOptions, convert
from lxml import etree, html
from w3lib.encoding import html_body_declared_encoding

from pagefault.foundation import limits
from pagefault.foundation.errors import LimitError, PagefaultError
from pagefault.foundation.files import decoded
from pagefault.memory_tiers.archival.documents.chunking import Outline, Segment
from pagefault.memory_tiers.archival.documents.readers import packages
from pagefault.memory_tiers.archival.documents.readers.notation import (
    LOWERED,
    RAISED,
    in_font,
    numeral,
    with_scripts,
)
from pagefault.memory_tiers.archival.documents.readers.source import Source
from pagefault.memory_tiers.archival.documents.readers.tables import REPEATED_CHARS, keeping_headers

_UNSEEN = ("head", "script", "style", "template", "noscript", "svg", "iframe", "xml", "rp")
# Emphasis would put asterisks inside words and numbers.
_UNMARKED = ("b", "strong", "i", "em", "u", "mark", "ins", "span", "font", "sup", "sub", "abbr")
_KEPT_ATTRIBUTES = {"href", "start", "colspan", "rowspan", "type", "checked"}
_CONVERTED_DEPTH = 200
_REPEATED_ROWS = 1000
_IN_AN_ADDRESS = "%/:?#[]@!$&'()*+,;="
_FORMULAS = {
    "mfrac": r"\frac{{{}}}{{{}}}",
    "mroot": r"\sqrt[{1}]{{{0}}}",
    **dict.fromkeys(("msup", "mover"), "{}^{{{}}}"),
    **dict.fromkeys(("msub", "munder"), "{}_{{{}}}"),
    **dict.fromkeys(("msubsup", "munderover"), "{}_{{{}}}^{{{}}}"),
}
_OPTIONS = ConversionOptions(
    preprocessing=PreprocessingOptions(enabled=False),
    extract_metadata=False,
    compact_tables=True,
    bullets="-",
    max_depth=2 * _CONVERTED_DEPTH,
)
# lxml refuses to handle text that holds these.
_CONTROLS = re.compile(
    r"(?i)[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    r"|&#0*([0-8]|1[124-9]|2\d|3[01]|x0*([0-8bcef]|1[\da-f]));"
)
_ESCAPED_MARKER = re.compile(r"^([-#> ]*\d*)\\([-+*.)>])", re.MULTILINE)
_IN_SYMBOL = re.compile(r"(^|;)font-family:\W?symbol")
_HEADING = re.compile(r"(#{1,6}) (.+)")
_LINK = re.compile(r"\[([^\[\]]*)\]\([^()]*\)")


def read_html(source: Source) -> Iterator[Segment]:
    markdown = _as_markdown(_text_of(source.read()), source.address)
    return keeping_headers(_outlined(markdown, Outline()))


def read_epub(source: Source) -> Iterator[Segment]:
    outline = Outline()
    with packages.package(source) as book:
        names = set(book.namelist())
        container = packages.parsed(packages.member(book, "META-INF/container.xml"))
        index = container.find(".//{*}rootfile").get("full-path")
        contents = packages.parsed(packages.member(book, index))
        locks = "META-INF/encryption.xml"
        locked = unquote(packages.member(book, locks)) if locks in names else ""
        if title := contents.findtext(".//{*}title", "").strip():
            yield outline.heading(1, title, f"# {title}\n\n")
        files = {item.get("id"): item.get("href", "") for item in contents.iter("{*}item")}
        for id in dict.fromkeys(item.get("idref") for item in contents.iter("{*}itemref")):
            name = posixpath.join(posixpath.dirname(index), unquote(files.get(id, id)))
            if (name := posixpath.normpath(name)) not in names:
                yield Segment("", name, unread="It is missing from the book.")
            elif name in locked:
                raise PagefaultError("It is encrypted with DRM. Use a copy without it.")
            else:
                chapter = _text_of(packages.member(book, name))
                yield from read_markup(chapter, outline)


def read_markup(page: str, outline: Outline) -> Iterator[Segment]:
    return keeping_headers(_outlined(_as_markdown(page, titled=False), outline))


def _as_markdown(page: str, address: str | None = None, titled: bool = True) -> str:
    """Given the page's own address, each link is followed by its full address, once."""
    parser = html.HTMLParser(
        encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True
    )
    # The parser drops whatever follows the end of the page, where browsers show it.
    whole = _CONTROLS.sub(" ", re.sub(r"(?i)</(html|body)\s*>", "", page)).encode(errors="replace")
    if (root := etree.fromstring(whole or b" ", parser)) is None:
        return ""
    _flatten(root)
    if address:
        _spell_out_links(root, address)
    title = " ".join(root.findtext("head/title", "").split())
    etree.strip_elements(root, *_UNSEEN, with_tail=False)
    _simplify(root)
    text = convert(html.tostring(root, encoding="unicode"), _OPTIONS).content or ""
    text = _ESCAPED_MARKER.sub(r"\1\2", with_scripts(text)).replace("  \n", "\n").strip("\n")
    if titled and title and title not in text[: len(title) + 10]:
        text = f"{title}\n\n{text}" if root.find(".//h1") is not None else f"# {title}\n\n{text}"
    return text


def _text_of(data: bytes) -> str:
    return decoded(BytesIO(data), html_body_declared_encoding(data)).read()


def _outlined(markdown: str, outline: Outline) -> Iterator[Segment]:
    fence = ""
    for line in f"{markdown}\n".split("\n"):
        if marks := re.match("`{3,}", line):
            fence = "" if fence and line.startswith(fence) else fence or marks[0]
        if not fence and (heading := _HEADING.match(line)):
            title = _LINK.sub(r"\1", heading[2]).replace("\\", "").rstrip("¶ ")
            yield outline.heading(len(heading[1]), title, line + "\n")
        else:
            yield Segment(line + "\n", outline.section)


def _flatten(root: Any) -> None:
    """The converter leaves out what lies too deep, as happens when tags are never closed."""
    depth, deep = 0, []
    for event, element in etree.iterwalk(root, ("start", "end")):
        depth += 1 if event == "start" else -1
        if depth > limits.HTML_DEPTH:
            raise LimitError(
                f"Its tags nest deeper than the limit of {limits.HTML_DEPTH:,}. Save it as text."
            )
        if event == "start" and depth > _CONVERTED_DEPTH and element.tag not in _UNSEEN:
            deep.append(element)
    for element in deep:
        if element.tag in ("sup", "sub"):
            continue
        if element.tag not in _UNMARKED:
            _wrap(element, " {} ")
        element.tag = "span"


def _spell_out_links(root: Any, address: str) -> None:
    base, known = address, {urldefrag(address).url}
    for element in root.iter("a", "base"):
        if (href := element.attrib.pop("href", None)) is None:
            continue
        with suppress(ValueError):
            link = urldefrag(quote(urljoin(base, href.strip()), _IN_AN_ADDRESS)).url
            if len(link) > limits.LINK_CHARS:
                continue
            if element.tag == "base":
                base = link
            elif link.startswith(("http://", "https://", "mailto:")) and link not in known:
                labels = element.xpath("(.//text() | .//@alt)[normalize-space()]")
                if labels and labels != [link] and not element.xpath("ancestor::pre"):
                    known.add(link)
                    last = element
                    while len(last) and last[-1].tag != "img" and not (last[-1].tail or "").strip():
                        last = last[-1]
                    _wrap(last, f"{{}} <{link}>")


def _simplify(root: Any) -> None:
    """Restate what the converter would lose or clutter."""
    for formula in list(root.iter("math")):
        tex = formula.get("alttext") or formula.findtext(
            ".//annotation[@encoding='application/x-tex']"
        )
        _replace(formula, f"${(tex or _tex(formula)).strip()}$")
    for table in list(root.iter("table")):
        _untangle(table)
    for element in list(root.iter(etree.Element)):
        style = element.get("style", "").replace(" ", "").lower()
        if element.get("face", "").lower() == "symbol" or _IN_SYMBOL.search(style):
            element.text = in_font(element.text or "", "Symbol")
        if element.tag in _UNMARKED and "display:block" in style:
            _wrap(element, " {} ")
        if element.tag == "sup" or "vertical-align:super" in style:
            _wrap(element, RAISED)
        elif element.tag == "sub" or "vertical-align:sub" in style:
            _wrap(element, LOWERED)
        if element.tag == "img":
            _replace(element, f" {alt} " if (alt := element.get("alt")) else "")
        elif element.tag == "input" and element.get("type", "text") == "text":
            _replace(element, f" {element.get('value', '')} ")
        elif element.tag == "select" and (chosen := element.xpath(".//option[@selected]")):
            _replace(element, f" {', '.join(option.text_content() for option in chosen)} ")
        elif element.tag == "ol":
            _number(element)
        elif element.tag == "a" and not _is_worth_keeping(element):
            element.tag = "span"
        for name in set(element.attrib) - _KEPT_ATTRIBUTES:
            with suppress(ValueError, KeyError):  # A name that no attribute may have.
                del element.attrib[name]
    etree.strip_tags(root, *_UNMARKED)
    # A line break in a page's source is only a space.
    verbatim = {each for block in root.iter("pre") for each in block.iter()}
    for element in root.iter():
        if element not in verbatim and element.text:
            element.text = element.text.replace("\n", " ")
        if element.getparent() not in verbatim and element.tail:
            element.tail = element.tail.replace("\n", " ")
    for table in root.iter("table"):
        _repeat_down(table)


def _is_worth_keeping(link: Any) -> bool:
    href = link.get("href", "#")
    if link.xpath("ancestor::sup | ancestor::pre") or not link.text_content().strip():
        return False
    return len(href) <= limits.LINK_CHARS and not href.startswith(("#", "javascript:", "data:"))


def _number(items: Any) -> None:
    """Markdown counts only upward, one by one, in digits."""
    style, number = items.get("type", "1"), _count(items, "start")
    step = -1 if "reversed" in items.attrib else 1
    if style == "1" and step == 1 and items.find("li[@value]") is None:
        return
    if step < 0 and "start" not in items.attrib:
        number = len(items.findall("li"))
    items.tag = "ul"
    for item in items.iterchildren("li"):
        number = _count(item, "value", number)
        opens_with_paragraph = len(item) and item[0].tag == "p" and not (item.text or "").strip()
        first = item[0] if opens_with_paragraph else item
        first.text = f"{numeral(number, style)}. {first.text or ''}"
        number += step


def _untangle(table: Any) -> None:
    """A Markdown table has one line for each cell, so it can hold no page and no other table."""
    rows = table.xpath("tr | */tr")
    cells = [row.xpath("td | th") for row in rows]
    has_header = any(cell.tag == "th" for row in cells for cell in row)
    holds_page = next(table.iterdescendants("table", "h1", "h2", "h3"), None) is not None
    is_layout = table.get("role") == "presentation" or (holds_page and not has_header)
    if is_layout or next(table.iterancestors("table"), None) is not None:
        for row in [] if is_layout else cells:
            for cell in row:
                _wrap(cell, "{};" if cell is row[-1] else "{} /")
        groups = table.xpath("thead | tbody | tfoot | caption")
        for element in (table, *groups, *rows, *chain.from_iterable(cells)):
            element.tag = "div"


def _repeat_down(table: Any) -> None:
    """A cell that spans rows is written in each, so that a row makes sense alone."""
    above: dict[int, tuple[Any, int]] = {}
    for row in table.xpath("tr | */tr"):
        cells, column = list(row.iterchildren("td", "th"))[::-1], 0
        while cells or any(at >= column for at in above):
            if column in above:
                original, left = above.pop(column)
                cell = deepcopy(original)
            else:
                original = cell = cells.pop() if cells else row.makeelement("td")
                left = min(_count(cell, "rowspan"), _REPEATED_ROWS)
                cell.attrib.pop("rowspan", None)
                if left > 1 and len(cell.text_content()) > REPEATED_CHARS:
                    original = row.makeelement("td", colspan=cell.get("colspan", "1"))
            if left > 1:
                above[column] = original, left - 1
            row.append(cell)
            column += min(max(_count(cell, "colspan"), 1), _REPEATED_ROWS)


def _count(element: Any, attribute: str, default: int = 1) -> int:
    given = element.get(attribute, "").strip()
    return int(given) if re.fullmatch(r"[0-9]{1,9}", given) else default


def _tex(element: Any) -> str:
    parts = [_tex(child) for child in element if not child.tag.startswith("annotation")]
    if element.tag in _FORMULAS:
        return _FORMULAS[element.tag].format(*parts, "", "", "")
    text = " ".join(filter(None, [(element.text or "").strip(), *parts]))
    return {"msqrt": rf"\sqrt{{{text}}}", "mfenced": f"({text})", "mtr": rf"{text} \\"}.get(
        element.tag, text
    )


def _wrap(element: Any, template: str) -> None:
    before, _, after = template.partition("{}")
    element.text = before + (element.text or "")
    etree.SubElement(element, "span").text = after


def _replace(element: Any, text: str) -> None:
    element.clear(keep_tail=True)
    element.tag, element.text = "span", text
