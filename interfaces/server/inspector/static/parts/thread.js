// The stretch of a conversation that has been read so far: its messages, and their turns.

const PAGE = 50;

/** A message's place in the order of all. */
export const placeOf = (ref) => Number(ref.slice(1));

/** It begins at the newest messages, or around the message `at`. */
export function threadOf(api, conversation, at) {
  const thread = { messages: [], turns: new Map(), hasEarlier: false, hasLater: false };
  const get = (query) => api.get("/thread", { conversation, limit: PAGE, ...query });
  const holds = (ref) => thread.messages.some((message) => message.ref === ref);
  let erasures;

  function merge({ messages, turns, has_earlier: hasEarlier, has_later: hasLater }) {
    const [first, last] = [messages[0], messages.at(-1)].map((each) => each && placeOf(each.ref));
    const before = thread.messages.filter(({ ref }) => hasEarlier && placeOf(ref) < first);
    const after = thread.messages.filter(({ ref }) => hasLater && placeOf(ref) > last);
    if (!before.length) thread.hasEarlier = hasEarlier;
    if (!after.length) thread.hasLater = hasLater;
    thread.messages = [...before, ...messages, ...after];
    for (const turn of turns) thread.turns.set(turn.id, turn);
  }

  /** The last page that is held, and what has become of the open turns on earlier ones. */
  async function load() {
    const end = thread.hasLater && thread.messages.at(-1);
    const page = await get(end ? { before: `m${placeOf(end.ref) + 1}` } : { at });
    const isSettled = ({ id, status, ref }) =>
      status !== "done" && holds(ref) && !page.turns.some((turn) => turn.id === id);
    const settled = [...thread.turns.values()].filter(isSettled);
    const again = settled.map(({ ref }) => get({ at: ref, limit: 1 }).catch(() => ({ turns: [] })));
    const others = (await Promise.all(again)).flatMap(({ turns }) => turns);
    return { ...page, turns: [...others, ...page.turns] };
  }

  function update(page) {
    const hasGap = page.has_earlier && !holds(page.messages[0]?.ref);
    // What was read before an erasure may hold what is gone.
    if (hasGap || page.erasures !== erasures) [thread.messages, thread.turns] = [[], new Map()];
    for (const [id, turn] of thread.turns) if (turn.status !== "done") thread.turns.delete(id);
    [erasures, at] = [page.erasures, null];
    merge(page);
  }

  async function extend(side, edge) {
    const { ref } = thread.messages.at(edge);
    const page = await get({ [side]: ref });
    if (page.erasures === erasures && holds(ref) && page.messages.length) merge(page);
  }

  const [earlier, later] = [() => extend("before", 0), () => extend("after", -1)];
  return Object.assign(thread, { load, update, holds, earlier, later });
}
