// The Caption screen: a card for each photo, and ways to take the captions away.

import { blob, server, settings } from "./api.js";
import { isLitter, mayBePicture } from "./files.js";
import { copies, counted, download, fillSelect, keptForm, setText } from "./parts.js";
import { Photo } from "./photo.js";
import * as store from "./store.js";
import { Queue } from "./work.js";

const byName = new Intl.Collator("en", { numeric: true }).compare;

export async function startCaption(section) {
  const find = (selector) => section.querySelector(selector);
  const form = find("form");
  const fields = form.elements;
  const values = await keptForm(form, "caption/form");
  let photos = [];
  let copying = Promise.resolve();

  // What the cards ask of their screen.
  const screen = {
    queue: new Queue(2, showSummary),
    source() {
      const run = fields.run.value;
      if (!settings.prompted_runs.includes(run)) return { run };
      const prompt = fields.prompt.value.trim();
      return prompt ? { run, prompt } : { run, detail: fields.detail.value };
    },
    // The prefix and suffix are added on the way out, so that changing one needs no model and spoils no edit.
    affixes: () => [fields.prefix.value.trim(), fields.suffix.value.trim()],
    changed: () => screen.queue.advance(),
    // A model that cannot be loaded would fail the rest too, each after a download of its own.
    modelFailed: (message) => photos.filter((photo) => photo.isWaiting).forEach((photo) => photo.work.end(message)),
    removed: (photo) => (photos = photos.filter((each) => each !== photo)),
  };

  function showSettings() {
    fillSelect(fields.run, settings.runs.map((name) => ({ key: name, name })), values.run);
    fields.detail.value = values.detail ?? "short";
    fields.run.parentElement.hidden = settings.runs.length < 2;
    showOptions();
  }

  function showOptions() {
    const takesPrompt = settings.prompted_runs.includes(fields.run.value);
    for (const field of [fields.detail, fields.prompt]) field.parentElement.hidden = !takesPrompt;
    fields.detail.disabled = Boolean(fields.prompt.value.trim());
  }

  function showSummary() {
    const waiting = photos.filter((photo) => photo.isWaiting).length;
    const stopped = photos.filter((photo) => photo.isStopped).length;
    const done = photos.length - waiting - stopped;
    const counts = [`${done.toLocaleString("en")} of ${counted(photos.length, "photo")} done`, waiting && `${waiting} waiting`, stopped && `${stopped} stopped`];
    find(".summary").hidden = !photos.length;
    setText(find(".summary .counts"), counts.filter(Boolean).join(" · "));
    Object.assign(find(".summary progress"), { hidden: !waiting, max: photos.length || 1, value: done + stopped });
    find(".cancel-all").hidden = !waiting;
    find(".retry-all").hidden = !stopped;
    for (const button of find(".exports").children) button.disabled = !photos.some((photo) => photo.text.trim());
  }

  function tell(...notes) {
    find(".note").textContent = notes.filter(Boolean).join(" ");
  }

  function take(files) {
    const visible = files.filter((each) => !isLitter(each));
    const pictures = visible.filter(mayBePicture).sort((one, other) => byName(one.name, other.name));
    const known = new Map(photos.map((photo) => [photo.record.fingerprint, photo]));
    const fresh = pictures.filter((each) => !known.has(fingerprint(each)));
    if (photos.length + fresh.length > settings.max_photos) {
      return tell(`The page holds ${counted(settings.max_photos, "photo")}, so none was added. For more, use “captionzoo caption FOLDER”.`);
    }
    const names = new Set(photos.map((photo) => photo.record.name.toLowerCase()));
    const first = (photos[0]?.record.order ?? 0) - fresh.length;
    const added = fresh.map((each, index) =>
      Photo.create(screen, { name: unusedName(each.name, names), fingerprint: fingerprint(each), order: first + index }));
    for (const photo of added) known.set(photo.record.fingerprint, photo);
    photos = [...added, ...photos];
    find(".photos").prepend(...added.map((photo) => photo.element));
    for (const each of pictures) {
      const photo = known.get(fingerprint(each));
      photo.offer(each.file);
      copying = copying.then(() => photo.keepFile()); // in turn, or a folder would be in memory all at once
    }
    tell(
      !pictures.length && "There are no photos in that folder.",
      visible.length > pictures.length && `Passed over ${counted(visible.length - pictures.length, "other file")}.`,
      pictures.length > fresh.length && `Here already: ${counted(pictures.length - fresh.length, "photo")}.`,
    );
  }

  function rows() {
    const captioned = photos.filter((photo) => photo.text.trim());
    const missing = photos.length - captioned.length;
    tell(missing && `Left out for want of a caption: ${counted(missing, "photo")}.`);
    return captioned.map((photo) => ({ image: photo.record.name, caption: photo.wholeText }));
  }

  copies(find(".copy-all"), () => rows().map(({ image, caption }) => `${image}: ${caption.replace(/\s+/g, " ")}`).join("\n"));
  for (const button of section.querySelectorAll("[data-format]")) {
    const { format } = button.dataset;
    button.onclick = () =>
      blob("caption/file", { rows: rows(), format }).then((file) => download(file, `captions.${format}`), (error) => tell(error.message));
  }
  find(".cancel-all").onclick = () => photos.filter((photo) => photo.isWaiting).forEach((photo) => photo.work.cancel());
  find(".retry-all").onclick = () => photos.filter((photo) => photo.isStopped).forEach((photo) => photo.work.start());
  form.onsubmit = (event) => event.preventDefault();
  form.onchange = ({ target }) => {
    showOptions();
    if (![fields.prefix, fields.suffix].includes(target)) photos.forEach((photo) => photo.ask());
  };
  for (const field of [fields.prefix, fields.suffix]) field.oninput = () => photos.forEach((photo) => photo.showAffixes());
  server.addEventListener("settings", showSettings);
  addEventListener("beforeunload", (event) => {
    if (photos.some((photo) => photo.file && !photo.isStopped)) event.preventDefault(); // not yet in the store
  });

  showSettings();
  find("details").open = Boolean(values.prefix || values.suffix || values.prompt);
  const records = (await store.getAll("caption/photo/")).sort((one, other) => one.order - other.order);
  photos = records.map((record) => new Photo(screen, record));
  find(".photos").append(...photos.map((photo) => photo.element));
  showSummary();

  return {
    take,
    clear() {
      photos.splice(0).forEach((photo) => photo.discard());
      form.reset();
      tell();
      showSettings();
    },
  };
}

function fingerprint({ name, file }) {
  return `${file.size} ${file.lastModified} ${name}`;
}

// Every pasted photo is called image.png, and a table needs a name for each. The name is added to `used`.
function unusedName(name, used) {
  let unused = name;
  for (let number = 2; used.has(unused.toLowerCase()); number++) unused = name.replace(/(\.[^./]*)?$/, ` (${number})$1`);
  used.add(unused.toLowerCase());
  return unused;
}
