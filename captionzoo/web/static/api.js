// Talking to the server.

export const settings = {};

export async function loadSettings() {
  Object.assign(settings, await json("settings"));
}

export async function json(path, body) {
  return (await call(path, body)).json();
}

export async function picture(path, body) {
  return (await call(path, body)).blob();
}

// A body is a file, an object to send as JSON, or nothing. A refusal throws the server's own message.
async function call(path, body) {
  const request = { method: body ? "POST" : "GET", headers: {}, body };
  if (body instanceof Blob) {
    const limit = settings.max_upload_bytes;
    if (body.size > limit) throw new Error(`The file is over ${limit / 1e6} MB. Scale it down.`);
  } else if (body) {
    request.headers["Content-Type"] = "application/json";
    request.body = JSON.stringify(body);
  }
  if (sessionStorage.token) request.headers.Authorization = `Bearer ${sessionStorage.token}`;

  const response = await fetch(`api/${path}`, request).catch(() => {
    throw new Error("The server does not answer. Is “captionzoo serve” still running?");
  });
  if (response.ok) return response;
  if (response.status === 401) {
    await askForToken();
    return call(path, body);
  }
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.detail ?? `The server answered ${response.status} ${response.statusText}.`);
}

async function askForToken() {
  const dialog = document.querySelector("dialog");
  const field = dialog.querySelector("input");
  if (!dialog.open) {
    field.value = "";
    field.placeholder = sessionStorage.token ? "That was not it" : "";
    dialog.showModal();
  }
  await new Promise((closed) => dialog.addEventListener("close", closed, { once: true }));
  if (field.validity.valid) sessionStorage.token = field.value;
}
