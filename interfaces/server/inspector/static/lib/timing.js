// Work that repeats, without piling up.

const POLL_MILLISECONDS = 3000;

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Runs `work` every few seconds while the tab is in front, until `signal` ends it. */
export async function poll(signal, work) {
  while (true) {
    await pause(POLL_MILLISECONDS);
    if (signal.aborted) return;
    // The banner reports a lost connection, and the next round tries again.
    if (!document.hidden) await work().catch(() => {});
  }
}

/** One run at a time. All calls that come during a run share the next one. */
export function coalesced(work) {
  let running = Promise.resolve();
  let next = null;
  const start = () => {
    next = null;
    return (running = work());
  };
  return () => (next ??= running.then(start, start));
}
