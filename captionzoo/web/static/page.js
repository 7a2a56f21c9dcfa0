// Starts the three jobs, switches between them, and hands dropped and pasted files to the one on show.

import { loadSettings } from "./api.js";
import { startCaption } from "./caption.js";
import { startMeme } from "./meme.js";
import { startPost } from "./post.js";

const starters = { caption: startCaption, post: startPost, meme: startMeme };
const fileTakers = {};

function currentJob() {
  const named = location.hash.slice(1);
  return Object.hasOwn(starters, named) ? named : "caption";
}

function showCurrentJob() {
  for (const section of document.querySelectorAll("section")) section.hidden = section.dataset.job !== currentJob();
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${currentJob()}` ? "page" : null;
}

function takeFiles(event, files) {
  if (!files.length) return;
  event.preventDefault();
  fileTakers[currentJob()]?.([...files]);
}

addEventListener("paste", (event) => {
  // Office programs copy a picture of the text beside the text itself.
  const isTyping = event.target.matches?.("textarea, input:not([type])") && event.clipboardData.types.includes("text/plain");
  if (!isTyping) takeFiles(event, event.clipboardData.files);
});
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
for (const end of ["dragleave", "drop"]) addEventListener(end, () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => takeFiles(event, event.dataTransfer.files));
for (const chooser of document.querySelectorAll("input[type=file]")) {
  chooser.onchange = (event) => {
    takeFiles(event, chooser.files);
    chooser.value = ""; // so that the same file can be chosen again
  };
}

try {
  await loadSettings();
  for (const [job, start] of Object.entries(starters)) fileTakers[job] = start(document.querySelector(`[data-job=${job}]`));
  addEventListener("hashchange", showCurrentJob);
  showCurrentJob();
} catch (error) {
  document.querySelector("#page-problem").textContent = error.message;
}
