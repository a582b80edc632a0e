// Finds the watched sessions, and puts each one's status into words.

import { element } from "../page/dom.js";
import { Calendar, secondsOf } from "../plots/calendar.js";
import { numbers } from "../plots/numbers.js";

const ALARMS = {
  spike: "Spike: far from what was expected",
  shift: "Shift: off its usual course",
  stuck: "Stuck on one value",
  silent: "Silent: a reading is overdue",
};
const STATES = { ...ALARMS, learning: "Still learning", ok: "OK" };
const LONGEST_PAGE = 1000;
const MOST_PAGES = 10;

export const isAlarm = ({ status }) => !status || Object.hasOwn(ALARMS, status.state);
export const calendarOf = ({ timezone }) => new Calendar(timezone ?? "UTC");

// The status of what is wrong with the readings themselves, which a silence does not hide; or null.
export function faultOf({ status, last_status: atLastReading = status }) {
  return Object.hasOwn(ALARMS, atLastReading?.state) ? atLastReading : null;
}

// The sessions that are `wanted`, until there are over `count`, and whether the list goes on.
async function listed(ask, filters, wanted, count) {
  const found = [];
  let cursor = "";
  for (let page = 0; page < MOST_PAGES && cursor !== null && found.length <= count; page += 1) {
    const query = Object.entries({ watch: true, ...filters, limit: LONGEST_PAGE, cursor })
      .filter(([, value]) => value)
      .map(([name, value]) => `${name}=${encodeURIComponent(value)}`);
    const reply = await ask(`sessions?${query.join("&")}`);
    found.push(...reply.sessions.filter(wanted));
    cursor = reply.next_cursor;
  }
  return { found, more: cursor !== null };
}

// Faults come first, then other alarms, even those that a long list would not reach.
export async function findSessions(ask, filters, count) {
  const { name, state } = filters;
  const tag = filters.tag.trim().replace(/\s*[:=]\s*/, ":");
  const wanted = (session) =>
    session.id.toLowerCase().includes(name.trim().toLowerCase()) &&
    ["", session.status?.state, faultOf(session)?.state].includes(state);
  const { found, more } = await listed(ask, { tag }, wanted, count);
  const alarms = more
    ? (await listed(ask, { tag, state: "alarm" }, wanted, Infinity)).found
    : found.filter(isAlarm);
  const inOrder = [...alarms.filter(faultOf), ...alarms, ...found];
  return { sessions: [...new Map(inOrder.map((each) => [each.id, each])).values()], more };
}

function stateText(session, { state, since }) {
  const calendar = calendarOf(session);
  const words = STATES[state] ?? state;
  if (!Object.hasOwn(ALARMS, state)) return words;
  return `${words}, since ${calendar.text(secondsOf(since))} (${calendar.zoneName})`;
}

function stateLines(session) {
  const { status, last_status: atLastReading, problem } = session;
  const line = (look, text) => element("span", { className: `state ${look}` }, text);
  if (!status) return [line("alarm", problem?.detail ?? "No status")];
  const lineOf = (each, lead) =>
    line(Object.hasOwn(ALARMS, each.state) ? "alarm" : each.state, lead + stateText(session, each));
  const earlier = atLastReading ? [lineOf(atLastReading, "At its last reading: ")] : [];
  return [lineOf(status, ""), ...earlier];
}

function readingText({ last, expected }) {
  if (!last) return "No readings";
  if (!expected) return `Latest ${numbers.text(Number(last.y.toPrecision(10)))}`;
  const precision = (expected.upper - expected.lower) / 10;
  const [y, low, high] = [last.y, expected.lower, expected.upper].map((value) =>
    numbers.text(value, precision),
  );
  return `Latest ${y}, expected ${low} to ${high}`;
}

export function rowOf(session, isChosen, onclick) {
  const { id, status, tags } = session;
  const details = Object.entries(tags ?? {}).map((pair) => pair.join(":"));
  if (status) details.unshift(readingText(status));
  const button = element(
    "button",
    { ariaCurrent: String(isChosen), onclick },
    element("strong", {}, id),
    ...stateLines(session),
    element("span", { className: "status" }, details.join(" · ")),
  );
  return element("li", {}, button);
}
