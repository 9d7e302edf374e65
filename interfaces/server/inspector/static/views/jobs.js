// An agent's jobs, and what came of their runs.

import { h } from "../lib/dom.js";
import { browserZone, count, number, words, zoned } from "../lib/format.js";
import { markdown } from "../lib/markdown.js";
import { badge, button, empty, field, form, page, toast, zoneField } from "../parts/controls.js";
import { confirm } from "../parts/dialog.js";
import { pagedList } from "../parts/paged-list.js";

const TONES = { active: "good", posted: "good", paused: "warn", failed: "bad" };
const NO_WORKER = "No worker is alive, so this will not run until one is.";
const [JOBS, RUNS] = [20, 10];
const SCHEDULES = { every: "Every", cron: "Cron", at: "Once, at" };
const EXAMPLES = { every: "2h, or weekday at 8", cron: "0 9 * * 1", at: "tomorrow 09:00" };
const TRIGGERS = { change: "Waits for a change", webhook: "Waits for a webhook" };

export async function jobs(place) {
  /** For each job whose runs are unfolded, how many of the latest are skipped. */
  const unfolded = new Map();

  async function withRuns(job) {
    const offset = unfolded.get(job.id);
    if (offset === undefined) return job;
    const runs = await place.api.get(`/jobs/${job.id}/runs`, { offset, limit: RUNS + 1 });
    return { ...job, history: { offset, runs: runs.reverse() } };
  }

  const list = await pagedList(place, {
    load: async ({ offset, limit }) =>
      Promise.all((await place.api.get("/jobs/latest", { offset, limit })).map(withRuns)),
    key: (job) => job.id,
    draw: (job) => jobCard(place, job, unfolded, () => list.refresh()),
    none: empty("jobs", "No jobs", "A job sends the agent a prompt on a schedule."),
    size: JOBS,
  });
  const about = "What the agent does while nobody is talking to it.";
  return page("Jobs", about, newJob(place, list.restart), list.element);
}

function jobCard(place, job, unfolded, refresh) {
  const { id, name, status } = job;
  const { api } = place;
  const [path, seen] = [`/jobs/${id}`, { if_version: job.version }];
  const post = (verb) => api.post(`${path}/${verb}`, undefined, seen).finally(refresh);
  const ask = (question, ...children) =>
    confirm(place, { ...question, onStale: toast }, ...children).then(refresh);

  function turnTo(offset) {
    offset === undefined ? unfolded.delete(id) : unfolded.set(id, offset);
    return refresh();
  }
  function ontoggle({ target: { open, isConnected } }) {
    if (isConnected && open !== unfolded.has(id)) turnTo(open ? 0 : undefined).catch(() => {});
  }
  function run() {
    unfolded.set(id, 0);
    history.open = true;
    return post("runs");
  }
  const remove = () =>
    ask(
      {
        title: `Remove ${name}?`,
        action: "Remove",
        danger: true,
        work: () => api.delete(path, seen),
      },
      h("p", "A run that has begun is cancelled. What it has posted stays in memory."),
    );
  const move = () =>
    ask(
      {
        title: `Time zone of ${name}`,
        action: "Save",
        work: (zone) => api.patch(path, zone, seen),
      },
      h("p", "Its times of day are read again in this zone."),
      zoneField(job.timezone),
    );

  const history = h(
    "details.branch",
    { open: unfolded.has(id), ontoggle },
    h("summary", "Runs"),
    job.history && drawRuns(job, turnTo),
  );
  const isTimed = !job.trigger && (job.next_run || status === "paused");
  return h(
    "article.card.stack.job",
    { "aria-label": name },
    describe(job),
    h(
      ".row",
      button(status === "done" ? "Run again" : "Run now", run),
      status === "active" && (job.next_run || job.trigger) && button("Pause", () => post("pause")),
      status === "paused" && button("Resume", () => post("resume")),
      isTimed && button("Change zone", move, "quiet"),
      button("Remove", remove, "quiet"),
      (job.runs > 0 || job.history?.runs.length > 0) &&
        h(
          "a.push",
          { href: place.link("chat", { conversation: job.conversation }) },
          "Its conversation",
        ),
    ),
    history,
  );
}

