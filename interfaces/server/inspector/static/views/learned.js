// One feed of what the agent has learned, each change with its source and a way back.

import { h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { badge, button, choice, empty, page, toast } from "../parts/controls.js";
import { diff } from "../parts/diff.js";
import { filters } from "../parts/filters.js";
import { pagedList } from "../parts/paged-list.js";
import { outsideSources, refButton } from "../parts/refs.js";

const KINDS = {
  core: { label: "Core memory", plural: "Core", icon: "core", hue: "core" },
  fact: { label: "Fact", plural: "Facts", icon: "facts", hue: "messages" },
  lesson: { label: "Lesson", plural: "Lessons", icon: "learned", hue: "summary" },
  skill: { label: "Skill", plural: "Skills", icon: "prompts", hue: "pages" },
};
const AUTHORS = { user: "you", assistant: "the agent", runtime: "background work" };

export async function learned(place) {
  const { wanted, set } = filters(place, ["kind"], () => list.restart());
  const advice = "Edits of core memory, facts, lessons and skills appear here as they are made.";
  const list = await pagedList(place, {
    load: ({ last, limit }) =>
      place.api.get("/learned", { ...wanted, before: last?.cursor, limit }),
    key: (change) => change.id,
    draw: (change) => entry(place, change),
    none: empty("learned", "Nothing learned yet", advice),
    size: 20,
    list: h("ol.feed", { "aria-label": "Changes" }),
  });
  const kinds = [["", "All"], ...Object.entries(KINDS).map(([kind, { plural }]) => [kind, plural])];
  return page(
    "Learned lately",
    "Each change to what the agent knows, newest first, with a way back.",
    choice("Show", kinds, wanted.kind, (kind) => set({ kind })),
    list.element,
  );
}

function maker({ kind, author, sources }) {
  const followsFact = kind === "core" && author === "runtime" && sources[0]?.startsWith("a");
  return followsFact ? "to follow a fact" : `by ${AUTHORS[author] ?? author}`;
}

function entry(place, change) {
  const kind = KINDS[change.kind];
  const isNamed = change.kind === "core" || change.kind === "skill";

  // The server says why it cannot be done, and the feed is loaded again after any write.
  async function takeBack() {
    await place.api.post(`/learned/${change.id}/undo`, { if_version: change.version });
    toast("Undone.");
  }
  const undo = button(
    "Undo",
    takeBack,
    "push",
    `Undo ${kind.label.toLowerCase()}: ${change.title}`,
  );

  const lines = diff(change.diff);
  if (lines && lines.children.length > 8) {
    lines.classList.add("long");
    lines.tabIndex = 0;
  }
  return h(
    change.undone ? "li.undone" : "li",
    { "data-section": kind.hue },
    h("span.mark", icon(kind.icon)),
    h(
      ".card.stack",
      h(
        ".heading",
        h(
          ".caption",
          h("strong", kind.label),
          isNamed && h("span.mono", change.title),
          h("span", maker(change)),
          h("time", moment(change.created_at)),
        ),
        change.undone ? h("span.push", badge("Taken back")) : !change.obstacle && undo,
      ),
      lines || h("p", change.title),
      h(
        ".caption",
        change.ref && refButton(place, change.ref),
        change.sources.length > 0 && h("span", "from"),
        change.sources.map((ref) => refButton(place, ref)),
        outsideSources(place, change),
        !change.undone && change.obstacle && h("span", `This cannot be undone. ${change.obstacle}`),
      ),
    ),
  );
}
