// The views in the order of the menu. Each takes a place, and resolves to its element.

import { approvals } from "./approvals.js";
import { chat } from "./chat.js";
import { core } from "./core.js";
import { erase } from "./erase.js";
import { facts } from "./facts.js";
import { jobs } from "./jobs.js";
import { prompts } from "./prompts.js";
import { search } from "./search.js";
import { spending } from "./spending.js";
import { summaries } from "./summaries.js";

export const VIEWS = new Map([
  ["chat", { title: "Chat", draw: chat, heading: "Window" }],
  ["prompts", { title: "Prompts", draw: prompts }],
  ["summaries", { title: "Summaries", draw: summaries }],
  ["core", { title: "Core memory", draw: core, heading: "Memory" }],
  ["search", { title: "Search", draw: search }],
  ["facts", { title: "Facts", draw: facts }],
  ["jobs", { title: "Jobs", draw: jobs, heading: "Oversight" }],
  ["approvals", { title: "Approvals", draw: approvals }],
  ["spending", { title: "Spending", draw: spending }],
  ["erase", { title: "Erase", draw: erase }],
]);
