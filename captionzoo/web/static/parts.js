// Pieces that the three screens share. Text from users and models only ever reaches the page as text, never as HTML.

import * as store from "./store.js";

export function fromTemplate(id) {
  return document.querySelector(`template#${id}`).content.cloneNode(true);
}

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Writing the same text again would make a screen reader repeat it, and move a field's caret.
export function setText(target, text) {
  const property = target.matches("input, textarea") ? "value" : "textContent";
  if (target[property] !== text) target[property] = text;
}

export function capitalised(text) {
  return text[0].toUpperCase() + text.slice(1);
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function listItems(texts) {
  return texts.map((textContent) => element("li", { textContent }));
}

// A radio button or a checkbox, inside its label.
export function choice(input, ...content) {
  return element("label", {}, element("input", { type: "radio", ...input }), ...content);
}

// Keeps `wanted` picked if it is among the options, and otherwise picks the first.
export function fillSelect(select, options, wanted) {
  select.replaceChildren(...options.map(({ key, name }) => new Option(name, key, false, key === wanted)));
}

export function showPicture(image, blob) {
  URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(blob);
}

export function dataUrl(blob) {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.readAsDataURL(blob);
  });
}

export function download(blob, name) {
  const link = element("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function copies(button, text) {
  const label = button.textContent;
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text());
    } catch {
      // Browsers keep that clipboard from pages that come over plain HTTP from another machine.
      const source = element("textarea", { value: text(), className: "unseen" });
      button.after(source);
      source.select();
      document.execCommand("copy");
      source.remove();
      button.focus();
    }
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = label), 1500);
  };
}

const arrivals = new WeakMap();
const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter(({ isIntersecting }) => isIntersecting)) {
      watcher.unobserve(target);
      arrivals.get(target)();
    }
  },
  { rootMargin: "400px" },
);

// Calls `arrived` once, when `target` is about to be scrolled to.
export function whenNear(target, arrived) {
  arrivals.set(target, arrived);
  watcher.observe(target);
}

// Wraps an async function so that calls never overlap, and the last one always runs.
export function latest(work) {
  let running = null;
  let stale = false;
  async function catchUp() {
    try {
      while (stale) {
        stale = false;
        await work();
      }
    } finally {
      running = null;
    }
  }
  return () => {
    stale = true;
    return (running ??= catchUp());
  };
}

// Fills a form's named controls from the store, and stores each change. `values` also holds a choice that this server
// does not offer, so that the choice is back when the server does.
export async function keptForm(form, key) {
  const values = (await store.get(key)) ?? {};
  for (const control of form.querySelectorAll("input[name], textarea[name]")) {
    if (control.name in values) control[control.type === "checkbox" ? "checked" : "value"] = values[control.name];
  }
  form.addEventListener("input", ({ target }) => {
    if (!target.name) return;
    values[target.name] = target.type === "checkbox" ? target.checked : target.value;
    store.put(key, values);
  });
  form.addEventListener("reset", () => Object.keys(values).forEach((name) => delete values[name]));
  return values;
}

export function isSame(one, other) {
  return JSON.stringify(one) === JSON.stringify(other);
}
