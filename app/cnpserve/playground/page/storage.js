// Keeps work in the browser across reloads. IndexedDB, unlike localStorage, has room for files.

import { randomId } from "../service/api.js";
import { $, option } from "./dom.js";

const STORE = "work";
const TAB_KEPT_AS = "cnpserve-tab";
const MOST_ON_A_SHELF = 10;
let browserTab;

function finished(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

// A tab's id is stored only between its pages, so that a duplicate of the tab gets another.
function identifyTab() {
  const withdraw = () => sessionStorage.removeItem(TAB_KEPT_AS);
  browserTab = sessionStorage.getItem(TAB_KEPT_AS) ?? randomId();
  withdraw();
  addEventListener("pageshow", withdraw);
  addEventListener("pagehide", () => sessionStorage.setItem(TAB_KEPT_AS, browserTab));
}

async function open() {
  identifyTab();
  const request = indexedDB.open("cnpserve-playground", 1);
  request.onupgradeneeded = () => request.result.createObjectStore(STORE);
  return finished(request);
}

// The page works without storage, but says that it has none.
function sayNotKept() {
  $("not-kept").hidden = false;
}

const database = await open().catch(sayNotKept);

// Does all of `apply(store)`, or none.
function change(apply) {
  if (!database) return;
  const transaction = database.transaction(STORE, "readwrite");
  transaction.onabort = sayNotKept;
  apply(transaction.objectStore(STORE));
  transaction.commit();
}

async function look(ask) {
  if (!database) return undefined;
  return finished(ask(database.transaction(STORE).objectStore(STORE))).catch(sayNotKept);
}

export const keep = (name, value) => change((store) => store.put(value, name));
export const recall = (name) => look((store) => store.get(name));
const forget = (keys) => change((store) => keys.forEach((key) => store.delete(key)));

// The latest pieces of one kind of work, each under a key [name, time, browser tab, title].
// A browser tab changes only its own piece. Any other can be taken up again from a menu.
export class Shelf {
  #shown = null;

  // `titleOf(work)` is empty for work that is not worth going back to.
  constructor(name, menu, titleOf, takeUp) {
    Object.assign(this, { name, menu, titleOf, takeUp });
  }

  // This browser tab's work, or else the latest, or else undefined.
  async recall() {
    const keys = await this.#keys();
    this.#shown = keys.findLast(([, , tab]) => tab === browserTab) ?? keys.at(-1);
    await this.#list();
    return this.#shown ? recall(this.#shown) : this.#adoptUnshelved();
  }

  keep(work) {
    const key = [this.name, Date.now(), browserTab, this.titleOf(work)];
    change((store) => {
      if (this.#shown?.[2] === browserTab) store.delete(this.#shown);
      store.put(work, key);
    });
    this.#shown = key;
    this.#list();
  }

  // Leaves the present work on the shelf, so that the next `keep` starts another piece.
  setAside() {
    if (this.#shown?.[3]) this.#shown = null;
  }

  async #keys() {
    const range = IDBKeyRange.bound([this.name, 0], [this.name, Infinity]);
    return (await look((store) => store.getAllKeys(range))) ?? [];
  }

  async #list() {
    const keys = (await this.#keys()).reverse();
    forget(keys.splice(MOST_ON_A_SHELF));
    const others = keys.filter((key) => key[3] && String(key) !== String(this.#shown));
    const when = (time) =>
      new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
    this.menu.replaceChildren(
      option("", "Undo…"),
      ...others.map(([, time, , title], index) => option(index, `${title} (${when(time)})`)),
      option("forget", "Forget all of these"),
    );
    this.menu.disabled = !others.length;
    this.menu.onchange = async ({ target: { value } }) => {
      if (value === "forget") forget(others);
      else await this.#goBack(others[value]);
      this.#list();
    };
  }

  async #goBack(key) {
    const work = await recall(key);
    if (!work) return; // Another browser tab has moved on from it.
    this.#shown = key;
    this.takeUp(work);
  }

  // Releases up to 0.2.0 kept one piece, in up to three parts.
  async #adoptUnshelved() {
    const names = ["", "-settings", "-file"].map((ending) => this.name + ending);
    const [main, settings, reading] = await Promise.all(names.map(recall));
    if (!main) return undefined;
    const work = { ...main, settings, reading };
    this.keep(work);
    forget(names);
    return work;
  }
}
