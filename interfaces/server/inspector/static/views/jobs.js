// An agent's jobs, and what came of their runs.

import { h, keyedList } from "../lib/dom.js";
import { count, moment } from "../lib/format.js";
import { markdown } from "../lib/markdown.js";
import { coalesced, poll } from "../lib/timing.js";
import { badge, button, empty, field, form, page, toast } from "../parts/controls.js";

const TONES = { active: "good", posted: "good", paused: "warn", failed: "bad" };
const NO_WORKER = "No worker is alive, so this will not run until one is.";
const RUNS_SHOWN = 20;
const SCHEDULES = { every: "Every", cron: "Cron", at: "Once, at" };
const EXAMPLES = { every: "2h", cron: "0 9 * * 1", at: "2031-01-31 09:00" };

export async function jobs(place) {
  const list = h(".stack");
  const none = empty("jobs", "No jobs", "A job sends the agent a prompt on a schedule.");
  const cards = new Map();
  const show = keyedList(list, { key: (job) => job.id, draw: (job) => cards.get(job.id).element });
  const sync = coalesced(async () => {
    const all = await place.api.get("/jobs");
    for (const job of all) if (!cards.has(job.id)) cards.set(job.id, jobCard(place, job, sync));
    await Promise.all(all.map((job) => cards.get(job.id).update(job)));
    show(all);
    none.hidden = all.length > 0;
  });
  await sync();
  poll(place.signal, sync);
  return page(
    "Jobs",
    "What the agent does while nobody is talking to it.",
    none,
    list,
    newJob(place, sync),
  );
}

function jobCard({ api, link }, { id, name, conversation }, onChanged) {
  const path = `/jobs/${id}`;
  const [about, runs, tally] = [h(".stack"), h(".unfolded"), h("summary")];
  const history = h("details.branch", { ontoggle: onChanged }, tally, runs);
  const showAbout = keyedList(about, { key: JSON.stringify, draw: describe });
  const showRuns = keyedList(runs, { key: JSON.stringify, draw: drawRun });
  let active;

  const toggle = button("", () =>
    api.post(`${path}/${active ? "pause" : "resume"}`).then(onChanged),
  );
  const run = button("Run now", async () => {
    await api.post(`${path}/runs`);
    history.open = true;
    await onChanged();
  });
  const remove = button("Remove", async () => {
    if (confirm(`Remove the job ${name}?`)) await api.delete(path).then(onChanged);
  });

  async function update(job) {
    active = job.status === "active";
    toggle.textContent = active ? "Pause" : "Resume";
    tally.textContent = count(job.runs, "run");
    showAbout([job]);
    if (history.open) showRuns((await api.get(`${path}/runs`, { limit: RUNS_SHOWN })).reverse());
  }

  const talk = h("a.push", { href: link("chat", { conversation }) }, "Its conversation");
  const element = h("article.card.stack", about, h(".row", run, toggle, remove, talk), history);
  return { element, update };
}

const describe = (job) =>
  h(
    ".stack",
    h(
      ".row",
      h("h2", job.name),
      badge(job.status, TONES[job.status]),
      job.set_by === "agent" && badge("set by the agent"),
      job.next_run && h("time.push", `Next: ${moment(job.next_run)}`),
    ),
    h("p.verbatim", job.prompt),
    h(".caption", job.schedule),
    job.reason && h(job.status === "done" ? ".caption" : "p.over", job.reason),
    job.status === "active" && !job.worker_alive && h("p.over", NO_WORKER),
  );

const drawRun = (run) =>
  h(
    ".leaf",
    h(
      ".caption",
      badge(run.outcome, TONES[run.outcome] ?? (run.error ? "warn" : "neutral")),
      run.webhook_pending && badge("not yet sent to the webhook", "warn"),
      h("time", moment(run.started_at)),
    ),
    run.text && markdown(run.text),
    run.error && !run.text.includes(run.error) && h("p.over", run.error),
  );

function newJob({ api }, onAdded) {
  const when = field("When", "when", { required: true, placeholder: EXAMPLES.every });
  const onchange = ({ target }) => (when.control.placeholder = EXAMPLES[target.value]);
  const kinds = Object.entries(SCHEDULES).map(([value, label]) => h("option", { value }, label));
  const add = async ({ prompt, name, kind, when }) => {
    const job = await api.post("/jobs", { prompt, name: name || null, [kind]: when });
    fields.reset();
    toast(`Added ${job.name}.`);
    await onAdded();
  };
  const fields = form(
    "card.stack",
    add,
    h("h2", "Add a job"),
    field("Prompt", "prompt", { required: true, rows: 2 }, "textarea"),
    h(
      ".row.fields",
      field("Name (optional)", "name"),
      h("label", "Schedule", h("select", { name: "kind", onchange }, kinds)),
      when,
      h("button.primary", "Add"),
    ),
  );
  return fields;
}
