// Slow requests. Each waits in a queue, shows its place and progress, and can be cancelled and tried again.

import { server } from "./api.js";
import { fromTemplate, setText } from "./parts.js";

const CANCELLED = "Cancelled.";

// A browser opens six connections to a server. The queues take four at most, which leaves two for quick requests.
export class Queue {
  static #all = [];
  waiting = [];
  running = new Set();

  constructor(atOnce, changed = () => {}) {
    this.atOnce = atOnce;
    this.changed = changed;
    Queue.#all.push(this);
    server.addEventListener("status", () => this.advance());
  }

  static haltAll() {
    for (const queue of Queue.#all) for (const work of queue.works) work.halt();
  }

  get works() {
    return [...this.running, ...this.waiting];
  }

  add(work, isUrgent) {
    if (isUrgent) this.waiting.unshift(work);
    else this.waiting.push(work);
    this.advance();
  }

  remove(work) {
    this.running.delete(work);
    this.waiting = this.waiting.filter((each) => each !== work);
    this.advance();
  }

  // Runs after the caller has finished, and so only once for a whole folder.
  advance() {
    this.due ??= Promise.resolve().then(() => {
      this.due = null;
      while (this.running.size < this.atOnce && this.waiting.length) {
        const work = this.waiting.shift();
        this.running.add(work);
        work.run();
      }
      for (const work of this.running) work.showRunning();
      this.waiting.forEach((work, index) => work.show("Waiting", `${index + 1} of ${this.waiting.length}`));
      this.changed();
    });
  }
}

// `state` is the part of a stored record that holds `isWaiting` and `problem`, so both outlast a reload.
// `perform` gets the options for its request. `changed` is called when the state has, and `failed` with an error.
export class Work {
  constructor({ holder, queue, job, doing, state, perform, changed, failed = () => {}, isUrgent = false }) {
    holder.append(fromTemplate("work"));
    Object.assign(this, { queue, job, doing, state, perform, changed, failed, isUrgent });
    this.find = (selector) => holder.querySelector(selector);
    this.find(".cancel").onclick = () => {
      this.cancel();
      this.find(".retry").focus();
    };
    this.find(".retry").onclick = () => {
      this.start();
      this.find(".cancel").focus();
    };
    if (state.isWaiting) queue.add(this, isUrgent);
    this.showState();
  }

  start() {
    this.halt();
    this.queue.add(this, this.isUrgent);
    Object.assign(this.state, { isWaiting: true, problem: "" });
    this.showState();
    this.changed();
  }

  cancel() {
    this.end(CANCELLED);
  }

  end(problem = "") {
    this.halt();
    Object.assign(this.state, { isWaiting: false, problem });
    this.showState();
    this.changed();
  }

  // Closes the request, which also frees the server, and leaves the state as it is.
  halt() {
    this.request?.abort();
    this.queue.remove(this);
  }

  async run() {
    const { signal } = (this.request = new AbortController());
    this.ticket = Math.random().toString(36).slice(2);
    this.started = Date.now();
    try {
      await this.perform({ signal, ticket: this.ticket });
      if (!signal.aborted) this.end();
    } catch (error) {
      if (signal.aborted) return;
      this.end(error.message);
      this.failed(error);
    }
  }

  showState() {
    const { isWaiting, problem } = this.state;
    this.find(".working").hidden = !isWaiting;
    this.find(".stopped").hidden = !problem;
    this.find(".stopped").classList.toggle("cancelled", problem === CANCELLED);
    setText(this.find("[role=alert]"), problem ?? "");
  }

  showRunning() {
    const task = server.status.tasks.find(({ job }) => job === this.job);
    const place = server.status.waiting.find(({ ticket }) => ticket === this.ticket);
    if (server.isAway) {
      this.show("Waiting for the server", "");
    } else if (task?.download) {
      const { name, arrived_bytes: arrived, total_bytes: total } = task.download;
      this.show(`Downloading ${name}, once`, `${Math.round(arrived / 1e6)} of ${Math.round(total / 1e6)} MB`, arrived / total);
    } else if (place) {
      this.show("Waiting behind other work on the server", `${place.place} of ${place.count}`);
    } else {
      this.show(task?.doing ?? this.doing, `${Math.round((Date.now() - this.started) / 1000)} s`, null);
    }
  }

  // `share` is what is done, null if that is unknown, and left out for no bar.
  show(doing, figure, share) {
    setText(this.find("[role=status]"), `${doing}…`);
    setText(this.find(".figure"), figure);
    const bar = this.find("progress");
    bar.hidden = share === undefined;
    if (typeof share === "number") bar.value = share;
    else bar.removeAttribute("value");
  }
}
