// Files that are chosen, dropped or pasted, and the one photo that a form can hold.

import { blob, settings } from "./api.js";
import { dataUrl, fromTemplate } from "./parts.js";
import * as store from "./store.js";

const ATTACHED_SIDE = 1600;
const LITTER = /(^|\/)(\.|__MACOSX\/|@eaDir\/|~\$)/; // as the command line passes over it

// Each of these gives a list of { file, name, isInFolder }. A name holds the folders that its file was found in.

export function chosenFiles(files) {
  return [...files].map((file) => ({ file, name: file.webkitRelativePath || file.name, isInFolder: Boolean(file.webkitRelativePath) }));
}

export async function droppedFiles(transfer) {
  // The items can only be read until the first wait.
  const items = [...transfer.items].filter(({ kind }) => kind === "file");
  const found = items.map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? filesIn(entry) : chosenFiles([item.getAsFile()]);
  });
  return (await Promise.all(found)).flat();
}

async function filesIn(folder) {
  const reader = folder.createReader();
  const found = [];
  for (let entries; (entries = await new Promise((...ends) => reader.readEntries(...ends))).length; ) { // 100 at a time
    for (const entry of entries.filter(({ name }) => !name.startsWith("."))) {
      if (entry.isDirectory) found.push(await filesIn(entry));
      else found.push({ file: await new Promise((...ends) => entry.file(...ends)), name: entry.fullPath.slice(1), isInFolder: true });
    }
  }
  return found.flat();
}

export function isLitter({ name, isInFolder }) {
  return isInFolder && LITTER.test(name.slice(name.indexOf("/")));
}

// A file that was picked by itself is tried whatever its name.
export function mayBePicture({ name, isInFolder }) {
  return !isInFolder || settings.picture_suffixes.some((suffix) => name.toLowerCase().endsWith(suffix));
}

export async function bytesOf(file) {
  const limit = settings.max_upload_bytes;
  if (file.size > limit) throw new Error(`The file is over ${limit / 1e6} MB. Scale it down.`);
  return file.arrayBuffer().catch(() => {
    throw new Error("The browser cannot read this file. If it has been moved, renamed or changed, add it again.");
  });
}

export function base64(photo) {
  return photo?.url.split(",")[1];
}

// A form's photo: { name, url }, where the url holds the server's JPEG, since browsers cannot show every format.
export class Attachment {
  photo = null;
  ready = Promise.resolve(); // a quick press waits for this, or it would leave the photo out

  constructor(holder, key, changed = () => {}) {
    Object.assign(this, { holder, key, changed });
    holder.append(fromTemplate("attached"));
    this.find = (selector) => holder.querySelector(selector);
    this.find(".attached button").onclick = () => {
      this.clear();
      this.find("input").focus();
    };
  }

  async restore() {
    this.show((await store.get(this.key)) ?? null);
    const unsent = await store.get(`${this.key}/unsent`);
    if (unsent) this.ready = this.attach(unsent.name, unsent.bytes);
  }

  take(files) {
    if (files.length === 1 && !files[0].isInFolder) this.ready = this.attach(files[0].name, bytesOf(files[0].file));
    else this.fail("This screen takes one photo. Folders and several photos go on the Caption screen.");
  }

  async attach(name, reading) {
    this.upload?.abort();
    const { signal } = (this.upload = new AbortController());
    this.fail("");
    this.find("[role=status]").textContent = `Adding ${name}…`;
    try {
      const bytes = await reading;
      store.put(`${this.key}/unsent`, { name, bytes }); // the server may be away
      const photo = { name, url: await dataUrl(await blob(`preview?side=${ATTACHED_SIDE}`, bytes, { signal })) };
      signal.throwIfAborted();
      store.put(this.key, photo);
      this.show(photo);
    } catch (error) {
      if (signal.aborted) return;
      this.fail(`${name}: ${error.message}`);
    }
    store.removeAll(`${this.key}/unsent`);
    this.find("[role=status]").textContent = "";
  }

  clear() {
    this.upload?.abort();
    store.removeAll(this.key);
    this.find("[role=status]").textContent = "";
    this.fail("");
    this.show(null);
  }

  show(photo) {
    const hadFocus = this.holder.contains(document.activeElement);
    this.photo = photo;
    if (photo) this.find(".attached img").src = photo.url;
    this.find(".attached span").textContent = photo?.name ?? "";
    this.find(".attached").hidden = !photo;
    this.find(".drop").hidden = Boolean(photo);
    if (photo && hadFocus) this.find(".attached button").focus();
    this.changed();
  }

  fail(message) {
    this.find(".problem").textContent = message;
  }
}
