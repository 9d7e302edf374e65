// The sections of a window, in the order of the prompt. Each has its colour in window.css.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";

const LABELS = {
  system: "Instructions",
  tools: "Tools",
  core: "Core memory",
  summary: "Summary",
  task_note: "Task note",
  pages: "Open pages",
  recalled: "Recalled",
  messages: "Messages",
  free: "Free",
  output: "Kept for the reply",
};

/** Together they fill the whole window. */
export function sectionsOf({ sections, window, used, output }) {
  const tokens = { ...sections, free: Math.max(window - used - output, 0), output };
  return Object.entries(LABELS).map(([name, label]) => ({ name, label, tokens: tokens[name] }));
}

export const swatch = (name) => h("i.swatch", { "data-section": name });

export function sectionBar(context) {
  const filled = sectionsOf(context).filter(({ tokens }) => tokens);
  const part = ({ name, tokens }) => h("i", { "data-section": name, "--share": tokens });
  const key = ({ name, label, tokens }) => h("span", swatch(name), label, h("b", number(tokens)));
  return [h(".bar", filled.map(part)), h(".legend", filled.map(key))];
}
