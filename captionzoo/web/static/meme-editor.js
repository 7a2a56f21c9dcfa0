// The editor of the picked meme: a field for each box, the templates by name and picture, and the download.

import { blob, server, settings } from "./api.js";
import { base64 } from "./files.js";
import { choice, download, element, latest, setText, showPicture, whenNear } from "./parts.js";

const TILE_SIDE = 480;
const PHOTO_BOXES = 2;

// A meme's `template` is a template's key, or the user's photo.
export class MemeEditor {
  #pictures = new Map(); // of the templates, by key

  constructor(form, attachedPhoto) {
    Object.assign(this, { element: form, attachedPhoto });
    this.find = (selector) => form.querySelector(selector);
    this.image = this.find("img");
    this.draw = latest(() => this.fetchDrawing());
    form.remove(); // until a sheet takes it
    this.format = form.elements.format;
    this.format.oninput = this.draw;
    form.elements.keep_case.oninput = () => this.change({ keepCase: form.elements.keep_case.checked });
    this.find(".undo").onclick = () => {
      delete this.tile.edit;
      this.changed();
      this.open(this.tile, this.changed);
      this.find(".boxes input").focus();
    };
    form.onsubmit = async (event) => {
      event.preventDefault();
      await this.draw();
      if (this.file) download(this.file, this.fileName);
    };
    server.addEventListener("settings", () => {
      this.#pictures.clear();
      this.showTemplates();
    });
  }

  get meme() {
    return this.tile.edit ?? this.tile;
  }

  get template() {
    const { template, lines } = this.meme;
    if (template.url) return { key: template.name.replace(/(\.[^.]*)?$/, "-meme"), name: "Your photo", boxes: PHOTO_BOXES };
    return settings.template_details.find(({ key }) => key === template) ?? { key: template, name: template, boxes: lines.length };
  }

  // `changed` is called when the tile has been.
  open(tile, changed) {
    Object.assign(this, { tile, changed });
    this.element.hidden = false;
    this.element.elements.keep_case.checked = this.meme.keepCase ?? false;
    URL.revokeObjectURL(this.image.src);
    this.image.src = this.meme.preview;
    this.showTemplates();
    this.show();
    this.draw();
  }

  change(changes) {
    const { edit, ...original } = this.tile;
    this.tile.edit = { ...(edit ?? original), ...changes };
    this.changed();
    this.show();
    this.draw();
  }

  show() {
    const { lines } = this.meme;
    const { name, boxes } = this.template;
    const holder = this.find(".boxes");
    while (holder.children.length > boxes) holder.lastChild.remove();
    for (let index = 0; index < boxes; index++) {
      const oninput = ({ target }) => this.change({ lines: Object.assign([...this.meme.lines], { [index]: target.value }) });
      const label = holder.children[index] ?? holder.appendChild(element("label", {}, element("span"), element("input", { oninput, autocomplete: "off" })));
      label.firstChild.textContent = boxes === 1 ? "Text" : boxes === 2 ? ["Top text", "Bottom text"][index] : `Text ${index + 1}`;
      setText(label.lastChild, lines[index] ?? "");
    }
    const spare = lines.slice(boxes).filter(Boolean);
    this.find(".spare").textContent = spare.length ? `This template has no box for “${spare.join("”, “")}”. It is kept for one that has.` : "";
    this.find("summary span").textContent = name;
    this.find(".undo").hidden = !this.tile.edit;
  }

  showTemplates() {
    if (!this.tile) return;
    const chosen = this.meme.template;
    const photos = [chosen, this.tile.template, this.attachedPhoto()].filter((each) => each?.url);
    const option = (template, name, image) =>
      choice({ name: "template", checked: (template.url ?? template) === (chosen.url ?? chosen), onchange: () => this.change({ template }) }, image, element("span", {}, name));
    this.find(".templates").replaceChildren(
      ...[...new Map(photos.map((photo) => [photo.url, photo])).values()].map((photo) => option(photo, "Your photo", element("img", { src: photo.url, alt: "" }))),
      ...settings.template_details.map(({ key, name }) => option(key, name, this.#picture(key))),
    );
  }

  #picture(key) {
    if (!this.#pictures.has(key)) {
      const image = element("img", { alt: "" });
      const load = () => blob(`meme/template?${new URLSearchParams({ name: key })}`).then((small) => showPicture(image, small), () => {});
      whenNear(image, load);
      this.#pictures.set(key, image);
    }
    return this.#pictures.get(key);
  }

  async fetchDrawing() {
    const { tile, meme, changed, template: { key, boxes } } = this;
    const { template, keepCase = false } = meme;
    const format = this.format.value;
    const caption = Array.from({ length: boxes }, (_, index) => meme.lines[index] ?? "");
    const background = template.url ? { picture: base64(template) } : { template };
    this.file = null;
    try {
      const file = await blob("meme/draw", { caption, ...background, format, keep_case: keepCase });
      if (meme === tile.edit) {
        meme.preview = await thumbnail(file);
        changed();
      }
      if (tile !== this.tile) return;
      Object.assign(this, { file, fileName: `${key}.${format}` });
      showPicture(this.image, file);
      this.image.alt = caption.filter(Boolean).join(", ");
      setText(this.find(".problem"), "");
    } catch (error) {
      setText(this.find(".problem"), error.message);
    }
  }
}

async function thumbnail(file) {
  const picture = await createImageBitmap(file);
  const scale = TILE_SIDE / Math.max(picture.width, picture.height);
  const canvas = element("canvas", { width: Math.ceil(picture.width * scale), height: Math.ceil(picture.height * scale) });
  Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" }).drawImage(picture, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/jpeg", 0.85);
}
