// What the user adds, picks and edits, kept in this browser's IndexedDB and nowhere else.

const DATABASE = "captionzoo";
const VERSION = 1;
const STORE = "work"; // each key starts with its screen's name, such as "post/"

let database = null;
let isHandedOver = false;

export async function openStore() {
  try {
    const opening = indexedDB.open(DATABASE, VERSION);
    opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
    database = await outcome(opening);
  } catch {
    warnOfLoss();
  }
}

// From now on another tab writes, and this one's stale copies must not undo that.
export function handOver() {
  isHandedOver = true;
}

// Says whether the browser took it.
export async function put(key, value) {
  try {
    await write((store) => store.put(value, key));
    return true;
  } catch {
    warnOfLoss();
    return false;
  }
}

export async function get(key) {
  return database ? outcome(reading().get(key)) : undefined;
}

export async function getAll(prefix) {
  return database ? outcome(reading().getAll(startingWith(prefix))) : [];
}

export async function removeAll(prefix) {
  if (database) await write((store) => store.delete(startingWith(prefix)));
}

function write(change) {
  if (isHandedOver) return;
  const transaction = database.transaction(STORE, "readwrite");
  change(transaction.objectStore(STORE));
  transaction.commit(); // at once, so that a reload right after a keystroke loses nothing
  return new Promise((resolve, reject) => Object.assign(transaction, { oncomplete: resolve, onabort: reject }));
}

function reading() {
  return database.transaction(STORE).objectStore(STORE);
}

function startingWith(prefix) {
  return IDBKeyRange.bound(prefix, `${prefix}\uffff`);
}

function outcome(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

function warnOfLoss() {
  document.querySelector("#storage-problem").textContent =
    "This browser cannot keep your work: its storage is full or switched off. Copy or download it before you leave.";
}

let lastId = 0;

// Ids sort in the order that they were made in, and none is the start of another.
export function newId() {
  lastId = Math.max(lastId + 1, Date.now() * 1000);
  return String(lastId).padStart(17, "0");
}
