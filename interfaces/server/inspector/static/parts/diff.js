// A unified diff, with its added and removed lines marked.

import { h } from "../lib/dom.js";

const CHANGES = { "+": "ins", "-": "del" };

export function diff(text) {
  const lines = text.split("\n");
  const hunks = lines.slice(lines.findIndex((line) => line.startsWith("@@")) + 1).filter(Boolean);
  const draw = (line) => h(CHANGES[line[0]] ?? "span", line.startsWith("@@") ? "⋯" : line.slice(1));
  return hunks.length > 0 && h(".diff.verbatim", hunks.map(draw));
}
