// The questions about a file's series: its past, its forecast and its track record.

import { secondsOf } from "../plots/calendar.js";
import { within } from "../plots/numbers.js";
import { driversOf } from "./session.js";

// A session keeps 3,072 distinct x apart, which a stretch and its two margins stay within.
const STRETCH = 2048;
const MARGIN = 500;
const MOST_STRETCHES = 8;
const MOST_POINTS_IN_A_STRETCH = 50_000;

// A question at `x`, with the drivers that the file has there.
export function questionAt(x, { points, source }) {
  if (!source?.drivers) return { x };
  const rows = new Map([...source.planned, ...points].map((row) => [row.x, row]));
  const there = x.map((place) => rows.get(place));
  return { x, drivers: driversOf(source.drivers, there) };
}

// The targets in parts, of which each older one has the range of x that lies `around` it.
function stretchesOf({ xs }, targets) {
  const parts = [];
  for (let stop = xs.length; stop > 0; stop -= STRETCH) {
    const [low = -Infinity, high = Infinity] = [xs[stop - STRETCH], xs[stop]];
    const x = targets.filter((target) => low <= target && target < high);
    const last = Math.min(xs.length - 1, Math.max(stop, STRETCH) + MARGIN);
    const around = [xs[Math.max(0, stop - STRETCH - MARGIN)], xs[last]];
    if (x.length) parts.push({ x, around: stop < xs.length && around });
  }
  return parts;
}

// A session pools a long file's old points, so each old stretch is answered from its own.
export async function askPast(session, work, series, view, interval) {
  const targets = series.targets(view);
  let parts = series.xs.length > STRETCH + 2 * MARGIN ? stretchesOf(series, targets) : [];
  const tooWide = parts.length > MOST_STRETCHES;
  if (tooWide || !parts.length) parts = [{ x: targets }];
  const replies = [];
  for (const { x, around } of parts) {
    const question = { ...questionAt(x, work), interval };
    const near = around && work.points.filter((point) => within(point.x, around));
    const alone = near && near.length <= MOST_POINTS_IN_A_STRETCH;
    const reply = await (alone
      ? session.askOf(near, question)
      : session.ask("predictions", question));
    for (const warning of reply.warnings)
      if (warning.code === "drivers_unknown") warning.code = "past_drivers_unknown";
    replies.push({ ...reply, x });
  }
  if (tooWide) replies[0].warnings.push({ code: "zoom_in" });
  return replies;
}

export async function askAhead(session, work, ahead, interval) {
  const reply = await session.ask("predictions", { ahead, open_only: true, interval });
  if (!work.source.drivers) return reply;
  // Only now is it known at which x the drivers are wanted.
  const x = reply.x.map(secondsOf);
  return { ...(await session.ask("predictions", { ...questionAt(x, work), interval })), x };
}

// A backtest, with each of its forecasts as a line; null if the file is too short for one.
export async function askRecord(session, ahead, interval) {
  const record = await session.ask("backtests", { ahead, interval }).catch((error) => {
    if (error.problem?.code !== "too_little_history") throw error;
  });
  if (!record) return null;
  const lines = [...new Set(record.rows.map((row) => row.as_of))].map((moment) => {
    const rows = record.rows.filter((row) => row.as_of === moment);
    return { x: rows.map(({ x }) => x), y: rows.map(({ mean }) => mean), kind: "past-forecast" };
  });
  return { ...record, lines };
}
