// An agent's skills, channels and grants, with the requests among them that wait for a decision.

import { h, keyedList, region } from "../lib/dom.js";
import { count, words } from "../lib/format.js";
import { follow } from "../lib/live.js";
import { approvalCard } from "./approval.js";
import { badge, button, cards, section, toast, unfolding } from "./controls.js";
import { confirm } from "./dialog.js";
import { pagedList } from "./paged-list.js";

const PAGE = 10;

const hint = (text, command) => h("p.muted", text, " ", h("code", command), ".");

/** A limited token is shown only the skills. */
export async function reachSections(place) {
  const [unused, channels, grants] = [h(".stack"), h(".stack"), h(".stack")];
  const showUnused = region(unused, (all) => all.map(drawUnused));
  const showChannels = region(channels, drawChannels);
  const showGrants = region(grants, drawGrants);
  const show = (reach) => {
    showUnused(reach.unused_skills);
    showChannels(reach.channels);
    showGrants(reach.grants);
  };
  const isFull = place.may.everything;
  const [proposed, skills, contacts] = await Promise.all([
    proposedSkills(place),
    skillList(place),
    isFull && contactList(place),
    isFull && follow(place, () => place.own.get("/reach"), show),
  ]);
  return [
    section(
      "Skills",
      "Its instructions for kinds of task. One that it writes is used only once you approve it.",
      proposed,
      skills,
      unused,
    ),
    isFull && [
      section(
        "Channels",
        "Where people reach it. A stranger gets a code, and waits until you let them in.",
        channels,
        contacts,
      ),
      section(
        "Grants",
        "What it may reach outside its memory. Only the command line can change these.",
        grants,
      ),
    ],
  ];
}

async function proposedSkills(place) {
  const list = h(".stack");
  const draw = (approval) => approvalCard(place, approval, () => refresh());
  const show = keyedList(list, { key: ({ id }) => id, version: JSON.stringify, draw });
  const load = () => place.api.get("/approvals", { tool: "save_skill", limit: PAGE });
  const refresh = await follow(place, load, show);
  return list;
}

async function skillList(place) {
  function draw({ name, description, version, author }) {
    const origin = author === "assistant" ? "written by the agent" : "added";
    const heading = [
      h("strong.mono", name),
      " ",
      badge(version ? `v${version}, ${origin}` : "in a granted folder"),
      h("span.muted.about", description),
    ];
    const path = `/skills/${encodeURIComponent(name)}/instructions`;
    return unfolding("skill", heading, async () => h("pre.verbatim", await place.own.get(path)));
  }
  const load = ({ offset, limit }) => place.own.get("/skills", { offset, limit });
  const none = hint("It has no skills. Add some with", "pagefault skills add");
  const list = h(".lines");
  return (await pagedList(place, { load, key: ({ name }) => name, draw, none, list, size: PAGE }))
    .element;
}

const drawUnused = ({ name, reason }) => h("p.note.warn", `Not used: ${name}. ${reason}`);

function drawGrants(grants) {
  if (!grants.length) return hint("It reaches nothing. Change that with", "pagefault grant");
  const draw = ({ name, about, value }) => [
    h("dt", words(name)),
    h("dd", h("code", value), h("span.muted.about", about)),
  ];
  return h("dl.terms", grants.map(draw));
}

function drawChannels(channels) {
  if (!channels.length)
    return hint("It is on no channel. Add Telegram, Slack or mail with", "pagefault channels add");
  return channels.map(({ platform, account, is_served, stuck, error }) => [
    h(
      ".row",
      h("strong", account),
      h("span.muted", `on ${platform}`),
      is_served ? badge("answering", "good") : badge("not answering", "warn"),
      stuck && badge(`${count(stuck, "message")} waiting for over an hour`, "bad"),
    ),
    error && h("p.note.bad", error),
  ]);
}

async function contactList(place) {
  const load = ({ offset, limit }) => place.own.get("/contacts", { offset, limit });
  const key = ({ platform, contact }) => `${platform} ${contact.id}`;
  const draw = (line) => drawContact(place, line);
  return (await pagedList(place, { load, key, draw, list: h(".lines"), size: PAGE })).element;
}

function drawContact(place, { platform, contact }) {
  const { id, name, role, code, agent } = contact;
  const [path, who] = [`/channels/${platform}`, name || id];
  const refuse = async () => {
    await place.own.delete(`${path}/waiting`, { code });
    toast(`Refused ${who}.`);
  };
  const remove = () =>
    confirm(
      place,
      {
        title: `Remove ${who}?`,
        action: "Remove",
        danger: true,
        work: () => place.own.delete(`${path}/contacts`, { id }),
      },
      h("p.muted", "They become a stranger again. What they said stays in memory."),
    );
  const about = code ? ["code ", h("code", code)] : agent && `talks to ${agent}`;
  return h(
    ".row",
    { role: "group", "aria-label": who },
    h(
      "div",
      h("strong", who),
      " ",
      badge(role, code ? "warn" : "neutral"),
      h("span.muted.about", `${id} on ${platform}`, about && [", ", about]),
    ),
    h(
      ".row.push",
      code
        ? [
            button("Let in…", () => letIn(place, platform, contact), "primary"),
            button("Refuse", refuse),
          ]
        : button("Remove…", remove, "quiet"),
    ),
  );
}

/** It names the code on screen, which stands for this one request. */
function letIn(place, platform, { id, name, code }) {
  const work = ({ role }) =>
    place.own.post(`/channels/${platform}/pair`, { code, owner: role === "owner" });
  const roles = [
    [
      "person",
      "Another person",
      "Gets an agent of their own, and sees nothing of this one's memory.",
    ],
    ["owner", "The owner", `Talks to ${place.agent.name} itself, with all its memory and tools.`],
  ];
  return confirm(
    place,
    { title: `Let ${name || id} in?`, action: "Let in", work },
    h(
      "p",
      `This is ${id} on ${platform}. Anyone can choose a name, so check that the person you expect was given the code `,
      h("code", code),
      ".",
    ),
    cards("As", "role", roles, "person"),
  );
}
