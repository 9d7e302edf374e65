// What stands around every view: the agent, the menu and the state of the connection.

import { connection } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { themeButton } from "../lib/theme.js";
import { VIEWS } from "../views/index.js";
import { chooseAgent } from "./agent-picker.js";
import { signIn, signOut } from "./session.js";

const IDS = ["agent", "opener", "menu", "views", "tools", "connection"];
const [picker, opener, menu, nav, tools, banner] = IDS.map((id) => document.getElementById(id));

const agentName = h("span.clipped");
const waiting = [h("span.badge.warn.push"), h("span.badge.warn")];
const links = new Map(
  [...VIEWS].map(([name, { title }]) => [
    name,
    h("a", icon(name), title, name === "approvals" && waiting[0]),
  ]),
);
const create = h("a.create", { href: "#/new", hidden: true }, icon("plus"), "New agent");
let current;

export function startFrame(onSignedIn) {
  const entry = ([name, { heading }]) => [heading && h("span.eyebrow", heading), links.get(name)];
  fill(nav, [...VIEWS].map(entry));
  const leave = { onclick: signOut, title: "Sign out" };
  fill(
    tools,
    create,
    themeButton(),
    h("button.quiet", leave, icon("leave"), h("span", "Sign out")),
  );
  fill(picker, agentName, icon("switch")).onclick = () => chooseAgent(current);
  startOpener();

  const onclick = (event) => {
    event.preventDefault();
    signIn(onSignedIn);
  };
  const trouble = {
    down: [
      "The server does not answer. Is ",
      h("code", "pagefault serve"),
      " running? Still trying.",
    ],
    refused: [
      "The server no longer accepts your token. ",
      h("a", { href: "./", onclick }, "Sign in again"),
    ],
  };
  connection.addEventListener("change", () => {
    fill(banner, trouble[connection.state]).hidden = connection.state === "up";
  });
}

/** On a narrow screen, the menu folds away behind a button. */
function startOpener() {
  const isOpen = () => opener.ariaExpanded === "true";
  const close = () => {
    if (isOpen() && menu.contains(document.activeElement)) opener.focus();
    opener.ariaExpanded = "false";
  };
  const closeIfOutside = ({ target }) => {
    if (!menu.contains(target) && !opener.contains(target)) close();
  };
  fill(opener, icon("menu"), "Menu", waiting[1]).onclick = () => {
    opener.ariaExpanded = String(!isOpen());
  };
  menu.onclick = ({ target }) => target.closest("a") && close();
  addEventListener("keydown", ({ key }) => key === "Escape" && close());
  addEventListener("pointerdown", closeIfOutside);
  addEventListener("focusin", closeIfOutside);
}

/** While another agent loads, the menu must not lead back to the one that was left. */
export function leaveFrame(wanted) {
  if (!current || [current.agent.id, current.agent.name].includes(wanted)) return;
  nav.inert = true;
  fill(agentName, "Opening…");
}

export function showAgent(agent) {
  fill(agentName, agent.name);
  picker.title = agent.name;
  picker.ariaLabel = `Agent: ${agent.name}`;
  for (const badge of waiting) fill(badge, agent.waiting);
}

/** With no place, there is no agent to show views of. */
export function showFrame(may, place) {
  current = place;
  picker.hidden = nav.inert = false;
  create.hidden = !may.everything;
  nav.hidden = !place;
  if (!place) {
    showAgent({ name: "Choose an agent" });
    picker.ariaLabel = null;
    return;
  }
  for (const [name, link] of links) {
    link.href = place.link(name);
    link.ariaCurrent = name === place.view ? "page" : null;
    link.hidden = Boolean(VIEWS.get(name).needsFullToken && !may.everything);
  }
  links.get(place.view).scrollIntoView({ block: "nearest" });
}
