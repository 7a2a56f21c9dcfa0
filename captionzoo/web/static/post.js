// The Post screen. Each brief that is sent gets a card of its own, which keeps its posts and the user's edits.

import { json, server, settings } from "./api.js";
import { RequestCard, RequestList } from "./cards.js";
import { Attachment, base64 } from "./files.js";
import { capitalised, choice, copies, fillSelect, fromTemplate, keptForm, latest, listItems, setText } from "./parts.js";

export async function startPost(section) {
  const find = (selector) => section.querySelector(selector);
  const form = find("form");
  const fields = form.elements;
  const values = await keptForm(form, "post/form");
  const attachment = new Attachment(find(".attachment"), "post/photo");
  const rounds = new RequestList(find(".rounds"), "post", (record) => new Round(rounds, record, platform));
  const platform = () => settings.platforms.find(({ key }) => key === fields.platform.value);
  const voice = () => settings.voices.find(({ key }) => key === values.voice) ?? settings.voices[0];

  function showSettings() {
    find(".voices").replaceChildren(...settings.voices.map(({ key, name }) =>
      choice({ name: "voice", value: key, checked: key === voice().key }, capitalised(name))));
    fillSelect(fields.platform, settings.platforms, values.platform);
    find(".standing").hidden = !settings.standing_tags.length;
    find(".standing .chips").replaceChildren(...settings.standing_tags.map((tag) =>
      choice({ type: "checkbox", name: `standing ${tag}`, checked: values[`standing ${tag}`] ?? true }, tag)));
    showForm();
    rounds.cards.forEach((round) => round.count());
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
    if (target === fields.platform) rounds.cards.forEach((round) => round.count());
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    await attachment.ready;
    if (!fields.about.value.trim() && !attachment.photo) return setText(problem, "There is nothing to write about. Type a line, or add a photo.");
    if (!server.isAway) {
      await check();
      if (problem.textContent) return;
    }
    rounds.send({ ...brief(), photo: attachment.photo }, { labels: { voice: capitalised(voice().name), platform: platform().name } });
  };
  server.addEventListener("settings", showSettings);

  showSettings();
  find("details").open = Boolean(values.mentions || values.urls || values.entities);
  await attachment.restore();
  await rounds.restore();

  return {
    take: (files) => attachment.take(files),
    clear() {
      rounds.clear();
      attachment.clear();
      form.reset();
      showSettings();
    },
  };
}

// One brief, and the posts that were written for it.
class Round extends RequestCard {
  counters = [];

  constructor(rounds, record, platform) {
    super("round", rounds, record, "Writing");
    this.platform = platform;
    const { about, photo } = record.request;
    this.find("h2 span").textContent = about.trim() || photo.name;
    if (photo) Object.assign(this.find("img"), { src: photo.url, hidden: false });
    this.find(".insist").onclick = () => rounds.send({ ...record.request, keep_voice: true }, { labels: record.labels });
    this.show();
  }

  async ask(options) {
    const { photo, ...brief } = this.record.request;
    this.record.answer = await json("post", { ...brief, picture: base64(photo), seed: this.record.seed }, options);
    this.show();
  }

  show() {
    const { request, labels, answer } = this.record;
    const origin = [answer?.overruled ? "Notice" : labels.voice, labels.platform, answer && `from ${answer.model}`];
    this.find(".source").textContent = origin.filter(Boolean).join(" · ");
    if (!answer) return;
    const { posts, overruled } = answer;
    this.find(".insist").hidden = !overruled;
    const shared = posts[0].warnings.filter((warning) => posts.every(({ warnings }) => warnings.includes(warning)));
    this.find(".warnings").replaceChildren(...listItems(shared));
    posts.forEach((post, index) => {
      const draft = this.addDraft(post.last_resort ? "Your own words, with the tags" : `Post ${index + 1}`, post, "caption");
      draft.querySelector(".warnings").append(...listItems(post.warnings.filter((warning) => !shared.includes(warning))));
      this.counters.push(counter(draft, this.platform));
    });
    if (request.photo) this.addDraft("Alt text", posts[0], "description");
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
