// Slash commands, as the terminal's chat has them. None goes to the model.

import { VIEWS } from "../views/index.js";
import { startConversation } from "./conversations.js";
import { openRef } from "./refs.js";

const COMMAND = /^(\/[a-z]+)(?:\s+(.*))?$/is;

/** Those whose work is done in a view. With nothing after them, the first of each opens it. */
const ELSEWHERE = {
  prompts: ["/context"],
  core: ["/memory", "/history", "/undo"],
  search: ["/search"],
  facts: ["/facts"],
  jobs: ["/jobs"],
  approvals: ["/approvals", "/approve", "/deny"],
  spending: ["/usage"],
  settings: ["/model"],
};
const HELP =
  "The commands here are /new [NAME], /compact, /retry and /open REF. " +
  "To send a message that begins like one, put a space before it.";

/** For a command, a function that runs it. One that cannot be run here throws the reason. */
export function commandIn(text, place, { fold, retry }) {
  const [, typed, argument] = text.trimEnd().match(COMMAND) ?? [];
  if (!typed) return null;
  const name = typed.toLowerCase();
  if (name === "/new") return () => startConversation(place, argument);
  if (name === "/compact") return fold;
  if (name === "/retry") return retry;
  if (name === "/open" && argument) return () => openRef(place, argument.split(/\s/)[0]);
  if (name === "/image") throw new Error("Nothing was sent. Attach, paste or drop the picture.");
  const [view, names] = Object.entries(ELSEWHERE).find(([, all]) => all.includes(name)) ?? [];
  if (!view) throw new Error(name === "/help" ? HELP : `Nothing was sent. ${HELP}`);
  if (name === names[0] && !argument) return () => (location.hash = place.link(view));
  throw new Error(
    `Nothing was sent. Here, the work of ${name} is done in ${VIEWS.get(view).title}.`,
  );
}
