// Everything that talks to the service is a job. Jobs run one at a time, so replies cannot overtake
// each other, and the page shows that it is busy, or what failed.

import { $ } from "./dom.js";

const waiting = new Set();
let running = false;
let failed = null;

function showError(error, job) {
  failed = error?.passing || error?.problem?.status >= 500 ? job : null;
  $("error-text").textContent = error?.message ?? "";
  $("retry").hidden = !failed;
  $("error").hidden = !error;
  // The message must not cover the box in which the mistake was made.
  if (error && !failed) document.querySelector("input:focus")?.scrollIntoView({ block: "nearest" });
}

// A job that is already waiting is not added again, so a burst of clicks costs one refresh.
export async function act(job) {
  waiting.add(job);
  if (running) return;
  running = true;
  document.body.ariaBusy = "true";
  for (const next of waiting) {
    waiting.delete(next);
    try {
      await next();
      showError(null);
    } catch (error) {
      showError(error, next);
    }
  }
  running = false;
  document.body.ariaBusy = "false";
}

export const isWaiting = (job) => waiting.has(job);

// Makes the job that brings a tab's answers up to date. If it fails, the old answers are greyed.
export function refresher(section, update) {
  return async () => {
    try {
      await update();
      section.classList.remove("stale");
    } catch (error) {
      section.classList.add("stale");
      throw error;
    }
  };
}

// Makes a job that runs `save` only on answers that are up to date.
export function afterRefresh(refresh, save) {
  return async function job() {
    await refresh();
    if (isWaiting(refresh)) act(job);
    else save();
  };
}

function retry() {
  if (failed) act(failed);
}

$("retry").onclick = retry;
$("dismiss").onclick = () => ($("error").hidden = true);
addEventListener("online", retry);
