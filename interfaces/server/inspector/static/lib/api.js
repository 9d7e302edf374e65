// Calls the server. The token travels in a cookie, which no script can read.

/** Fires "change" whenever `state` moves between "up", "down" and "refused". */
export const connection = Object.assign(new EventTarget(), { state: "up" });

function report(state) {
  if (connection.state === state) return;
  connection.state = state;
  connection.dispatchEvent(new Event("change"));
}

async function request(method, path, { query = {}, body, signal }) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const response = await fetch(`${path}?${new URLSearchParams(given)}`, {
    method,
    signal,
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  }).catch((error) => {
    if (signal?.aborted) throw error;
    report("down");
    throw new Error("The server does not answer.");
  });
  report(response.status === 401 ? "refused" : "up");
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const error = new Error(detail ?? `The server answered with status ${response.status}.`);
  throw Object.assign(error, { status: response.status });
}

/** The routes under `base`. `signal` ends reads and streams, but never a write. */
export function client(base, signal) {
  const json = async (method, path, options) =>
    (await request(method, base + path, options)).json();
  return {
    get: (path, query) => json("GET", path, { query, signal }),
    post: (path, body, query) => json("POST", path, { body, query }),
    put: (path, body) => json("PUT", path, { body }),
    delete: (path) => json("DELETE", path, {}),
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
