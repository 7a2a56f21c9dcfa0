// Cards, each of which shows one stored record and the work that fills it.

import { fromTemplate, isSame } from "./parts.js";
import * as store from "./store.js";
import { Queue, Work } from "./work.js";

// Subclasses give it a `work`. `removed` is called when the user has removed it.
export class Card {
  constructor(template, key, record, removed) {
    Object.assign(this, { key, record, element: fromTemplate(template).firstElementChild });
    this.find = (selector) => this.element.querySelector(selector);
    this.find(".remove").onclick = () => {
      const neighbour = this.element.nextElementSibling ?? this.element.previousElementSibling;
      this.discard();
      store.removeAll(key);
      removed();
      neighbour?.querySelector(".remove").focus({ preventScroll: true });
    };
  }

  save() {
    if (!this.isDiscarded) store.put(this.key, this.record);
  }

  discard() {
    this.isDiscarded = true;
    this.work.halt();
    this.element.remove();
  }
}

// A card for each request that a screen has sent, newest first, so that asking again replaces nothing.
export class RequestList {
  cards = [];
  queue = new Queue(1);

  constructor(holder, job, makeCard) {
    Object.assign(this, { holder, job, makeCard, prefix: `${job}/request/` });
  }

  async restore() {
    for (const record of await store.getAll(this.prefix)) this.#insert(record);
  }

  // The same request again gets the next seed, or if it has no answer yet, another try.
  send(request, details) {
    const same = this.cards.filter(({ record }) => isSame(record.request, request));
    const seed = Math.max(-1, ...same.map(({ record }) => record.seed)) + 1;
    const card = same.find(({ record }) => !record.answer) ?? this.#insert({ id: store.newId(), request, seed, state: {}, ...details });
    if (!card.record.state.isWaiting) card.work.start();
    card.element.scrollIntoView({ block: "nearest" });
  }

  clear() {
    this.cards.splice(0).forEach((card) => card.discard());
  }

  #insert(record) {
    const card = this.makeCard(record);
    this.cards.push(card);
    this.holder.prepend(card.element);
    return card;
  }
}

// Subclasses have `ask(options)`, which fills in the record's `answer`.
export class RequestCard extends Card {
  constructor(template, list, record, doing) {
    super(template, list.prefix + record.id, record, () => list.cards.splice(list.cards.indexOf(this), 1));
    this.work = new Work({
      holder: this.find(".work"),
      queue: list.queue,
      job: list.job,
      doing,
      state: record.state,
      perform: (options) => this.ask(options),
      changed: () => this.save(),
    });
  }
}
