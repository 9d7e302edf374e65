// A call that waits, or a write that is held, with the buttons that decide it.

import { h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { badge, button, toast } from "./controls.js";
import { diff } from "./diff.js";

/** The reason for changing a skill ends with the diff. */
function drawReason({ tool, reason }) {
  const [words] = tool === "save_skill" ? reason.split("\n@@", 1) : [reason];
  return [words && h("p.muted.verbatim", words), diff(reason.slice(words.length))];
}

export function approvalCard(place, approval, onDecided) {
  const reason = h("input", { placeholder: "Why not? (optional)", "aria-label": "Why not?" });
  const decide = (verb, done, body) => async () => {
    await place.api.post(`/approvals/${approval.id}/${verb}`, body?.());
    toast(`${done} ${approval.tool}.`);
    await Promise.all([onDecided(), place.recount()]);
  };
  const argument = ([name, value]) => [
    h("dt", name),
    h("dd.verbatim", typeof value === "string" ? value : JSON.stringify(value, null, 2)),
  ];
  return h(
    "article.card.stack.approval",
    h(
      ".row",
      badge(approval.kind === "call" ? "Waiting call" : "Held write", "warn"),
      h("h2.mono", approval.tool),
      h("time.push", moment(approval.created_at)),
    ),
    h(".caption", `Lapses ${moment(approval.lapses_at)}`),
    drawReason(approval),
    h("dl", Object.entries(approval.arguments).map(argument)),
    h(
      ".row",
      button("Approve", decide("approve", "Approved"), "primary"),
      button(
        "Deny",
        decide("deny", "Denied", () => ({ reason: reason.value })),
      ),
      approval.kind === "call" && reason,
    ),
  );
}
