// The Meme screen. Each sentence that is sent gets a sheet of its own, whose tiles keep the user's edits.

import { json, settings } from "./api.js";
import { Attachment, base64 } from "./files.js";
import { MemeEditor } from "./meme-editor.js";
import { capitalised, Card, element, isSame, keptForm, listItems, nextSeed } from "./parts.js";
import * as store from "./store.js";
import { Queue, Work } from "./work.js";

const TILES = 9;
const PICKED_KEY = "meme/picked";
const FORMAT_KEY = "meme/format";

export async function startMeme(section) {
  const find = (selector) => section.querySelector(selector);
  const form = find(".sentence");
  await keptForm(form, "meme/form");
  const attachment = new Attachment(find(".attachment"), "meme/photo", () => editor.showTemplates());
  const editor = new MemeEditor(find(".editor"), () => attachment.photo);
  let sheets = [];
  const screen = {
    queue: new Queue(1),
    add(request) {
      const earlier = sheets.find(({ record }) => !record.tiles && isSame(record.request, request));
      const seed = nextSeed(sheets.map(({ record }) => record), request);
      const sheet = earlier ?? new Sheet(screen, { id: store.newId(), request, seed, making: {} });
      if (!earlier) {
        sheets.push(sheet);
        find(".sheets").prepend(sheet.element);
      }
      if (!sheet.record.making.isWaiting) sheet.work.start();
      sheet.element.scrollIntoView({ block: "nearest" });
    },
    pick(sheet, index) {
      store.put(PICKED_KEY, { id: sheet.record.id, index });
      for (const each of sheets) each.showPicked(each === sheet ? index : null);
      sheet.find(".memes").append(editor.element);
      editor.open(sheet.record.tiles[index], () => {
        sheet.save();
        sheet.showTile(index);
      });
    },
    // A new sheet takes the editor, unless the user is at work in it.
    arrived(sheet) {
      if (editor.element.contains(document.activeElement)) return;
      screen.pick(sheet, 0);
      sheet.element.scrollIntoView({ block: "nearest" });
    },
    showEditor: () => editor.element.scrollIntoView({ block: "nearest" }),
    removed: (sheet) => (sheets = sheets.filter((each) => each !== sheet)),
  };

  form.onsubmit = async (event) => {
    event.preventDefault();
    await attachment.ready;
    const text = form.elements.text.value.trim();
    // A corrected mood belongs to its sentence: any other is guessed again.
    const emotion = sheets.findLast(({ record }) => record.request.text === text)?.record.request.emotion ?? null;
    screen.add({ text, emotion, exact: form.elements.exact.checked, photo: attachment.photo });
  };

  editor.format.value = (await store.get(FORMAT_KEY)) ?? "png";
  editor.format.onchange = () => store.put(FORMAT_KEY, editor.format.value);
  await attachment.restore();
  sheets = (await store.getAll("meme/sheet/")).map((record) => new Sheet(screen, record));
  find(".sheets").append(...sheets.map((sheet) => sheet.element).reverse());
  const picked = await store.get(PICKED_KEY);
  const sheet = sheets.find(({ record }) => record.id === picked?.id);
  if (sheet?.record.tiles) screen.pick(sheet, picked.index);

  return {
    take: (files) => attachment.take(files),
    clear() {
      sheets.splice(0).forEach((each) => each.discard());
      attachment.clear();
      form.reset();
    },
  };
}

// One sentence, its mood and its memes. A tile is { lines, template, preview }, and holds an `edit` of the same shape.
class Sheet extends Card {
  constructor(screen, record) {
    super("sheet", `meme/sheet/${record.id}`, record, screen.removed);
    this.screen = screen;
    this.work = new Work({
      holder: this.find(".making"),
      queue: screen.queue,
      job: "meme",
      doing: "Making memes",
      state: record.making,
      perform: (options) => this.make(options),
      changed: () => this.save(),
    });
    this.find("h2").textContent = record.request.text;
    this.show();
  }

  async make(options) {
    const { record } = this;
    const { photo, ...request } = record.request;
    const { memes, model } = await json("meme", { ...request, picture: base64(photo), count: TILES, seed: record.seed }, options);
    record.model = model;
    record.emotion = memes[0]?.emotion;
    record.notes = [...new Set(memes.map(({ note }) => note).filter(Boolean))];
    record.tiles = memes.map(({ lines, template, preview }) => ({ lines, template: photo ?? template, preview }));
    this.show();
    if (memes.length) this.screen.arrived(this);
  }

  show() {
    const { request, emotion, model, notes = [], tiles } = this.record;
    const mood = request.emotion ?? emotion;
    const how = request.emotion ? "your choice" : "guessed";
    this.find(".source").textContent = tiles ? (model ? `From ${model}` : "Your own words") : "";
    this.find(".moods").hidden = request.exact && Boolean(request.photo); // it would change nothing
    this.find(".moods .hint").textContent = mood ? `Mood, ${how}:` : "Mood:";
    this.find(".moods div").replaceChildren(...settings.emotions.map((name) =>
      element("button", { ariaPressed: String(name === mood), onclick: () => this.screen.add({ ...request, emotion: name }) }, capitalised(name))));
    this.find(".warnings").replaceChildren(...listItems(notes));
    tiles?.forEach((_, index) => {
      const onclick = () => {
        this.screen.pick(this, index);
        this.screen.showEditor();
      };
      this.find(".tiles").append(element("button", { onclick }, new Image(), element("span", { className: "badge" }, "Edited")));
      this.showTile(index);
    });
  }

  showTile(index) {
    const tile = this.record.tiles[index];
    const { lines, template, preview } = tile.edit ?? tile;
    const [image, badge] = this.find(".tiles").children[index].children;
    Object.assign(image, { src: preview, alt: `${lines.filter(Boolean).join(", ")} (${template.name ?? template})` });
    badge.hidden = !tile.edit;
  }

  showPicked(picked) {
    [...this.find(".tiles").children].forEach((button, index) => (button.ariaPressed = String(index === picked)));
  }
}
