// A sentence in, a sheet of candidates out, and an editor for the one that is picked.

import { json, picture, settings } from "./api.js";
import { Activity, latest, seeder, showPicture } from "./parts.js";

const BREAK = /(?<!\S)\|(?!\S)/;

export function startMeme(section) {
  const find = (selector) => section.querySelector(selector);
  const asked = find(".sentence").elements;
  const edited = find(".editor").elements;
  const activity = new Activity(find(".activity"), "meme");
  asked.emotion.append(...settings.emotions.map((name) => new Option(name[0].toUpperCase() + name.slice(1), name)));
  edited.template.append(...settings.templates.map((name) => new Option(name)));
  const seeded = seeder();

  const draw = latest(async () => {
    const caption = edited.caption.value.trimEnd().split("\n").join(" | ");
    try {
      showPicture(find(".editor img"), await picture("meme/draw", { caption, template: edited.template.value, format: edited.format.value }));
      find(".editor img").alt = edited.caption.value;
      find(".editor .problem").textContent = "";
    } catch (error) {
      find(".editor .problem").textContent = error.message;
    }
  });

  function tile({ caption, template, preview }) {
    const lines = caption.split(BREAK).map((line) => line.trim());
    const button = Object.assign(document.createElement("button"), { type: "button" });
    button.append(Object.assign(new Image(), { src: preview, alt: `${lines.join(", ")} (${template})` }));
    button.onclick = () => {
      for (const other of find(".sheet").children) other.ariaPressed = String(other === button);
      edited.caption.value = lines.join("\n");
      edited.template.value = template;
      draw();
    };
    return button;
  }

  async function make() {
    const request = { text: asked.text.value, emotion: asked.emotion.value || null, exact: asked.exact.checked, count: 9 };
    const { memes } = await json("meme", seeded(request));
    find(".sheet").replaceChildren(...memes.map(tile));
    find(".sheet").firstChild.click();
    find(".memes").hidden = false;
  }

  find(".sentence").onsubmit = (event) => {
    event.preventDefault();
    activity.during("Making memes", make, find(".sentence .primary"));
  };
  find(".editor").oninput = draw;
  find(".editor").onsubmit = async (event) => {
    event.preventDefault();
    await draw();
    if (find(".editor .problem").textContent) return;
    const download = `${edited.template.value}.${edited.format.value}`;
    Object.assign(document.createElement("a"), { href: find(".editor img").src, download }).click();
  };
}
