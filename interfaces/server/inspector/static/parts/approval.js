// A call that waits, or a write that is held, with the buttons that decide it.

import { h } from "../lib/dom.js";
import { moment, zoned } from "../lib/format.js";
import { badge, button, toast } from "./controls.js";
import { diff } from "./diff.js";
import { outsideSources } from "./refs.js";

/** The reason for changing a skill ends with the diff. */
function drawReason({ tool, reason }) {
  const [words] = tool === "save_skill" ? reason.split("\n@@", 1) : [reason];
  return [words && h("p.muted.verbatim", words), diff(reason.slice(words.length))];
}

/** The job or conversation that a request comes from, and what the agent was asked there. */
export function occasion({ link }, approval) {
  const { job, input_ref: at } = approval;
  const conversation = approval.conversation ?? approval.written_in;
  if (!conversation) return h(".caption", "Its conversation has been deleted.");
  const href = link("chat", { conversation, ...(at && { at }) });
  return h(
    ".occasion",
    h(
      ".caption",
      job ? "For the job" : "In the conversation",
      h("a", { href }, job ?? conversation),
    ),
    approval.occasion && h("p", { dir: "auto" }, approval.occasion),
  );
}

/** An id stands for one set of arguments, so a decision is always about what the card shows. */
export function approvalCard(place, approval, onDecided, context) {
  const draft = `denial ${approval.id}`;
  const reason = h("input", { placeholder: "Why not? (optional)", "aria-label": "Why not?" });
  place.drafts.keep(draft, reason);
  const decide = (verb, done, body) => async () => {
    try {
      await place.api.post(`/approvals/${approval.id}/${verb}`, body?.());
      toast(`${done} ${approval.tool}.`);
    } catch (error) {
      if (error.status !== 404) throw error;
      toast("That was decided elsewhere or has lapsed, so your answer did not count.");
    }
    place.drafts.set(draft);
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
    h(
      ".caption",
      `Lapses ${zoned(approval.lapses_at, place.agent.settings.timezone)}`,
      outsideSources(place, approval),
    ),
    context,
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
