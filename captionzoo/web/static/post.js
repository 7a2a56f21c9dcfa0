// The Post screen. Each brief that is sent gets a card of its own, which keeps its posts and the user's edits.

import { json, server, settings } from "./api.js";
import { Attachment, base64 } from "./files.js";
import { capitalised, Card, choice, copies, fillSelect, fromTemplate, isSame, keptForm, latest, listItems, nextSeed, setText } from "./parts.js";
import * as store from "./store.js";
import { Queue, Work } from "./work.js";

export async function startPost(section) {
  const find = (selector) => section.querySelector(selector);
  const form = find("form");
  const fields = form.elements;
  const values = await keptForm(form, "post/form");
  const attachment = new Attachment(find(".attachment"), "post/photo");
  let rounds = [];
  const screen = {
    queue: new Queue(1),
    platform: () => settings.platforms.find(({ key }) => key === fields.platform.value),
    add(request, labels) {
      const earlier = rounds.find(({ record }) => !record.posts && isSame(record.request, request));
      const seed = nextSeed(rounds.map(({ record }) => record), request);
      const round = earlier ?? new Round(screen, { id: store.newId(), request, labels, seed, writing: {} });
      if (!earlier) {
        rounds.push(round);
        find(".rounds").prepend(round.element);
      }
      if (!round.record.writing.isWaiting) round.work.start();
      round.element.scrollIntoView({ block: "nearest" });
    },
    removed: (round) => (rounds = rounds.filter((each) => each !== round)),
  };

  const voice = () => settings.voices.find(({ key }) => key === values.voice) ?? settings.voices[0];

  function showSettings() {
    find(".voices").replaceChildren(...settings.voices.map(({ key, name }) =>
      choice({ name: "voice", value: key, checked: key === voice().key }, capitalised(name))));
    fillSelect(fields.platform, settings.platforms, values.platform);
    find(".standing").hidden = !settings.standing_tags.length;
    find(".standing .chips").replaceChildren(...settings.standing_tags.map((tag) =>
      choice({ type: "checkbox", name: `standing ${tag}`, checked: values[`standing ${tag}`] ?? true }, tag)));
    showForm();
    rounds.forEach((round) => round.count());
  }

  function showForm() {
    setText(find(".traits"), capitalised(voice().traits.join(", ")));
    check();
  }

  function brief() {
    return {
      about: fields.about.value,
      voice: voice().key,
      platform: fields.platform.value,
      hashtags: [fields.hashtags.value],
      mentions: [fields.mentions.value],
      urls: [fields.urls.value],
      entities: fields.entities.value.split("\n"),
      leave_out: settings.standing_tags.filter((tag) => values[`standing ${tag}`] === false),
    };
  }

  const problem = find("form > .problem");
  const check = latest(async () => {
    const { warnings = [], message = "" } = await json("post/check", brief()).catch((error) => error);
    setText(problem, message);
    find("form > .warnings").replaceChildren(...listItems(warnings));
  });

  form.onchange = ({ target }) => {
    showForm();
    if (target === fields.platform) rounds.forEach((round) => round.count());
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    await attachment.ready;
    if (!fields.about.value.trim() && !attachment.photo) return setText(problem, "There is nothing to write about. Type a line, or add a photo.");
    if (!server.isAway) {
      await check();
      if (problem.textContent) return;
    }
    screen.add({ ...brief(), photo: attachment.photo }, { voice: capitalised(voice().name), platform: screen.platform().name });
  };
  server.addEventListener("settings", showSettings);

  showSettings();
  find("details").open = Boolean(values.mentions || values.urls || values.entities);
  await attachment.restore();
  rounds = (await store.getAll("post/round/")).map((record) => new Round(screen, record));
  find(".rounds").append(...rounds.map((round) => round.element).reverse());

  return {
    take: (files) => attachment.take(files),
    clear() {
      rounds.splice(0).forEach((round) => round.discard());
      attachment.clear();
      form.reset();
      showSettings();
    },
  };
}

// One brief, and the posts that were written for it.
class Round extends Card {
  counters = [];

  constructor(screen, record) {
    super("round", `post/round/${record.id}`, record, screen.removed);
    this.screen = screen;
    this.work = new Work({
      holder: this.find(".writing"),
      queue: screen.queue,
      job: "post",
      doing: "Writing",
      state: record.writing,
      perform: (options) => this.write(options),
      changed: () => this.save(),
    });
    const { about, photo } = record.request;
    this.find("h2 span").textContent = about.trim() || photo.name;
    if (photo) Object.assign(this.find("img"), { src: photo.url, hidden: false });
    this.find(".insist").onclick = () => screen.add({ ...record.request, keep_voice: true }, record.labels);
    this.show();
  }

  async write(options) {
    const { photo, ...brief } = this.record.request;
    const { posts, model, overruled } = await json("post", { ...brief, picture: base64(photo), seed: this.record.seed }, options);
    Object.assign(this.record, { posts, model, overruled, altText: photo ? posts[0].description : null });
    this.show();
  }

  show() {
    const { record } = this;
    const { voice, platform } = record.labels;
    const origin = [record.overruled ? "Notice" : voice, platform, record.model && `from ${record.model}`];
    this.find(".source").textContent = origin.filter(Boolean).join(" · ");
    this.find(".insist").hidden = !record.overruled;
    if (!record.posts) return;
    const shared = record.posts[0].warnings.filter((warning) => record.posts.every(({ warnings }) => warnings.includes(warning)));
    this.find(".warnings").replaceChildren(...listItems(shared));
    record.posts.forEach((post, index) => {
      const draft = this.addDraft(post.last_resort ? "Your own words, with the tags" : `Post ${index + 1}`, post, "caption");
      draft.querySelector(".warnings").append(...listItems(post.warnings.filter((warning) => !shared.includes(warning))));
      this.counters.push(counter(draft, this.screen.platform));
    });
    if (record.altText !== null) this.addDraft("Alt text", record, "altText");
    this.count();
  }

  // An editor for the text in `owner[field]`.
  addDraft(title, owner, field) {
    const draft = fromTemplate("draft").firstElementChild;
    const editor = Object.assign(draft.querySelector("textarea"), { value: owner[field] });
    editor.oninput = () => {
      owner[field] = editor.value;
      this.save();
    };
    draft.querySelector(".title").textContent = title;
    copies(draft.querySelector(".copy"), () => editor.value);
    return this.find(".drafts").appendChild(draft);
  }

  count() {
    this.counters.forEach((count) => count());
  }
}

// Keeps a draft's length and tags checked against the chosen platform, and returns the function that does so.
function counter(draft, platform) {
  const editor = draft.querySelector("textarea");
  const figure = draft.querySelector(".count");
  const count = latest(async () => {
    const { key, name } = platform();
    try {
      const { length, limit, unit, problems } = await json("post/length", { text: editor.value, platform: key });
      const excess = length > limit ? `, ${(length - limit).toLocaleString("en")} too many` : "";
      figure.textContent = `${name}: ${length.toLocaleString("en")} of ${limit.toLocaleString("en")} ${unit}${excess}`;
      figure.classList.toggle("over", length > limit);
      setText(draft.querySelector(".problem"), problems.join(" "));
    } catch (error) {
      figure.textContent = error.message;
    }
  });
  editor.addEventListener("input", count);
  return count;
}
