// Talking to the server. A request outlasts a full queue, a restart of the server and a missing token.

const BUSY_POLL_MILLISECONDS = 500;
const IDLE_POLL_MILLISECONDS = 3000;
const SILENCE_MILLISECONDS = 15_000; // after which the server counts as gone
const MOST_BREAKS = 3; // of one request, which may itself be what brings the server down

export const settings = {};
// Its events: "settings" when they are fresh, and "status" after each poll.
export const server = Object.assign(new EventTarget(), { status: null, isAway: false });

class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function json(path, body, options = {}) {
  const text = await (await blob(path, body, options)).text();
  options.signal?.throwIfAborted();
  return JSON.parse(text);
}

let pending = 0;

// `body` is an ArrayBuffer, an object to send as JSON, or nothing. `options` holds a `signal` and a `ticket`.
export async function blob(path, body, options = {}) {
  pending++;
  try {
    for (let breaks = 0; ; ) {
      while (server.isAway) await next("status", options.signal);
      const answer = await send(path, body, options);
      if (!answer) {
        if (++breaks === MOST_BREAKS) throw new Error("The connection to the server broke each time that this was sent.");
        await next("status", options.signal);
      } else if (answer.status === 429) {
        await next("status", options.signal);
      } else if (answer.status === 200) {
        return answer.content;
      } else {
        throw new Refusal(inPageWords(answer), answer.status);
      }
    }
  } finally {
    pending--;
  }
}

// Gives null if the server was not reached.
async function send(path, body, options) {
  const { ticket, patience } = options;
  const signal = patience ? AbortSignal.timeout(patience) : options.signal;
  const token = sessionStorage.token;
  const request = { method: body ? "POST" : "GET", headers: {}, body, signal };
  if (body && !(body instanceof ArrayBuffer)) {
    request.headers["Content-Type"] = "application/json";
    request.body = JSON.stringify(body);
  }
  if (token) request.headers.Authorization = `Bearer ${token}`;
  if (ticket) request.headers["X-Ticket"] = ticket;

  let status, content;
  try {
    const response = await fetch(`api/${path}`, request);
    status = response.status;
    content = await response.blob();
  } catch (error) {
    if (error.name === "AbortError") throw error;
    return null;
  }
  if (status === 200) return { status, content };
  if (status === 401) {
    if (token === sessionStorage.token) await askForToken();
    return send(path, body, options);
  }
  const detail = content.type === "application/json" ? JSON.parse(await content.text()).detail : undefined;
  const isProxyAlone = detail === undefined && [502, 503].includes(status);
  return isProxyAlone ? null : { status, detail };
}

function inPageWords({ status, detail }) {
  if (status === 422) return `This cannot be sent as it is. ${detail.replace(/^\S+: /, "")}`; // it names the API's field
  if (status === 500) return "The server ran into a fault of its own. The terminal that started it shows which.";
  return detail ?? `Something between this page and the server refused the request, with status ${status}.`;
}

function next(event, signal) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    server.addEventListener(event, resolve, { once: true, signal });
    signal?.addEventListener("abort", () => reject(signal.reason), { once: true });
  });
}

// Keeps `settings` and `server` up to date from now on. Resolves once there are settings.
export function watchServer() {
  (async () => {
    for (;;) {
      await poll();
      const idleUntil = Date.now() + IDLE_POLL_MILLISECONDS;
      do await new Promise((resolve) => setTimeout(resolve, BUSY_POLL_MILLISECONDS));
      while (!pending && !server.isAway && Date.now() < idleUntil);
    }
  })();
  return next("settings");
}

async function poll() {
  const status = await look("status");
  const isNew = status && status.instance !== server.status?.instance;
  const fresh = isNew ? await look("settings") : null;
  server.isAway = !status || (isNew && !fresh);
  if (!server.isAway) server.status = status;
  if (fresh) {
    Object.assign(settings, fresh);
    server.dispatchEvent(new Event("settings"));
  }
  server.dispatchEvent(new Event("status"));
}

async function look(path) {
  const answer = await send(path, null, { patience: SILENCE_MILLISECONDS });
  return answer?.content ? JSON.parse(await answer.content.text()) : null;
}

let asking = null;

function askForToken() {
  const dialog = document.querySelector("#token");
  const field = dialog.querySelector("input");
  const refuse = () => {
    field.value = "";
    dialog.querySelector(".problem").textContent = "That is not this server’s token. Paste it again.";
  };
  return (asking ??= new Promise((resolve) => {
    dialog.showModal();
    if (sessionStorage.token) refuse();
    dialog.onclose = () => asking && !dialog.open && dialog.showModal(); // nothing works without it
    dialog.onsubmit = (event) => {
      event.preventDefault();
      const token = field.value.trim();
      if (!/^[!-~]+$/.test(token)) return refuse(); // no header could carry it
      sessionStorage.token = token;
      dialog.querySelector(".problem").textContent = "";
      asking = null;
      dialog.close();
      resolve();
    };
  }));
}
