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

/**
 * Makes `parent` show one element for each item. Those of unchanged keys are left alone, and so
 * keep their focus, selection and open state.
 */
export function keyedList(parent, { key, draw, remove = (element) => element.remove() }) {
  let shown = new Map();
  return (items) => {
    const next = new Map(items.map((item) => [key(item), shown.get(key(item)) ?? draw(item)]));
    for (const [name, element] of shown) if (!next.has(name)) remove(element);
    let previous = null;
    for (const element of next.values()) {
      if (element.parentNode !== parent)
        previous ? previous.after(element) : parent.prepend(element);
      previous = element;
    }
    shown = next;
    return [...next.values()];
  };
}
