// How a view follows the server's state.

import { connection } from "./api.js";
import { poll } from "./timing.js";

/**
 * Calls `show(await load())` now, every few seconds while the tab is in front, and after each
 * write from this page, until the reader leaves. `show` is spared data that it has already.
 *
 * Resolves, once the first data is shown, to a function that loads again at once. An answer that a
 * later load has overtaken is dropped, and its caller waits for the later one.
 */
export async function follow({ signal }, load, show) {
  let latest, isStale;
  let shown = null;
  let loading = 0;

  function refresh() {
    isStale = false;
    loading++;
    const mine = (async () => load())()
      .finally(() => loading--)
      .then((data) => {
        signal.throwIfAborted();
        if (mine !== latest) return latest;
        if (shown !== (shown = JSON.stringify(data))) return show(data);
      });
    return (latest = mine);
  }

  // It waits a moment, since the writer often refreshes by itself. The banner reports failures.
  function refreshSoon() {
    isStale = true;
    setTimeout(() => isStale && !document.hidden && refresh().catch(() => {}));
  }

  await refresh();
  connection.addEventListener("wrote", refreshSoon, { signal });
  document.addEventListener("visibilitychange", refreshSoon, { signal });
  poll(signal, async () => loading || refresh());
  return refresh;
}

/**
 * Runs a write that names the version on screen. If that version is no longer the server's, shows
 * the newer one by `refresh`, and throws a message for the form or the toast.
 */
export async function unlessChanged(write, refresh) {
  try {
    return await write();
  } catch (error) {
    if (error.status !== 409) throw error;
    await refresh();
    const advice = "This was changed meanwhile, so nothing was done. Check it, and try again.";
    throw Object.assign(new Error(advice), { status: 409 });
  }
}
