// A card for each photo, with its candidates and where the model looked.

import { json, picture, settings } from "./api.js";
import { Activity, copies, fromTemplate, latest, offer, showPicture } from "./parts.js";

const AT_ONCE = 4; // a browser opens six connections to a server, and the rest of the page needs some
const DARKEST = 0.8;

export function startCaption(section) {
  const run = section.querySelector("[name=run]");
  run.append(...settings.runs.map((name) => new Option(name)));
  run.parentElement.hidden = settings.runs.length < 2;
  const cards = new Set();
  const waiting = [];
  let busy = 0;

  function caption(...more) {
    waiting.push(...more);
    while (busy < AT_ONCE && waiting.length) {
      const card = waiting.shift();
      if (!cards.has(card)) continue;
      busy++;
      card.caption().finally(() => {
        busy--;
        caption();
      });
    }
  }

  run.onchange = () => caption(...cards);
  return (files) => {
    const added = files.map((file) => new Card(file, run));
    for (const card of added) {
      cards.add(card);
      card.find(".remove").onclick = () => {
        cards.delete(card);
        URL.revokeObjectURL(card.find("img").src);
        card.element.remove();
        section.querySelector("input[type=file]").focus({ preventScroll: true });
      };
    }
    section.querySelector(".photos").prepend(...added.map((card) => card.element));
    caption(...added);
  };
}

class Card {
  constructor(file, run) {
    this.file = file;
    this.element = fromTemplate("photo").firstElementChild;
    this.find = (selector) => this.element.querySelector(selector);
    this.find("h2").textContent = file.name;
    this.activity = new Activity(this.find(".activity"), "caption");
    this.caption = latest(() => this.activity.during("Captioning", () => this.fetchCaptions(run.value)));
    copies(this.find(".copy"), () => this.chosen.caption);
    const look = this.find(".look");
    look.onclick = () => {
      if (this.find(".looks").hidden) this.activity.during("Hiding each part of the photo in turn", () => this.fetchLooks(), look);
      else this.choose(this.chosen);
    };
  }

  async fetchCaptions(run) {
    this.find(".candidates").replaceChildren();
    this.find(".actions").hidden = true;
    this.choose(null);
    if (this.find(".frame").hidden) {
      // The server's copy, since browsers cannot show every format that it reads.
      showPicture(this.find("img"), await picture("preview", this.file));
      this.find(".frame").hidden = false;
    }
    const { candidates } = await json(`caption?${new URLSearchParams({ run })}`, this.file);
    const texts = candidates.map(({ caption }) => caption);
    offer(this.find(".candidates"), texts, (candidate) => this.choose({ run, candidate, caption: texts[candidate] }));
    this.find(".actions").hidden = false;
  }

  choose(chosen) {
    this.chosen = chosen;
    this.find("img").alt = chosen?.caption ?? "";
    this.showLooks(false);
    this.shade([[1]]);
  }

  async fetchLooks() {
    const asked = this.chosen;
    const { run, candidate } = asked;
    const { words } = await json(`looks?${new URLSearchParams({ run, candidate })}`, this.file);
    if (asked !== this.chosen) return;
    const brightness = words.map(({ light }) => light.flat().reduce((sum, cell) => sum + cell));
    const brightest = brightness.indexOf(Math.max(...brightness));
    offer(this.find(".looks .chips"), words.map(({ word }) => word), (index) => this.shade(words[index].light), brightest);
    this.showLooks(true);
  }

  showLooks(shown) {
    this.find(".looks").hidden = !shown;
    this.find(".look").ariaExpanded = String(shown);
  }

  // One pixel for each cell. The browser smooths them as it stretches the canvas over the photo.
  shade(light) {
    const canvas = Object.assign(this.find("canvas"), { width: light.length, height: light.length });
    const pixels = light.flat().flatMap((cell) => [0, 0, 0, 255 * DARKEST * (1 - cell)]);
    canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels), light.length), 0, 0);
  }
}