/** In the job's zone, and in the reader's too if the clocks there show another time. */
function nextRun({ next_run: next, timezone }) {
  const clock = (zone) => zoned(next, zone).split(" (")[0];
  const differs = clock(timezone) !== clock(browserZone());
  return [
    h("dt", "Next"),
    h(
      "dd",
      h("div", zoned(next, timezone)),
      differs && h("div.muted", `For you: ${zoned(next, browserZone())}`),
    ),
  ];
}

function describe(job) {
  const { status, trigger, schedule, timezone } = job;
  const line = (term, ...text) => [h("dt", term), h("dd", text)];
  const namesZone = trigger || schedule.includes(timezone);
  return [
    h(
      ".row",
      h("h2", job.name),
      badge(status, TONES[status]),
      job.set_by === "agent" && badge("set by the agent"),
      job.heartbeat && badge("only if something has changed"),
      job.until_done && badge("until its goal is reached"),
      job.max_runs && badge(`${number(job.runs)} of ${count(job.max_runs, "run")}`),
    ),
    h("p.verbatim", { dir: "auto" }, job.prompt),
    h(
      "dl.timing",
      line(trigger ? "Trigger" : "Schedule", schedule, !namesZone && ` (${timezone})`),
      job.hook_path && line("Path", h("code", job.hook_path)),
      job.next_run && nextRun(job),
      trigger && status === "active" && line("Next", TRIGGERS[trigger]),
    ),
    job.reason && h(status === "done" ? ".caption" : "p.over", job.reason),
    status === "active" && !job.worker_alive && h("p.over", NO_WORKER),
  ];
}

const drawRuns = ({ timezone, history: { offset, runs } }, turnTo) =>
  h(
    ".unfolded",
    !runs.length && h("p.caption", "It has not run yet."),
    runs.slice(0, RUNS).map((run) => drawRun(run, timezone)),
    h(
      ".row",
      offset > 0 && button("Newer runs", () => turnTo(offset - RUNS), "more"),
      runs.length > RUNS && button("Older runs", () => turnTo(offset + RUNS), "more"),
    ),
  );

const drawRun = (run, zone) =>
  h(
    ".leaf",
    h(
      ".caption",
      badge(words(run.outcome), TONES[run.outcome] ?? (run.error ? "warn" : "neutral")),
      run.webhook_pending && badge("not yet sent to the webhook", "warn"),
      h("time", zoned(run.started_at, zone)),
    ),
    run.text && markdown(run.text),
    run.error && !run.text.includes(run.error) && h("p.over", run.error),
  );

function newJob({ api, drafts }, onAdded) {
  const when = field("When", "when", { required: true });
  const kinds = Object.entries(SCHEDULES).map(([value, label]) => h("option", { value }, label));
  const suggest = () => (when.control.placeholder = EXAMPLES[picker.value]);
  const picker = h("select", { name: "kind", onchange: suggest }, kinds);
  const typed = () => JSON.stringify([...new FormData(fields)]);
  async function add({ prompt, name, kind, when, timezone }) {
    const sent = typed();
    const job = await api.post("/jobs", { prompt, name: name || null, [kind]: when, timezone });
    if (typed() === sent) fields.reset();
    suggest();
    toast(`Added ${job.name}.`);
    await onAdded();
  }
  const fields = form(
    "card.stack",
    add,
    h("h2", "Add a job"),
    field("Prompt", "prompt", { required: true, rows: 2, "data-first": true }, "textarea"),
    h(
      ".row.fields",
      field("Name (optional)", "name"),
      h("label", "Schedule", picker),
      when,
      zoneField(),
      h("button.primary", "Add"),
    ),
  );
  drafts.keep("new job", fields);
  suggest();
  return fields;
}
