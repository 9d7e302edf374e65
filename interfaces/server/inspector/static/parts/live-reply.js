// The turn that is under way: its reply as it is written, and what it is waiting for.

import { fill, h } from "../lib/dom.js";
import { markdown } from "../lib/markdown.js";

const QUIET_SECONDS = 4;

const WAITS = {
  model: (names) => `Waiting for ${names[0] ?? "the model"}`,
  tool: (names) => `Waiting for the tool${names.length > 1 ? "s" : ""} ${names.join(", ")}`,
  worker: () => "Waiting for a worker to take it up",
};

export const isMoving = (wait) => Boolean(wait && WAITS[wait.on]);

/** Here the approval's card says it, and goes once it is decided. */
const isForTerminal = (notice) => notice.includes("pagefault approvals approve");

function duration(seconds) {
  const [minutes, hours] = [seconds / 60, seconds / 3600].map(Math.floor);
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}

/** The store is the truth: but for text, an event only calls `refresh` to read it again. */
export function liveReply(place, refresh) {
  const [draft, remark, delay] = [h(".draft"), h("p.note"), h("span", { role: "timer" })];
  const dots = h(".working", { role: "img", "aria-label": "Working" }, h("i"), h("i"), h("i"));
  const waiting = h(".caption.waiting", dots, delay);
  const notice = h("p.note", { role: "status" });
  let [text, prose] = ["", undefined];
  let [following, wait, lastStored] = [];
  // On this page's own clock, which may differ from the server's.
  let [waitBegan, lastHeard] = [0, -Infinity];

  function draw() {
    const isStored = lastStored?.role === "assistant" && lastStored.text.startsWith(text);
    const isShown = Boolean(text) && !isStored;
    if (isShown !== draft.hasChildNodes()) fill(draft, isShown && prose);
    const seconds = Math.floor((performance.now() - Math.max(waitBegan, lastHeard)) / 1000);
    const isLate = seconds >= QUIET_SECONDS;
    waiting.hidden = !isMoving(wait) || (isShown && !isLate);
    fill(
      delay,
      isMoving(wait) && isLate && `${WAITS[wait.on](wait.names)}, for ${duration(seconds)}`,
    );
  }

  function write(more) {
    [text, lastHeard] = [text + more, performance.now()];
    prose = markdown(text, prose);
    fill(remark);
    draw();
  }

  function clear() {
    [text, prose, lastHeard] = ["", undefined, -Infinity];
    draw();
  }

  async function follow(id) {
    following = id;
    fill(notice);
    try {
      for await (const event of place.api.events(`/turns/${id}/events`)) {
        if (event.type === "text_delta") {
          write(event.text);
          continue;
        }
        if (event.type === "notice" && !isForTerminal(event.text)) fill(notice, event.text);
        fill(remark, event.type === "retrying" && `${event.reason} Trying again.`);
        await refresh();
        clear();
      }
    } catch {
      // The turn goes on without us, and the next poll picks it up again.
    }
    following = null;
    fill(remark);
    clear();
    if (isMoving(wait) && wait.turn_id !== id && !place.signal.aborted) follow(wait.turn_id);
  }

  function update(page, thread) {
    [wait, lastStored] = [thread.hasLater ? null : page.wait, thread.messages.at(-1)];
    if (wait) waitBegan = performance.now() - (new Date(page.now) - new Date(wait.since));
    if (!following && isMoving(wait)) follow(wait.turn_id);
    // One that is kept with its turn is shown there.
    if (page.turns.some(({ notices }) => notices.includes(notice.textContent))) fill(notice);
    draw();
  }

  const ticking = setInterval(draw, 1000);
  place.signal.addEventListener("abort", () => clearInterval(ticking));
  return { elements: [draft, remark, waiting, notice], update };
}
