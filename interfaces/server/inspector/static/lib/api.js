// Calls the server. The token travels in a cookie, which no script can read.

const SAVING_MILLISECONDS = 60_000;

/**
 * Fires "change" whenever `state` moves between "up", "down" and "refused", and "wrote" after each
 * request that may have changed something.
 */
export const connection = Object.assign(new EventTarget(), { state: "up" });

function report(state) {
  if (connection.state === state) return;
  connection.state = state;
  connection.dispatchEvent(new Event("change"));
}

export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return `${path}?${new URLSearchParams(given)}`;
}

async function checked(sent, signal) {
  const response = await sent.catch((error) => {
    if (signal?.aborted) throw error;
    report("down");
    // In the past tense, since it may stay in a form after the server is back.
    throw new Error("The server did not answer. Try again.");
  });
  const { ok, status } = response;
  report(status === 401 ? "refused" : "up");
  if (ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const reason = status === 401 ? "You were signed out, so it was not done. Try again." : detail;
  throw Object.assign(new Error(reason ?? `The server answered with status ${status}.`), {
    status,
  });
}

function request(method, path, { query, body, signal }) {
  const headers = { "content-type": "application/json" };
  const options = { method, signal, headers, body: JSON.stringify(body) };
  return checked(fetch(address(path, query), options), signal);
}

/** `fetch` cannot tell how much of a body has gone. */
function sendFile(url, file, { onProgress, signal }) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const sending = new XMLHttpRequest();
    sending.open("POST", url);
    sending.upload.onprogress = ({ loaded, total }) => onProgress?.(loaded / total);
    sending.onload = () => resolve(new Response(sending.response || null, sending));
    sending.onerror = reject;
    sending.onabort = () => reject(signal?.reason);
    signal?.addEventListener("abort", () => sending.abort());
    // A reload would end it, and those that wait behind it, so the browser asks first.
    const objection = (event) => event.preventDefault();
    addEventListener("beforeunload", objection);
    sending.onloadend = () => removeEventListener("beforeunload", objection);
    sending.send(file);
  });
}

/** Resolves to null if what is being read is not there. */
export const unlessGone = (reading) =>
  reading.catch((error) => (error.status === 404 ? null : Promise.reject(error)));

const parsed = async (sent) => {
  const response = await sent;
  return response.status === 204 ? null : response.json();
};
const written = (sent) => parsed(sent).finally(() => connection.dispatchEvent(new Event("wrote")));

/** The routes under `base`. `signal` ends reads and streams, but never a write. */
export function client(base, signal) {
  const write = (method) => (path, body, query) =>
    written(request(method, base + path, { body, query }));
  return {
    get: (path, query) => parsed(request("GET", base + path, { query, signal })),
    /** A POST that changes nothing. */
    ask: (path, body, query) => parsed(request("POST", base + path, { body, query, signal })),
    post: write("POST"),
    put: write("PUT"),
    patch: write("PATCH"),
    delete: (path, query) => write("DELETE")(path, undefined, query),
    /** Posts a File, a Blob or FormData as the body. `onProgress` gets a share from 0 to 1. */
    upload: (path, file, { query, ...options } = {}) =>
      written(checked(sendFile(address(base + path, query), file, options), options.signal)),
    /** Has the browser save the answer as a file of this name. Resolves to its headers. */
    async download(path, name, query) {
      const response = await request("GET", base + path, { query });
      const href = URL.createObjectURL(await response.blob());
      Object.assign(document.createElement("a"), { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), SAVING_MILLISECONDS);
      return response.headers;
    },
    async *events(path) {
      const response = await request("GET", base + path, { signal });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      let unfinished = "";
      for (let read; !(read = await reader.read()).done;) {
        const lines = (unfinished + read.value).split("\n");
        unfinished = lines.pop();
        for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
      }
    },
  };
}

export const server = client("");
