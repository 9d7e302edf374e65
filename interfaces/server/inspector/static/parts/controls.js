// The small pieces that views are made of.

import { fill, h } from "../lib/dom.js";
import { browserZone } from "../lib/format.js";
import { icon } from "../lib/icons.js";

const TOAST_MILLISECONDS = 6000;
let toastTimer;
let suggestionLists = 0;

export function toast(text) {
  const element = fill(document.getElementById("toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), TOAST_MILLISECONDS);
}

/** Keeps `control` from being used twice at once. Unlike `disabled`, this leaves it the focus. */
async function exclusively(control, work, onError) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    if (error.name !== "AbortError") onError(error.message);
  } finally {
    control.ariaBusy = null;
  }
}

/** `name` is for a screen reader, where the label alone does not say what is acted on. */
export function button(label, work, kind = "plain", name = null) {
  const onclick = () => exclusively(element, work, toast);
  const element = h(`button.${kind}`, { type: "button", "aria-label": name, onclick }, label);
  return element;
}

/** `work` gets the fields by name. What it throws is shown in the form, which keeps its input. */
export function form(kind, work, ...children) {
  const problem = h("p.note.bad", { role: "alert" });
  const onsubmit = (event) => {
    event.preventDefault();
    fill(problem);
    const submit = () => work(Object.fromEntries(new FormData(element)));
    exclusively(element, submit, (message) => fill(problem, message));
  };
  const element = h(`form.${kind}`, { onsubmit }, children, problem);
  return element;
}

export const field = (label, name, properties = {}, tag = "input") =>
  h("label", label, h(tag, { name, autocomplete: "off", ...properties }));

/** A field that suggests `options`, and takes any other text too. */
export function suggesting(label, name, options, properties = {}) {
  const id = `suggestions-${++suggestionLists}`;
  const element = field(label, name, { list: id, spellcheck: "false", ...properties });
  const option = (value) => h("option", { value });
  element.append(h("datalist", { id }, options.map(option)));
  return element;
}

export const zoneField = (value = browserZone(), name = "timezone") =>
  suggesting("Time zone", name, ["UTC", ...Intl.supportedValuesOf("timeZone")], {
    value,
    required: true,
  });

/** Radio buttons drawn as one bar. `options` is a list of values, each with its label. */
export function choice(name, options, chosen, onchange) {
  const option = ([value, label]) => {
    const input = { type: "radio", name, value, checked: value === chosen };
    return h("label", h("input", { ...input, onchange: () => onchange(value) }), label);
  };
  return h(".choice", { role: "radiogroup", "aria-label": name }, options.map(option));
}

/** Radio buttons drawn as cards. `options` is a list of values, each with its label and a line. */
export function cards(legend, name, options, chosen, onchange) {
  const option = ([value, label, about]) => {
    const input = { type: "radio", name, value, checked: value === chosen };
    const radio = h("input", { ...input, onchange: () => onchange?.(value) });
    return h("label", radio, h("strong", label), h("span.muted", about));
  };
  return h("fieldset", h("legend", legend), h(".cards", options.map(option)));
}

export const page = (title, about, ...children) =>
  h(".page.stack", h("header", h("h1", title), h("p.muted", about)), children);

/** A titled part of a page, with its explanation beside it where there is room. */
export const section = (title, about, ...children) =>
  h(
    "section.topic",
    { "aria-label": title },
    h("header", h("h2", title), h("p.muted", about)),
    h(".card.stack", children),
  );

export const empty = (picture, title, advice, ...children) =>
  h(".empty", icon(picture), h("h2", title), h("p.muted", advice), children);

export const badge = (text, tone = "neutral") => h(`span.badge.${tone}`, text);

export function bullets(lines) {
  const items = lines.filter(Boolean).map((line) => h("li", line));
  return h("ul", items);
}

export const failure = (error) => h("p.note.bad", { role: "alert" }, error.message);

export const table = (headings, rows) =>
  h(
    ".scrolls",
    { tabindex: 0 },
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          headings.map((heading) => h("th", heading)),
        ),
      ),
      h(
        "tbody",
        rows.map((row) =>
          h(
            "tr",
            row.map((cell) => h("td", cell)),
          ),
        ),
      ),
    ),
  );

/** A function that fills `element` with what `load` makes. An answer that is overtaken is dropped. */
export function loader(element, load) {
  let latest;
  return async (...values) => {
    const mine = (latest = load(...values).catch(failure));
    const content = await mine;
    if (mine === latest) fill(element, content);
  };
}

/** A disclosure whose content is fetched each time that it opens. */
export function unfolding(kind, heading, load) {
  const content = h(".unfolded");
  const show = loader(content, load);
  const ontoggle = ({ target }) => target.open && show();
  return h(`details.${kind}`, { ontoggle }, h("summary", heading), content);
}

/** Draws a long list a part at a time. */
export function inParts(items, draw, size = 50) {
  const rest = items.slice(size);
  const showRest = () => more.replaceWith(...inParts(rest, draw, size));
  const more = button(`Show more (${rest.length} left)`, showRest, "more");
  return [...items.slice(0, size).map(draw), ...(rest.length ? [more] : [])];
}
