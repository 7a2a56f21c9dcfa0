// The Meme screen. Each sentence that is sent gets a sheet of its own, whose tiles keep the user's edits.

import { json, settings } from "./api.js";
import { RequestCard, RequestList } from "./cards.js";
import { Attachment, base64 } from "./files.js";
import { MemeEditor } from "./meme-editor.js";
import { capitalised, element, keptForm, listItems } from "./parts.js";
import * as store from "./store.js";

const TILES = 9;
const PICKED_KEY = "meme/picked";
const FORMAT_KEY = "meme/format";

export async function startMeme(section) {
  const find = (selector) => section.querySelector(selector);
  const form = find(".sentence");
  await keptForm(form, "meme/form");
  const attachment = new Attachment(find(".attachment"), "meme/photo", () => editor.showTemplates());
  const editor = new MemeEditor(find(".editor"), () => attachment.photo);
  const sheets = new RequestList(find(".sheets"), "meme", (record) => new Sheet(sheets, record, screen));
  // What the sheets ask of their screen.
  const screen = {
    pick(sheet, index) {
      store.put(PICKED_KEY, { id: sheet.record.id, index });
      for (const each of sheets.cards) each.showPicked(each === sheet ? index : null);
      sheet.find(".memes").append(editor.element);
      editor.open(sheet.record.answer.tiles[index], () => {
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
  };

  form.onsubmit = async (event) => {
    event.preventDefault();
    await attachment.ready;
    const text = form.elements.text.value.trim();
    // A corrected mood belongs to its sentence: any other is guessed again.
    const emotion = sheets.cards.findLast(({ record }) => record.request.text === text)?.record.request.emotion ?? null;
    sheets.send({ text, emotion, exact: form.elements.exact.checked, photo: attachment.photo });
  };

  editor.format.value = (await store.get(FORMAT_KEY)) ?? "png";
  editor.format.onchange = () => store.put(FORMAT_KEY, editor.format.value);
  await attachment.restore();
  await sheets.restore();
  const picked = await store.get(PICKED_KEY);
  const sheet = sheets.cards.find(({ record }) => record.id === picked?.id);
  if (sheet?.record.answer) screen.pick(sheet, picked.index);

  return {
    take: (files) => attachment.take(files),
    clear() {
      sheets.clear();
      attachment.clear();
      form.reset();
    },
  };
}

// One sentence, its mood and its memes. A tile is { lines, template, preview }, and holds an `edit` of the same shape.
class Sheet extends RequestCard {
  constructor(sheets, record, screen) {
    super("sheet", sheets, record, "Making memes");
    Object.assign(this, { sheets, screen });
    this.find("h2").textContent = record.request.text;
    this.show();
  }

  async ask(options) {
    const { photo, ...request } = this.record.request;
    const { memes, model } = await json("meme", { ...request, picture: base64(photo), count: TILES, seed: this.record.seed }, options);
    const tiles = memes.map(({ lines, template, preview }) => ({ lines, template: photo ?? template, preview }));
    this.record.answer = { model, tiles, emotion: memes[0].emotion, note: memes[0].note };
    this.show();
    this.screen.arrived(this);
  }

  show() {
    const { request, answer: { emotion, model, note, tiles } = {} } = this.record;
    const mood = request.emotion ?? emotion;
    const how = request.emotion ? "your choice" : "guessed";
    this.find(".source").textContent = tiles ? (model ? `From ${model}` : "Your own words") : "";
    this.find(".moods").hidden = request.exact && Boolean(request.photo); // it would change nothing
    this.find(".moods .hint").textContent = mood ? `Mood, ${how}:` : "Mood:";
    this.find(".moods div").replaceChildren(...settings.emotions.map((name) =>
      element("button", { ariaPressed: String(name === mood), onclick: () => this.sheets.send({ ...request, emotion: name }) }, capitalised(name))));
    this.find(".warnings").replaceChildren(...listItems(note ? [note] : []));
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
    const tile = this.record.answer.tiles[index];
    const { lines, template, preview } = tile.edit ?? tile;
    const [image, badge] = this.find(".tiles").children[index].children;
    Object.assign(image, { src: preview, alt: `${lines.filter(Boolean).join(", ")} (${template.name ?? template})` });
    badge.hidden = !tile.edit;
  }

  showPicked(picked) {
    [...this.find(".tiles").children].forEach((button, index) => (button.ariaPressed = String(index === picked)));
  }
}
