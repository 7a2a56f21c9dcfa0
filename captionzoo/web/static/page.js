// Starts the three screens, switches between them, and hands dropped and pasted files to the one on show.

import { server, watchServer } from "./api.js";
import { startCaption } from "./caption.js";
import { chosenFiles, droppedFiles } from "./files.js";
import { startMeme } from "./meme.js";
import { setText } from "./parts.js";
import { startPost } from "./post.js";
import * as store from "./store.js";
import { Queue } from "./work.js";

const AWAY = "The server does not answer. Is “captionzoo serve” still running? Your work is kept, and goes on when it is back.";

const starters = { caption: startCaption, post: startPost, meme: startMeme };
const screens = {}; // each has `take(files)` and `clear()`

function currentJob() {
  const named = location.hash.slice(1);
  return Object.hasOwn(starters, named) ? named : "caption";
}

function showCurrentJob() {
  for (const section of document.querySelectorAll("section")) section.hidden = section.dataset.job !== currentJob();
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${currentJob()}` ? "page" : null;
}

function listenForFiles() {
  const current = () => screens[currentJob()];
  addEventListener("paste", (event) => {
    const { files, types } = event.clipboardData;
    // Office programs copy a picture of the text beside the text itself.
    const isTyping = event.target.matches?.("textarea, input:not([type])") && types.includes("text/plain");
    if (isTyping || !files.length) return;
    event.preventDefault();
    current().take(chosenFiles(files));
  });
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.add("dragging");
  });
  for (const end of ["dragleave", "drop"]) addEventListener(end, () => document.body.classList.remove("dragging"));
  addEventListener("drop", async (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    const screen = current();
    const problem = document.querySelector("#page-problem");
    problem.textContent = "";
    const files = await droppedFiles(event.dataTransfer).catch(() => null);
    if (files) screen.take(files);
    else problem.textContent = "The browser may not read all of that folder. Check its permissions, or choose the photos.";
  });
  for (const chooser of document.querySelectorAll("input[type=file]")) {
    chooser.onchange = () => {
      if (chooser.files.length) current().take(chosenFiles(chooser.files));
      chooser.value = ""; // so that the same file can be chosen again
    };
  }
}

function listenForClearing() {
  const dialog = document.querySelector("#clearing");
  for (const button of document.querySelectorAll(".clear")) button.onclick = () => dialog.showModal();
  dialog.onsubmit = ({ submitter }) => {
    for (const job of { screen: [currentJob()], all: Object.keys(screens) }[submitter.value] ?? []) {
      screens[job].clear();
      store.removeAll(`${job}/`);
    }
  };
}

// Two tabs would each write their own copy of a card over the other's edits, so only the newest one works.
function giveWayToNewerTabs() {
  const dialog = document.querySelector("#elsewhere");
  const tabs = new BroadcastChannel("captionzoo");
  tabs.postMessage("opened");
  tabs.onmessage = () => {
    store.handOver();
    Queue.haltAll();
    if (!dialog.open) dialog.showModal();
  };
  dialog.onclose = () => location.reload();
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
}

giveWayToNewerTabs();
server.addEventListener("status", () => setText(document.querySelector("#server-problem"), server.isAway ? AWAY : ""));
await Promise.all([store.openStore(), watchServer()]);
for (const [job, start] of Object.entries(starters)) screens[job] = await start(document.querySelector(`[data-job=${job}]`));
listenForFiles();
listenForClearing();
addEventListener("hashchange", showCurrentJob);
showCurrentJob();
