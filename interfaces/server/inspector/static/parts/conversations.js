// Starting a conversation, and the sheet in which one is chosen, renamed or deleted.

import { fill, h } from "../lib/dom.js";
import { count, moment } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { badge, bullets, button, field, toast } from "./controls.js";
import { confirm, dialog } from "./dialog.js";
import { pagedList } from "./paged-list.js";

const KINDS = { job: "job", agent: "another agent", task: "task" };
const COUNTED = ["message", "summary", "task", "turn"];
const PLURALS = { summary: "summaries", turn: "unanswered messages" };
const ITEMS_SHOWN = 8;

export const openConversation = (place, conversation, view = place.view) =>
  (location.hash = place.link(view, { conversation }));

/** Goes back to it, if there is one of that name. */
export async function startConversation(place, name) {
  // On a slow link, what is typed next must not go to the conversation that is being left.
  const [view, focused] = [document.querySelector("main"), document.activeElement];
  let started;
  view.inert = true;
  try {
    started = await place.api.post("/conversations", { name });
  } finally {
    const from = location.hash;
    if (started && !place.signal.aborted) openConversation(place, started.name, "chat");
    if (location.hash === from && !place.signal.aborted) {
      view.inert = false;
      focused.focus();
    }
  }
}

export function conversationPicker(place) {
  const name = h("span.clipped", place.conversation);
  const picker = button([name, icon("unfold")], () => chooseConversation(place), "conversations");
  picker.ariaLabel = `Conversation: ${place.conversation}`;
  picker.ariaHasPopup = "dialog";
  return picker;
}

export async function chooseConversation(place) {
  const closed = new AbortController();
  const inside = { ...place, signal: AbortSignal.any([place.signal, closed.signal]) };
  const search = h("input", { type: "search", "aria-label": "Find by name", autocomplete: "off" });
  search.placeholder = search.ariaLabel;
  const { element, restart } = await pagedList(inside, {
    load: ({ offset, limit }) =>
      place.api.get("/conversations/page", { offset, limit, search: search.value.trim() }),
    key: ({ id }) => id,
    draw: (conversation) => row(place, conversation, () => sheet.close()),
    none: h("p.muted", "No conversation has such a name."),
    list: h("ul.conversation-list"),
    size: 20,
  });
  search.oninput = () => restart().catch(() => {});
  const start = button([icon("plus"), "New"], () => startConversation(place));
  const sheet = dialog(place, "Conversations", h(".row.finder", search, start), element);
  sheet.addEventListener("close", () => closed.abort());
  element.querySelector("[aria-current]")?.focus();
}

function row(place, conversation, onChosen) {
  const { name, kind } = conversation;
  const href = place.link(place.view, { conversation: name });
  const action = (verb, work) =>
    button(verb, () => work(place, conversation), "quiet", `${verb} ${name}`);
  return h(
    "li",
    h(
      "a",
      { href, onclick: onChosen, "aria-current": name === place.conversation && "true" },
      h("span.title", h("b.clipped", name), KINDS[kind] && badge(KINDS[kind])),
      h(
        "span.muted.clipped",
        [moment(conversation.last_at), conversation.last_text].filter(Boolean).join(" · "),
      ),
    ),
    !conversation.keeps_name && action("Rename", rename),
    kind !== "task" && action("Delete", remove),
  );
}

function rename(place, { id, name }) {
  const work = (fields) => place.api.post(`/conversations/${id}/rename`, fields);
  return confirm(
    place,
    { title: `Rename “${name}”`, action: "Rename", work },
    field("Name", "name", { value: name, required: true, onfocus: (e) => e.target.select() }),
    h("p.muted", "A program that still sends to the old name will start a new conversation."),
  );
}

async function remove(place, { id, name }) {
  const path = `/conversations/${id}/delete`;
  const losses = h(".stack");
  let token;

  async function preview() {
    const report = await place.api.ask(path, { preview: true });
    fill(losses, describe(report, name));
    token = report.token;
  }

  async function work() {
    const { [id]: _, ...others } = place.drafts.get("messages") ?? {};
    await place.api.post(path, { confirm: token }).catch(async (error) => {
      if (error.status !== 409) throw error;
      await preview();
      throw new Error(
        "It has changed meanwhile, so nothing was deleted. This is what would go now.",
      );
    });
    // An erasure drops all drafts, but those for other conversations are no part of this one.
    await place.recount();
    place.drafts.set("messages", others);
    toast(`${name === "main" ? "Emptied" : "Deleted"} “${name}”.`);
    if (name === place.conversation) openConversation(place, "main");
  }

  await preview();
  await confirm(
    place,
    { title: `Delete “${name}”?`, action: "Delete", danger: true, work },
    losses,
  );
}

function describe({ counts, items, out_of_reach: elsewhere }, name) {
  const amounts = COUNTED.filter((kind) => counts[kind]).map((kind) =>
    count(counts[kind], kind === "turn" ? "unanswered message" : kind, PLURALS[kind]),
  );
  const item = ({ kind, ref, text }) => [h("b", `${kind} ${ref}`), ` ${text}`];
  const more = items.length > ITEMS_SHOWN && `and ${items.length - ITEMS_SHOWN} more`;
  return [
    h(
      "p",
      amounts.length
        ? `This erases ${new Intl.ListFormat("en").format(amounts)} for good, and stops any turn in it.`
        : "It has no messages.",
      name === "main" && " The main conversation itself stays, empty.",
    ),
    counts.job && h("p", `It also removes ${count(counts.job, "reminder")} set there.`),
    items.length > 0 &&
      h(
        ".note.warn",
        h("p", "What the agent took from it goes too:"),
        bullets([...items.slice(0, ITEMS_SHOWN).map(item), more]),
      ),
    h(
      "details.note",
      h("summary", "What stays"),
      bullets([
        "Documents that were dropped in it, and what was said again elsewhere",
        ...elsewhere,
      ]),
    ),
  ];
}
