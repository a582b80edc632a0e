// Keeps work in the browser across reloads. IndexedDB, unlike localStorage, has room for files.

import { $ } from "./dom.js";

const STORE = "work";

function finished(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

async function open() {
  const request = indexedDB.open("cnpserve-playground", 1);
  request.onupgradeneeded = () => request.result.createObjectStore(STORE);
  return finished(request);
}

// The page works without storage, but says that it has none.
function sayNotKept() {
  $("not-kept").hidden = false;
}

const database = await open().catch(sayNotKept);

export function keep(name, value) {
  if (!database) return;
  const transaction = database.transaction(STORE, "readwrite");
  transaction.onabort = sayNotKept;
  transaction.objectStore(STORE).put(value, name);
  transaction.commit();
}

// What was kept under `name`, or undefined.
export async function recall(name) {
  if (!database) return undefined;
  return finished(database.transaction(STORE).objectStore(STORE).get(name)).catch(sayNotKept);
}
