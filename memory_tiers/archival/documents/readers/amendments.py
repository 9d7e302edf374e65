"""Restates as text, before anydoc converts a document, what it would drop in silence: raised and
lowered characters, symbols, list numbers, and where each slide begins."""

import re
from collections.abc import Iterable
from typing import Any
from zipfile import ZipFile

from lxml import etree

from pagefault.memory_tiers.archival.documents.chunking import Segment
from pagefault.memory_tiers.archival.documents.readers.notation import (
    LOWERED,
    RAISED,
    SHIFTED_CHARS,
    in_font,
    numeral,
    with_scripts,
)
from pagefault.memory_tiers.archival.documents.readers.packages import member, parsed, repacked

NEW_SLIDE = "\ufdd6"

_SLIDE_MARK = (
    '<sp xmlns="{}"><txBody><p xmlns="{}"><r><t>' + NEW_SLIDE + "</t></r></p></txBody></sp>"
)
_ODF = "urn:oasis:names:tc:opendocument:xmlns"
_PAGE_MARK = (
    f'<frame xmlns="{_ODF}:drawing:1.0" xmlns:p="{_ODF}:presentation:1.0" p:class="title">'
    f'<text-box><p xmlns="{_ODF}:text:1.0">{NEW_SLIDE}</p></text-box></frame>'
)
_WORD_TEXT = re.compile(r"word/(document\d*|footnotes|endnotes)\.xml")
_ASIDES = {"header": "Page header", "footer": "Page footer", "comments": "Comments"}
_ALIGNMENTS = {"superscript": RAISED, "subscript": LOWERED}


def of_package(archive: ZipFile) -> bytes:
    names = archive.namelist()
    styles = [name for name in ("word/styles.xml", "styles.xml") if name in names]
    shared = [parsed(member(archive, name)) for name in styles]

    def amend(name: str, data: bytes) -> bytes:
        if _WORD_TEXT.fullmatch(name):
            _amend_word(root := parsed(data), shared)
        elif re.fullmatch(r"ppt/(slides|notesSlides)/[^/]+\.xml", name):
            _amend_slide(root := parsed(data))
        elif name == "content.xml" and data.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<"):
            _amend_open_document(root := parsed(data), shared)
        else:
            return data
        return bytes(etree.tostring(root, encoding="utf-8"))

    return repacked(archive, amend)


def asides(archive: ZipFile) -> list[Segment]:
    """Page headers, page footers and Word's comments, each once."""
    found = []
    for name in sorted(archive.namelist()):
        if kind := re.fullmatch(r"word/(header|footer|comments)\d*\.xml", name):
            _amend_word(root := parsed(member(archive, name)), [])
            etree.strip_elements(root, "{*}Fallback")
            for paragraph in root.iter("{*}p"):
                pieces = (
                    each.text or " " for each in paragraph.iterfind(".//{*}r/*") if _shows(each)
                )
                if (text := with_scripts("".join(pieces)).strip()) and not text.isdigit():
                    found.append(Segment(text + "\n", _ASIDES[kind[1]]))
        elif name == "styles.xml":
            root = parsed(member(archive, name))
            etree.strip_elements(root, "{*}page-number", "{*}page-count", with_tail=False)
            for space in root.iter("{*}tab", "{*}s", "{*}line-break"):
                space.text = " "
            for part in root.iterfind(".//{*}master-page/*"):
                section = _ASIDES.get(etree.QName(part).localname.partition("-")[0])
                if section and _attribute(part, "display") != "false":
                    texts = (" ".join("".join(p.itertext()).split()) for p in part.iter("{*}p"))
                    found += [Segment(text + "\n", section) for text in texts if text]
    return list(dict.fromkeys(found))


def _shows(element: Any) -> bool:
    return etree.QName(element).localname in ("t", "tab", "br")


def _amend_word(root: Any, shared: list[Any]) -> None:
    by_style = {
        _attribute(style, "styleId"): _attribute(style.find("{*}rPr/{*}vertAlign"))
        for styles in shared
        for style in styles.iter("{*}style")
    }
    for fonts in root.iterfind(".//{*}r/{*}rPr/{*}rFonts"):
        for text in fonts.getparent().getparent().iterchildren("{*}t"):
            text.text = in_font(text.text or "", _attribute(fonts, "ascii"))
    for symbol in list(root.iter("{*}sym")):
        code = chr(int(_attribute(symbol, "char") or "20", 16) & 0xFF | 0xF000)
        text = in_font(code, _attribute(symbol, "font"))
        _to_text(symbol, "\ufffd" if text >= "\uf000" else text)
    for hyphen in list(root.iter("{*}noBreakHyphen")):
        _to_text(hyphen, "-")
    for ruby in list(root.iter("{*}ruby")):
        _to_text(ruby, "".join(text.text or "" for text in ruby.iterfind("{*}rubyBase//{*}t")))
    for field in list(root.iter("{*}ffData")):
        if text := _chosen(field):
            field.getparent().addprevious(shown := field.makeelement(field.tag))
            _to_text(shown, text)
    for setting in root.iterfind(".//{*}r/{*}rPr/{*}position"):
        texts = setting.getparent().getparent().findall("{*}t")
        is_short = sum(len(text.text or "") for text in texts) <= SHIFTED_CHARS
        if is_short and (shift := re.match(r"(-?)([4-9]|\d\d)", _attribute(setting))):
            _mark(texts, LOWERED if shift[1] else RAISED)
    for setting in root.iter("{*}vertAlign", "{*}rStyle"):
        alignment = _attribute(setting.getparent().find("{*}vertAlign"))
        template = _ALIGNMENTS.get(alignment or by_style.get(_attribute(setting), ""))
        if template:
            _mark(setting.getparent().getparent().iterchildren("{*}t"), template)


