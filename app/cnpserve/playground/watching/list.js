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

export const isAlarm = ({ status }) => Object.hasOwn(ALARMS, status?.state);
export const calendarOf = ({ timezone }) => new Calendar(timezone ?? "UTC");

// When a session's alarm began, in Unix seconds; null if it has none.
export const alarmStart = (session) => (isAlarm(session) ? secondsOf(session.status.since) : null);

async function listed(ask, filters, count) {
  const found = [];
  let cursor = "";
  for (let page = 0; page < MOST_PAGES && cursor !== null && found.length < count; page += 1) {
    const limit = Math.min(count - found.length, LONGEST_PAGE);
    const query = Object.entries({ watch: true, ...filters, limit, cursor })
      .filter(([, value]) => value)
      .map(([name, value]) => `${name}=${encodeURIComponent(value)}`);
    const reply = await ask(`sessions?${query.join("&")}`);
    found.push(...reply.sessions);
    cursor = reply.next_cursor;
  }
  return { found, more: cursor !== null };
}

// About `count` sessions. Alarms come first, even those that a long list would not reach.
export async function findSessions(ask, tag, count) {
  const { found, more } = await listed(ask, { tag }, count);
  const alarms = more
    ? (await listed(ask, { tag, state: "alarm" }, count)).found
    : found.filter(isAlarm);
  const byId = new Map([...alarms, ...found].map((session) => [session.id, session]));
  return { sessions: [...byId.values()], more };
}

function stateText(session) {
  const { status, problem } = session;
  if (!status) return problem?.detail ?? "No status";
  const since = alarmStart(session);
  const words = STATES[status.state] ?? status.state;
  return since === null ? words : `${words}, since ${calendarOf(session).text(since)}`;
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
  const look = isAlarm(session) || !status ? "alarm" : status.state;
  const details = Object.entries(tags ?? {}).map((pair) => pair.join(":"));
  if (status) details.unshift(readingText(status));
  const button = element(
    "button",
    { ariaCurrent: String(isChosen), onclick },
    element("strong", {}, id),
    element("span", { className: `state ${look}` }, stateText(session)),
    element("span", { className: "status" }, details.join(" · ")),
  );
  return element("li", {}, button);
}
