"""Checks that what a tab shows can be used by anyone, on any screen."""

import os
from itertools import product
from pathlib import Path

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
AXE = _CACHE / "pagefault-ci/axe/node_modules/axe-core/axe.min.js"

_SETTLE = """() => Promise.allSettled(document.getAnimations()
    .filter((each) => each.effect.getComputedTiming().endTime < Infinity)
    .map((each) => each.finished))"""
_AXE_FAULTS = """async () => (await axe.run({ resultTypes: ["violations"], preload: false }))
    .violations.filter(({ impact }) => ["serious", "critical"].includes(impact))
    .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`))
"""
_TOO_WIDE = """() => [...document.querySelectorAll("html, main, dialog[open]")]
    .filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.tagName)"""
# A control is what looks or is marked like one. A group has one stop, and arrow keys for the rest.
_LIST_CONTROLS = """() => {
    const root = document.querySelector("dialog:modal") ?? document.body;
    const kinds = "a[href], button, input, select, textarea, summary, [role=button], [role=link]";
    const points = (each) => getComputedStyle(each).cursor === "pointer";
    const looksLikeOne = (each) => points(each) && !points(each.parentElement)
        && !each.matches("label") && !each.querySelector(kinds);
    const groups = "[role=radiogroup], [role=listbox], [role=tablist], [role=toolbar]";
    const stopOf = (each) => each.closest(groups)
        ?? (each.type === "radio" ? root.querySelector(`[name="${each.name}"]`) : each);
    window.unreached = new Set([...root.querySelectorAll("*")]
        .filter((each) => each.matches(kinds) || looksLikeOne(each))
        .filter((each) => each.checkVisibility({ visibilityProperty: true }))
        .filter((each) => !each.closest(":disabled, [inert], [aria-hidden=true]")).map(stopOf));
    document.onkeyup = () => unreached.delete(stopOf(document.activeElement));
    return root.querySelectorAll(`${kinds}, [tabindex]`).length;
}"""
_UNREACHED = "() => [...unreached].filter((e) => e.isConnected).map((e) => e.outerHTML)"


def audit(tab):
    """axe-core finds nothing serious, light or dark, wide or narrow. Nothing scrolls sideways at
    360 pixels, and Tab reaches every control."""
    if not tab.evaluate("'axe' in window"):
        tab.evaluate(AXE.read_text(encoding="utf-8"))
    wide = tab.viewport_size
    for size, scheme in product(({"width": 360, "height": 700}, wide), ("dark", "light")):
        tab.set_viewport_size(size)
        tab.emulate_media(color_scheme=scheme)
        tab.evaluate(_SETTLE)
        if faults := tab.evaluate(_AXE_FAULTS):
            raise AssertionError(f"In {scheme} at {size}:\n" + "\n".join(faults))
        if too_wide := tab.evaluate(_TOO_WIDE):
            raise AssertionError(f"At {size}, these scroll sideways: {too_wide}")
    # A date field has several stops.
    for _ in range(4 * tab.evaluate(_LIST_CONTROLS) + 4):
        tab.keyboard.press("Tab")
        if not (unreached := tab.evaluate(_UNREACHED)):
            return
    raise AssertionError(f"Tab never reaches {unreached}")