def _chosen(field: Any) -> str:
    """What a check box or a list in a form shows."""
    if (box := field.find("{*}checkBox")) is not None:
        states = box.findall("{*}checked") or box.findall("{*}default")
        return "☒" if states and _attribute(states[0]) not in ("0", "false") else "☐"
    entries = [_attribute(entry) for entry in field.iter("{*}listEntry")]
    at = int(_attribute(field.find(".//{*}result")) or 0)
    return "".join(entries[at : at + 1])


def _amend_slide(root: Any) -> None:
    for font in root.iter("{*}latin", "{*}sym"):
        # The font for symbols holds only for the private area.
        codes = "[\uf000-\uf0ff]+" if font.tag.endswith("sym") else ".+"
        for text in font.getparent().getparent().iterchildren("{*}t"):
            parts = re.split(f"({codes})", text.text or "")
            parts[1::2] = (in_font(part, font.get("typeface", "")) for part in parts[1::2])
            text.text = "".join(parts)
    for setting in root.iterfind(".//{*}rPr[@baseline]"):
        if (offset := setting.get("baseline")).strip("0%"):
            template = LOWERED if offset.startswith("-") else RAISED
            _mark(setting.getparent().iterchildren("{*}t"), template)
    if etree.QName(root).localname == "sld" and (shapes := root.find(".//{*}spTree")) is not None:
        root.attrib.pop("show", None)
        slides = etree.QName(root).namespace
        drawing = slides.replace("presentationml", "drawingml")
        shapes.insert(0, parsed(_SLIDE_MARK.format(slides, drawing).encode()))


def _amend_open_document(root: Any, shared: list[Any]) -> None:
    templates = {}
    for tree in (*shared, root):
        for setting in tree.iter("{*}text-properties"):
            offset = _attribute(setting, "text-position").partition(" ")[0]
            if offset.strip("0%"):
                template = LOWERED if offset.startswith(("sub", "-")) else RAISED
                templates[_attribute(setting.getparent(), "name")] = template
    for span in root.iter("{*}span"):
        if (style := _attribute(span, "style-name")) in templates:
            _mark([span], templates[style])
    _number_lists(root, shared)
    for note in root.iter("{*}annotation"):
        etree.strip_elements(note, "{*}creator", "{*}date", "{*}creator-initials")
        text = " ".join(" ".join(note.itertext()).split())
        note.clear(keep_tail=True)
        note.tag, note.text = f"{{{_ODF}:text:1.0}}span", f" [Comment: {text}] "
    for page in root.iterfind(".//{*}presentation/{*}page"):
        page.insert(0, parsed(_PAGE_MARK.encode()))


def _number_lists(root: Any, shared: list[Any]) -> None:
    """anydoc miscounts a list that goes on after other text, as numbered clauses do."""
    styles = {
        _attribute(style, "name"): {int(_attribute(level, "level") or 0): level for level in style}
        for tree in (*shared, root)
        for style in tree.iter("{*}list-style")
    }
    counters: dict[str, dict[int, int]] = {}
    lists = list(root.iter("{*}list"))
    for top in (each for each in lists if next(each.iterancestors("{*}list"), None) is None):
        name = _attribute(top, "style-name")
        goes_on = _attribute(top, "continue-numbering") == "true" or _attribute(
            top, "continue-list"
        )
        counts = counters[name] = counters.get(name, {}) if goes_on else {}
        for item in top.iter("{*}list-item"):
            if not len(item) or etree.QName(item[0]).localname not in ("p", "h"):
                continue
            above = list(item.iterancestors("{*}list"))
            own = next(filter(None, (styles.get(_attribute(a, "style-name")) for a in above)), {})
            label = _label(own, counts, len(above), _attribute(item, "start-value"))
            item[0].text = f"{label} {item[0].text or ''}"
    etree.strip_tags(root, "{*}list", "{*}list-item", "{*}list-header")


def _label(levels: dict[int, Any], counts: dict[int, int], depth: int, given: str) -> str:
    style = levels.get(depth)
    before = counts.get(depth, int(_attribute(style, "start-value") or 1) - 1)
    counts[depth] = int(given) if given else before + 1
    for deeper in [level for level in counts if level > depth]:
        del counts[deeper]
    if not _attribute(style, "num-format"):
        return "-"
    shown = range(max(depth - int(_attribute(style, "display-levels") or 1), 0) + 1, depth + 1)
    parts = (numeral(counts.get(at, 1), _attribute(levels.get(at), "num-format")) for at in shown)
    return _attribute(style, "num-prefix") + ".".join(parts) + _attribute(style, "num-suffix")


def _mark(elements: Iterable[Any], template: str) -> None:
    for element in elements:
        if element.text and not element.text.startswith(template[0]):
            element.text = template.format(element.text)


def _to_text(element: Any, text: str) -> None:
    element.clear()
    element.tag, element.text = etree.QName(etree.QName(element).namespace, "t"), text


def _attribute(element: Any, name: str = "val") -> str:
    """Strict and transitional documents differ only in their namespaces."""
    given = {} if element is None else element.attrib
    return next((value for key, value in given.items() if key.rpartition("}")[2] == name), "")
