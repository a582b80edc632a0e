// The Watched tab: the service's watched sessions, each with its status, and one with its curve.

import { $, valuesOf } from "../page/dom.js";
import { act, refresher } from "../page/jobs.js";
import { keep, recall } from "../page/storage.js";
import { showWarnings } from "../page/warnings.js";
import { HOUR } from "../plots/calendar.js";
import { Chart } from "../plots/chart.js";
import { counted } from "../plots/numbers.js";
import { call, randomId } from "../service/api.js";
import { setCommands } from "../service/commands.js";
import { showHistory } from "../watching/history.js";
import { faultOf, findSessions, isAlarm, rowOf } from "../watching/list.js";
import { sensors } from "./examples.js";

const REFRESH_MS = 30_000;
const ROWS_AT_FIRST = 50;
const EXAMPLE_PREFIX = "playground-example-";
const WITHOUT_DRIVERS = { drivers_unknown: "Where the drivers are not known, the band is wider." };

const form = $("watched-settings");
const chart = new Chart($("watched-chart"), "watched-plot", { onZoom: () => act(refresh) });
let rowsWanted = ROWS_AT_FIRST;
let sessions = [];
let chosen = null; // An id.
let requests = []; // Those of the latest refresh.

function ask(path, body) {
  const request = { method: body ? "POST" : "GET", path, body };
  requests.push(request);
  return call(request);
}

function showList(more) {
  const list = $("watched-list");
  const hadFocus = list.contains(document.activeElement);
  const row = (session) => rowOf(session, session.id === chosen, () => choose(session.id));
  list.replaceChildren(...sessions.slice(0, rowsWanted).map(row));
  if (hadFocus) list.querySelector("[aria-current=true]")?.focus({ preventScroll: true });
  const found = (more ? "The first " : "") + counted(sessions.length, "session");
  const alarms = sessions.filter(isAlarm).length;
  const time = new Date().toISOString().slice(11, 19);
  $("watched-status").textContent = `${found}, ${alarms} in alarm, at ${time} (UTC)`;
  $("watched-more").hidden = !more && sessions.length <= rowsWanted;
  $("watched-work").hidden = !sessions.length;
  $("watched-empty").hidden = Boolean(sessions.length || Object.values(valuesOf(form)).join(""));
  $("watched-remove").hidden = !sessions.some(({ id }) => id.startsWith(EXAMPLE_PREFIX));
}

// Offers to accept a shift as the new normal, or to take that back.
function showAccepting(session) {
  const shift = faultOf(session)?.state === "shift";
  const body = { accepted_until: shift ? session.status.last.x : null };
  const accept = async () => {
    await call({ method: "PATCH", path: `sessions/${session.id}`, body });
    act(refresh);
  };
  Object.assign($("watched-accept"), {
    hidden: !shift && (session.accepted_until ?? null) === null,
    textContent: shift ? "Accept the new level" : "Take back the accepted level",
    onclick: ({ detail }) => detail < 2 && act(accept),
  });
}

export const refresh = refresher($("watched"), async () => {
  requests = [];
  const found = await findSessions(ask, valuesOf(form), rowsWanted);
  sessions = found.sessions;
  const session = sessions.find(({ id }) => id === chosen) ?? sessions[0] ?? {};
  chosen = session.id;
  showList(found.more);
  const warnings = session.count ? await showHistory(ask, chart, session) : [];
  $("watched-title").textContent = session.id ?? "";
  $("watched-chart").hidden = !session.count;
  $("watched-course").hidden = !faultOf(session);
  showAccepting(session);
  // The usual course is meant to go on far past its readings.
  const said = warnings.filter(({ code }) => !["extrapolation", "history_reduced"].includes(code));
  showWarnings($("watched-warnings"), said, WITHOUT_DRIVERS);
  setCommands("watched", requests);
});

// Takes an owner's sessions off the page.
export function forget() {
  $("watched-work").hidden = true;
  $("watched-status").textContent = "";
  setCommands("watched", []);
}

function choose(id) {
  chosen = id;
  keep("watched", id);
  $("watched-curve").scrollIntoView({ block: "nearest" });
  act(refresh);
}

async function addExamples() {
  const suffix = randomId().slice(0, 4);
  for (const [name, points] of Object.entries(sensors(Date.now() / 1000))) {
    const path = `sessions/${EXAMPLE_PREFIX}${name}-${suffix}`;
    const options = { watch: true, tags: { source: "playground" }, ttl_seconds: HOUR };
    const body = { x: points.map(({ x }) => x), y: points.map(({ y }) => y) };
    await call({ method: "PUT", path, body: options });
    await call({ method: "POST", path: `${path}/context`, body, key: randomId() });
  }
  act(refresh);
}

async function removeExamples() {
  for (const { id } of sessions.filter((each) => each.id.startsWith(EXAMPLE_PREFIX))) {
    await call({ method: "DELETE", path: `sessions/${id}` }).catch((error) => {
      if (error.problem?.code !== "session_not_found") throw error;
    });
  }
  act(refresh);
}

export async function restore() {
  chosen = await recall("watched");
  setInterval(() => {
    if (!$("watched").hidden && !document.hidden) act(refresh);
  }, REFRESH_MS);
}

form.onchange = form.onsubmit = () => act(refresh);
$("watched-example").onclick = ({ detail }) => detail < 2 && act(addExamples);
$("watched-remove").onclick = () => act(removeExamples);
$("watched-more").onclick = () => {
  rowsWanted *= 2;
  act(refresh);
};
