// Starts the page, and switches between its tabs.
//
// A tab exports `refresh`, the job that brings its answers up to date, and may export `restore`,
// which takes up the work of an earlier visit.

import { $ } from "./page/dom.js";
import { act } from "./page/jobs.js";
import { showCommandsOf } from "./service/commands.js";
import { watchKey } from "./service/key.js";
import * as characters from "./tabs/characters.js";
import * as curve from "./tabs/curve.js";
import * as image from "./tabs/image.js";
import * as map from "./tabs/map.js";
import * as watched from "./tabs/watched.js";

const TABS = { curve, map, watched, image, characters };

function openTab() {
  const name = location.hash.slice(1).replace("tab-", "");
  return Object.hasOwn(TABS, name) ? name : "curve";
}

function showTab() {
  for (const link of document.querySelectorAll("[data-tab]")) {
    const open = link.dataset.tab === openTab();
    link.ariaCurrent = String(open);
    $(link.dataset.tab).hidden = !open;
  }
  showCommandsOf(openTab());
}

const refreshTab = () => act(TABS[openTab()].refresh);

function switchTab() {
  showTab();
  refreshTab();
}

// No form leaves the page, and nor does a file that is dropped beside its target.
for (const type of ["submit", "dragover", "drop"]) {
  addEventListener(type, (event) => event.preventDefault());
}

await Promise.all(Object.values(TABS).map((tab) => tab.restore?.()));
for (const link of document.querySelectorAll("[data-tab]")) {
  link.onclick = () => {
    history.replaceState(null, "", `#tab-${link.dataset.tab}`);
    switchTab();
  };
}
addEventListener("hashchange", switchTab);
showTab();
watchKey(refreshTab, watched.forget);
