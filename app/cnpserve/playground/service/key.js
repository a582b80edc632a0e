// The API key's field. It shows only where the service wants a key, which lasts as long as the tab.

import { $ } from "../page/dom.js";
import { act } from "../page/jobs.js";
import { apiKey, call } from "./api.js";

const KEPT_AS = "cnpserve-key";
const TYPING_PAUSE_MS = 500;

// Calls `proceed` once the service lets us in: at the start, and after each change of key.
// `leave` is called as soon as the key changes.
export function watchKey(proceed, leave) {
  async function check() {
    $("key-state").textContent = "";
    try {
      await call({ method: "GET", path: "sessions?limit=1" });
    } catch (error) {
      if (apiKey() && !error.passing) $("key-state").textContent = "✗ Wrong key";
      throw error;
    }
    proceed();
    if (apiKey()) {
      $("key-state").textContent = "✓ Accepted";
      sessionStorage.setItem(KEPT_AS, apiKey());
    }
  }

  let timer;
  $("key").oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => act(check), TYPING_PAUSE_MS);
    leave();
    sessionStorage.removeItem(KEPT_AS);
  };
  $("key-form").onsubmit = () => {
    clearTimeout(timer);
    act(check);
  };
  try {
    $("key").value = sessionStorage.getItem(KEPT_AS) ?? "";
  } catch {
    // Site data is blocked, which storage.js reports.
  }
  $("key-form").hidden = !apiKey();
  act(check);
}
