// A brief in, posts out, each with its length as the platform counts it.

import { json, picture, settings } from "./api.js";
import { Activity, copies, fromTemplate, latest, offer, seeder, showPicture } from "./parts.js";

export function startPost(section) {
  const find = (selector) => section.querySelector(selector);
  const form = find("form");
  const fields = form.elements;
  const activity = new Activity(find(".activity"), "post");
  let voice = "";
  let photo = null;
  let attaching = null;
  let counters = [];
  const seeded = seeder();

  const voices = settings.voices;
  offer(find(".voices"), voices.map(({ name }) => name), (index) => {
    voice = voices[index].key;
    find(".traits").textContent = voices[index].traits.join(", ");
  });
  fields.platform.append(...settings.platforms.map(({ key, name }) => new Option(name, key)));
  fields.platform.onchange = () => counters.forEach((count) => count());

  function attach(preview, name) {
    photo = preview;
    if (preview) showPicture(find(".attached img"), preview);
    find(".attached span").textContent = name;
    find(".attached").hidden = !preview;
    find(".drop").hidden = Boolean(preview);
    find(preview ? ".attached button" : ".drop input").focus();
  }
  find(".attached button").onclick = () => attach(null, "");

  async function upload(file) {
    activity.fail("");
    try {
      attach(await picture("preview", file), file.name);
    } catch (error) {
      activity.fail(`${file.name}: ${error.message}`);
      find(".activity").scrollIntoView({ block: "nearest" });
    }
  }

  async function write() {
    await attaching; // or a quick press would leave the photo out
    const brief = {
      about: fields.about.value,
      voice,
      platform: fields.platform.value,
      hashtags: [fields.hashtags.value],
      mentions: [fields.mentions.value],
      urls: [fields.urls.value],
      entities: fields.entities.value.split("\n"),
      picture: photo && (await base64(photo)),
    };
    const { posts } = await json("post", seeded(brief));

    const drafts = posts.map(({ caption, warnings, last_resort: isLastResort }, index) =>
      draft(isLastResort ? "Your own words, with the tags" : `Post ${index + 1}`, caption, warnings));
    counters = drafts.map((each) => counter(each, fields.platform));
    if (brief.picture) drafts.push(draft("Alt text", posts[0].description, []));
    find(".posts").replaceChildren(...drafts);
    drafts[0].scrollIntoView({ block: "nearest" });
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    activity.during("Writing", write, find(".primary"));
    find(".activity").scrollIntoView({ block: "nearest" });
  };
  return ([file]) => (attaching = upload(file));
}

function draft(title, text, warnings) {
  const card = fromTemplate("draft").firstElementChild;
  const editor = card.querySelector("textarea");
  card.querySelector(".title").textContent = title;
  editor.value = text;
  card.querySelector(".warnings").append(...warnings.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
  copies(card.querySelector(".copy"), () => editor.value);
  return card;
}

// Keeps a draft's count up to date, and returns the function that does so.
function counter(card, platform) {
  const editor = card.querySelector("textarea");
  const figure = card.querySelector(".count");
  const count = latest(async () => {
    try {
      const { length, limit, unit } = await json("post/length", { text: editor.value, platform: platform.value });
      const excess = length > limit ? `: ${(length - limit).toLocaleString("en")} too many` : "";
      figure.textContent = `${length.toLocaleString("en")} of ${limit.toLocaleString("en")} ${unit}${excess}`;
      figure.classList.toggle("over", length > limit);
    } catch (error) {
      figure.textContent = error.message;
    }
  });
  editor.oninput = count;
  count();
  return count;
}

function base64(blob) {
  return new Promise((done) => {
    const reader = new FileReader();
    reader.onload = () => done(reader.result.split(",")[1]);
    reader.readAsDataURL(blob);
  });
}
