// Everything that waits for the user's decision.

import { h, keyedList } from "../lib/dom.js";
import { coalesced, poll } from "../lib/timing.js";
import { approvalCard } from "../parts/approval.js";
import { empty, page } from "../parts/controls.js";

export async function approvals(place) {
  const list = h(".stack");
  const none = empty("approvals", "Nothing is waiting", "The agent needs no decision from you.");
  const show = keyedList(list, {
    key: (approval) => approval.id,
    draw: (approval) => approvalCard(place, approval, sync),
  });
  const sync = coalesced(async () => {
    none.hidden = show(await place.api.get("/approvals")).length > 0;
  });
  await sync();
  poll(place.signal, sync);
  const about = "Calls that need your consent, and writes to memory that drew on outside text.";
  return page("Approvals", about, none, list);
}
