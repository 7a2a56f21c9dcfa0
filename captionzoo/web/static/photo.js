// One photo's card: every caption that it has been given, the user's edits of them, and where the model looked.

import { blob, json } from "./api.js";
import { Card } from "./cards.js";
import { bytesOf } from "./files.js";
import { choice, copies, element, isSame, setText, showPicture, whenNear } from "./parts.js";
import * as store from "./store.js";
import { Work } from "./work.js";

const DARKEST = 0.8;
const PREVIEW_SIDE = 800;

let previews = Promise.resolve(); // one at a time, and only for cards that are scrolled to

// A record's `candidates` are { source, rank, caption, edit, looks }. Once `isPicked`, no later answer changes `shown`.
export class Photo extends Card {
  static create(screen, details) {
    return new Photo(screen, { ...details, id: store.newId(), candidates: [], shown: null, isPicked: false, captioning: {}, looking: {} });
  }

  constructor(screen, record) {
    super("photo", `caption/photo/${record.id}`, record, () => {
      store.removeAll(this.fileKey);
      screen.removed(this);
    });
    this.screen = screen;
    this.fileKey = `caption/file/${record.id}`;
    const shared = { queue: screen.queue, job: "caption", changed: () => this.save() };
    this.work = new Work({
      ...shared,
      holder: this.find(".captioning"),
      doing: "Captioning",
      state: record.captioning,
      perform: (options) => this.fetchCaptions(options),
      failed: ({ status, message }) => status === 503 && screen.modelFailed(message),
    });
    this.lookWork = new Work({
      ...shared,
      holder: this.find(".looking"),
      doing: "Hiding each part of the photo in turn",
      state: record.looking,
      perform: (options) => this.fetchLooks(options),
      isUrgent: true,
    });

    this.find("h2").textContent = this.find("h2").title = record.name;
    this.editor = this.find("textarea");
    this.editor.oninput = () => this.edit(this.editor.value);
    this.find(".undo").onclick = () => {
      this.edit(this.current.caption);
      this.editor.focus();
    };
    this.find(".look").onclick = () => this.toggleLooks();
    copies(this.find(".copy"), () => this.wholeText);
    whenNear(this.element, () => this.loadPreview());
    this.showAffixes();
    this.show();
  }

  get current() {
    return this.record.candidates[this.record.shown];
  }

  get text() {
    return this.current?.edit ?? this.current?.caption ?? "";
  }

  get wholeText() {
    const [prefix, suffix] = this.screen.affixes();
    return [prefix, this.text.trim(), suffix].filter(Boolean).join(" ");
  }

  get isWaiting() {
    return Boolean(this.record.captioning.isWaiting);
  }

  get isStopped() {
    return Boolean(this.record.captioning.problem);
  }

  // Takes the photo's file, when it is first added or added again.
  offer(file) {
    this.file = file;
    if (!this.isWaiting && (this.isStopped || !this.record.candidates.length)) this.work.start();
    whenNear(this.element, () => this.loadPreview());
  }

  // Copies the file into the browser's store, after which it may be moved or renamed. A fault shows when it is sent.
  async keepFile() {
    const bytes = this.file && !this.isDiscarded && (await bytesOf(this.file).catch(() => null));
    if (bytes && !this.isDiscarded && (await store.put(this.fileKey, bytes))) this.file = null;
  }

  async bytes() {
    const file = this.file;
    const kept = await store.get(this.fileKey);
    if (kept || file) return kept ?? bytesOf(file);
    throw new Error("The browser has no copy of this photo. Add it again.");
  }

  discard() {
    super.discard();
    this.lookWork.halt();
    URL.revokeObjectURL(this.find("img").src);
  }

  // Asks the chosen model, unless it has answered before.
  ask() {
    if (this.follow(this.screen.source())) this.work.end();
    else this.work.start();
  }

  // Shows a source's best caption, unless the user has picked or edited another. Says whether the source has one.
  follow(source) {
    const best = this.record.candidates.findIndex((each) => isSame(each.source, source));
    if (best >= 0 && !this.record.isPicked) this.record.shown = best;
    this.show();
    return best >= 0;
  }

