// Pieces that the three jobs share. Text from users and models only ever reaches the page as text, never as HTML.

import { json } from "./api.js";

const POLL_MILLISECONDS = 600;

export function fromTemplate(id) {
  return document.querySelector(`template#${id}`).content.cloneNode(true);
}

let groups = 0;

// Fills `holder` with radio buttons. `picked` gets the index of the first one, and then of each that is picked.
export function offer(holder, texts, picked, first = 0) {
  const name = `choice-${groups++}`;
  holder.replaceChildren(...texts.map((text, index) => {
    const choice = fromTemplate("choice");
    choice.querySelector("span").textContent = text;
    Object.assign(choice.querySelector("input"), { name, checked: index === first, onchange: () => picked(index) });
    return choice;
  }));
  if (texts.length) picked(first);
}

export function showPicture(image, blob) {
  URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(blob);
}

export function copies(button, text) {
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text());
    } catch {
      // Browsers keep the clipboard from pages that come over plain HTTP from another machine.
      return prompt("Copy this:", text());
    }
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
}

// Wraps an async function so that calls never overlap, and the last one always runs.
export function latest(work) {
  let running = null;
  let stale = false;
  async function catchUp() {
    try {
      while (stale) {
        stale = false;
        await work();
      }
    } finally {
      running = null;
    }
  }
  return () => {
    stale = true;
    return (running ??= catchUp());
  };
}

// Gives a function that adds a seed to a request, and counts it up while the same is asked again.
export function seeder() {
  let previous = "";
  let seed = 0;
  return (request) => {
    const text = JSON.stringify(request);
    seed = text === previous ? seed + 1 : 0;
    previous = text;
    return { ...request, seed };
  };
}

// Shows what the server is doing for a job while `during` runs, and afterwards what went wrong.
export class Activity {
  constructor(holder, job) {
    holder.append(fromTemplate("activity"));
    this.job = job;
    this.find = (selector) => holder.querySelector(selector);
  }

  // `button` takes no presses meanwhile. It is not disabled, since that would drop the keyboard's focus.
  async during(doing, work, button) {
    if (button?.ariaDisabled === "true") return;
    button?.setAttribute("aria-disabled", "true");
    this.fail("");
    this.show(doing, "");
    this.find(".working").hidden = false;
    const started = Date.now();
    let finished = false;
    const poll = async () => {
      const status = finished ? null : await json("status").catch(() => null);
      if (finished) return;
      this.report(status?.tasks.find((task) => task.job === this.job), doing, Date.now() - started);
      setTimeout(poll, POLL_MILLISECONDS);
    };
    setTimeout(poll, POLL_MILLISECONDS);
    try {
      await work();
    } catch (error) {
      this.fail(error.message);
    }
    finished = true;
    this.find(".working").hidden = true;
    button?.removeAttribute("aria-disabled");
  }

  fail(message) {
    this.find(".problem").textContent = message;
  }

  report(task, doing, milliseconds) {
    if (task?.download) {
      const { name, arrived_bytes: arrived, total_bytes: total } = task.download;
      const figure = `${Math.round(arrived / 1e6)} of ${Math.round(total / 1e6)} MB`;
      this.show(`Downloading ${name}, once`, figure, arrived / total);
    } else {
      this.show(task?.doing ?? doing, `${Math.round(milliseconds / 1000)} s`);
    }
  }

  show(doing, figure, share) {
    const status = this.find("[role=status]");
    if (status.textContent !== `${doing}…`) status.textContent = `${doing}…`; // or a screen reader repeats it
    this.find(".figure").textContent = figure;
    if (share >= 0) this.find("progress").value = share;
    else this.find("progress").removeAttribute("value");
  }
}
