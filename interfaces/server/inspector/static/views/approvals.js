// Everything that waits for the user's decision.

import { approvalCard, occasion } from "../parts/approval.js";
import { empty, page } from "../parts/controls.js";
import { pagedList } from "../parts/paged-list.js";

export async function approvals(place) {
  const list = await pagedList(place, {
    load: ({ offset, limit }) => place.api.get("/approvals", { offset, limit }),
    key: (approval) => approval.id,
    draw: (each) => approvalCard(place, each, () => list.refresh(), occasion(place, each)),
    none: empty("approvals", "Nothing is waiting", "The agent needs no decision from you."),
    size: 20,
  });
  const about = "Calls that need your consent, and writes to memory that drew on outside text.";
  return page("Approvals", about, list.element);
}