  async fetchCaptions(options) {
    const source = this.screen.source();
    if (this.follow(source)) return;
    const { candidates } = await json(`caption?${new URLSearchParams(source)}`, await this.bytes(), options);
    this.record.candidates.push(...candidates.map(({ caption }, rank) => ({ source, rank, caption })));
    this.follow(source);
  }

  edit(text) {
    const { record } = this;
    record.shown ??= record.candidates.push({ source: null, caption: "" }) - 1; // typed before any model has answered
    this.current.edit = text === this.current.caption ? undefined : text;
    this.pick(record.shown);
  }

  pick(index) {
    Object.assign(this.record, { shown: index, isPicked: true });
    this.save();
    this.show();
    this.screen.changed();
  }

  show() {
    const { current, record } = this;
    setText(this.editor, this.text);
    this.find("img").alt = this.text;
    this.find(".source").textContent = current ? origin(current) : "";
    this.find(".undo").hidden = !current?.source || current.edit === undefined;
    this.find(".copy").hidden = !current;
    this.find(".look").hidden = !current?.source;
    this.find("details").hidden = record.candidates.length < 2;
    this.find("summary").textContent = `All ${record.candidates.length} captions`;
    const list = this.find(".candidates");
    record.candidates.forEach((candidate, index) => {
      const input = { name: `candidate-${record.id}`, onchange: () => this.pick(index) };
      const label = list.children[index] ?? list.appendChild(choice(input, element("span"), element("small")));
      label.firstChild.checked = index === record.shown;
      label.querySelector("span").textContent = candidate.edit ?? candidate.caption;
      label.querySelector("small").textContent = origin(candidate);
    });
    if (this.lit && this.lit !== current) this.showLooks(null);
  }

  showAffixes() {
    const [prefix, suffix] = this.screen.affixes();
    setText(this.find(".prefix"), prefix);
    setText(this.find(".suffix"), suffix);
  }

  // The server's copy, since browsers cannot show every format that it reads. Captioning names any fault.
  async loadPreview() {
    const key = `${this.fileKey}/preview`;
    const show = (bytes) => showPicture(this.find("img"), new Blob([bytes], { type: "image/jpeg" }));
    const kept = await store.get(key);
    if (kept) return show(kept);
    const fetchPreview = async () => {
      if (this.isDiscarded || this.find("img").src) return;
      const bytes = await (await blob(`preview?side=${PREVIEW_SIDE}`, await this.bytes())).arrayBuffer();
      if (this.isDiscarded) return;
      store.put(key, bytes);
      show(bytes);
    };
    previews = previews.then(fetchPreview).catch(() => {});
  }

  toggleLooks() {
    if (this.lit) this.showLooks(null);
    else if (this.current.looks) this.showLooks(this.current);
    else if (!this.record.looking.isWaiting) this.lookWork.start();
  }

  async fetchLooks(options) {
    const candidate = this.current;
    const query = new URLSearchParams({ ...candidate.source, candidate: candidate.rank });
    candidate.looks = await json(`looks?${query}`, await this.bytes(), options);
    if (candidate === this.current) this.showLooks(candidate);
  }

  showLooks(candidate) {
    this.lit = candidate;
    const { words = [], key_word: first } = candidate?.looks ?? {};
    this.find(".looks").hidden = !candidate;
    this.find(".look").ariaExpanded = String(Boolean(candidate));
    this.find(".looks .chips").replaceChildren(...words.map(({ word, light }, index) =>
      choice({ name: `word-${this.record.id}`, checked: index === first, onchange: () => this.shade(light) }, word)));
    this.shade(words[first]?.light ?? [[1]]);
    if (candidate && this.element.contains(document.activeElement)) this.find(".view").scrollIntoView({ block: "nearest" });
  }

  // One pixel for each cell. The browser smooths them as it stretches the canvas over the photo.
  shade(light) {
    const canvas = Object.assign(this.find("canvas"), { width: light.length, height: light.length });
    const pixels = light.flat().flatMap((cell) => [0, 0, 0, 255 * DARKEST * (1 - cell)]);
    canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels), light.length), 0, 0);
  }
}

function origin({ source, edit }) {
  if (!source) return "Your own words";
  const asked = source.prompt ? `, asked “${source.prompt}”` : source.detail === "long" ? ", long" : "";
  return `${edit === undefined ? "From" : "Edited, from"} ${source.run}${asked}`;
}
