// Chat beside the map of the window. The store is the truth: events only say when to read it again.

import { fill, h, keyedList } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { markdown } from "../lib/markdown.js";
import { coalesced, poll } from "../lib/timing.js";
import { approvalCard } from "../parts/approval.js";
import { composer } from "../parts/composer.js";
import { badge, button, empty, toast } from "../parts/controls.js";
import { conversationPicker } from "../parts/conversations.js";
import { transcript, userBubble } from "../parts/transcript.js";
import { windowMap } from "../parts/window-map.js";

const RECENT_TURNS = 20;
const isMoving = (turn) => ["queued", "running"].includes(turn.status) && !turn.error;
const isStuck = (turn) => turn.status === "parked" || (turn.status === "queued" && turn.error);

export async function chat(place) {
  const { api, conversation } = place;
  const map = windowMap(place);
  const stored = transcript(place);
  const greeting = empty("chat", "Say hello", "Tell it about yourself, and watch the window fill.");
  const [live, queued, stuck, asks] = [h(".live"), h(".stack"), h(".stack"), h(".stack")];
  const [notice, remark] = [h("p.note", { role: "status" }), h("p.note", { role: "status" })];
  const stop = button("Stop", () => api.post(`/turns/${following}/cancel`));
  let following = null;

  const sync = coalesced(async () => {
    const turns = await api.get("/turns", { conversation, limit: RECENT_TURNS });
    const [messages, context, approvals] = await Promise.all([
      stored.fetchPage(),
      api.get("/context", { conversation }),
      api.get("/approvals"),
    ]);
    stored.update(messages, context);
    map.update(context);
    greeting.hidden = messages.length + turns.length > 0;
    const said = messages.findLast(({ role }) => role === "user")?.text;
    showQueued(turns.filter((turn) => turn.status === "queued" && turn.text !== said));
    showStuck(turns.filter(isStuck));
    showAsks(approvals.filter((each) => (each.conversation ?? each.written_in) === conversation));
    remark.hidden = turns.some(isStuck);
    const next = turns.find(({ status }) => !["done", "parked"].includes(status));
    if (!following && next && isMoving(next)) follow(next.id);
    stop.hidden = !following;
  });

  const showQueued = keyedList(queued, {
    key: (turn) => turn.id,
    draw: (turn) => h(".message.user", userBubble(turn.text), h(".caption", "queued")),
  });
  const showStuck = keyedList(stuck, {
    key: (turn) => turn.id + turn.status + turn.error,
    draw: (turn) => stuckTurn(api, turn, sync),
  });
  const showAsks = keyedList(asks, {
    key: (approval) => approval.id,
    draw: (approval) => approvalCard(place, approval, () => (fill(notice), sync())),
  });

  async function follow(id) {
    following = id;
    const draft = draftIn(live);
    try {
      for await (const event of api.events(`/turns/${id}/events`)) {
        if (event.type === "text_delta") {
          draft.add(event.text, stored.last());
          continue;
        }
        if (event.type === "notice") fill(notice, event.text);
        else fill(remark, remarkOn(event));
        await sync();
        draft.clear();
      }
    } catch {
      // The turn goes on without us, and the next poll picks it up again.
    }
    fill(live);
    following = null;
    stop.hidden = true;
  }

  async function send({ text, key }) {
    const turn = await api.post("/turns", { text, key, conversation });
    fill(notice);
    scroller.scrollTop = 0;
    if (!following) follow(turn.id);
    sync().catch(() => {});
  }

  async function fold() {
    const folded = await api.post("/working/compact", undefined, { conversation });
    if (!folded) toast("There is nothing to fold yet.");
    await sync();
  }

  const thread = h(".thread", greeting, stored.elements, live, queued, stuck, asks, notice, remark);
  const scroller = h(".scroller", thread);
  const [picker] = await Promise.all([conversationPicker(place), sync()]);
  poll(place.signal, sync);
  const title = [h("h1", place.agent.name), badge(place.settings.model), picker];
  const header = h("header.row", title, button("Fold into summary", fold, "quiet.push"));
  return h(".chat", header, scroller, composer(place, send, stop), map.element);
}

/** The reply that is being written, until the store has it. */
function draftIn(element) {
  let text, prose;
  const clear = () => {
    [text, prose] = ["", undefined];
    fill(element, h(".working", { role: "img", "aria-label": "Working" }, h("i"), h("i"), h("i")));
  };
  const add = (more, lastStored) => {
    text += more;
    if (lastStored?.role === "assistant" && lastStored.text.startsWith(text)) return;
    fill(element, (prose = markdown(text, prose)));
  };
  clear();
  return { add, clear };
}

function remarkOn(event) {
  if (event.type === "error") return event.detail;
  if (event.type === "retrying") return `${event.reason} Trying again.`;
  const reason = event.reply?.stop_reason;
  if (reason && !["end_turn", "approval"].includes(reason)) return `Stopped: ${words(reason)}.`;
}

function stuckTurn(api, turn, onChanged) {
  const act = (label, verb) =>
    button(label, () => api.post(`/turns/${turn.id}/${verb}`).then(onChanged));
  const parked = turn.status === "parked";
  return h(
    ".note.bad.stack",
    { role: "alert" },
    h("p", turn.error, " Your message is kept", parked ? "." : ", and will be tried again."),
    h(
      ".row",
      parked ? [act("Try again", "retry"), act("Give up", "drop")] : act("Give up", "cancel"),
    ),
  );
}
