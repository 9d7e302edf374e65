// Builds elements. A string that is given as a child always becomes text.

/** `h("a.ref", { href }, "m12")`. The properties may be left out, and so may any child. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(properties)) {
    if (value === false || value == null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

const STATEFUL = "a, button, input, select, textarea, summary, details, [tabindex]";

/** The controls in `root`, each by a name that its successor in a new drawing has too. */
function controlsIn(root) {
  const found = new Map();
  for (const element of [root, ...root.querySelectorAll(STATEFUL)]) {
    const { tagName, name, ariaLabel, textContent } = element;
    const text = element.matches("a, button") ? textContent : "";
    let key = `${tagName} ${element.dataset.key ?? (name || ariaLabel || text)}`;
    while (found.has(key)) key += "+";
    found.set(key, element);
  }
  return found;
}

function stateOf(element) {
  const { open, scrollTop, scrollLeft, value, checked, selectionStart, selectionEnd } = element;
  const state = { scrollTop, scrollLeft };
  if (element.matches("details")) return { open };
  if (element.matches("[type=checkbox], [type=radio]"))
    return checked === element.defaultChecked ? {} : { checked };
  if (element.matches("input:not([type=file]), textarea") && value !== element.defaultValue)
    state.value = value;
  return selectionStart == null ? state : { ...state, selectionStart, selectionEnd };
}

/** Lets `change` put a new drawing in the place of `old`, and hands on what the reader did there. */
function keeping(old, change) {
  const focused = document.activeElement;
  const hadFocus = old.contains(focused);
  const before = [...controlsIn(old)].map(([key, element]) => [key, element, stateOf(element)]);
  const fresh = change();
  const after = controlsIn(fresh);
  for (const [key, element, state] of before) {
    Object.assign(after.get(key) ?? {}, state);
    if (element === focused) after.get(key)?.focus({ preventScroll: true });
  }
  if (hadFocus && !fresh.contains(document.activeElement)) holdFocus(fresh);
  return fresh;
}

/** A function that gives the focus to the successor of the control in `root` that has it now. */
export function focusKeeper(root) {
  const [key] = [...controlsIn(root)].find(([, each]) => each === document.activeElement) ?? [];
  return () => {
    const successor = controlsIn(root).get(key);
    successor?.focus();
    return successor === document.activeElement;
  };
}

/** For when the focused control has gone: the next Tab goes on from here, not from the top. */
export function holdFocus(element) {
  if (!element.hasAttribute("tabindex")) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

/** As `fill`, but focus, typed text, scrolling and open disclosures carry over. */
export const refill = (element, ...children) => keeping(element, () => fill(element, children));

/** A function that shows `draw(data)` in `element`, and does nothing while the data is the same. */
export function region(element, draw) {
  let shown = null;
  return (data) => {
    if (shown !== (shown = JSON.stringify(data))) refill(element, draw(data));
  };
}

/**
 * Makes `parent` show one element for each item. An element is left alone until the `version` of
 * its item changes, and is then drawn again as by `refill`.
 */
export function keyedList(parent, { key, draw, version, remove = (element) => element.remove() }) {
  let shown = new Map();
  const entryOf = (item) => {
    const [old, now] = [shown.get(key(item)), version?.(item)];
    if (old && old.version === now) return old;
    const element = draw(item);
    if (old) keeping(old.element, () => (old.element.replaceWith(element), element));
    return { element, version: now };
  };
  return (items) => {
    const next = new Map(items.map((item) => [key(item), entryOf(item)]));
    const focused = parent.contains(document.activeElement) && document.activeElement;
    for (const [name, { element }] of shown) if (!next.has(name)) remove(element);
    const elements = [...next.values()].map(({ element }) => element);
    elements.forEach((element, index) => {
      const previous = elements[index - 1];
      if (element.parentNode === parent && (!previous || follows(element, previous))) return;
      previous ? previous.after(element) : parent.prepend(element);
    });
    if (focused && focused !== document.activeElement) {
      if (focused.isConnected) focused.focus({ preventScroll: true });
      else holdFocus(elements.length ? parent : (parent.parentElement ?? parent));
    }
    shown = next;
    return elements;
  };
}

const follows = (element, other) =>
  other.compareDocumentPosition(element) & Node.DOCUMENT_POSITION_FOLLOWING;
