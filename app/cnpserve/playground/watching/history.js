// Charts what a watched session holds, with its alarm and a short forecast.

import { secondsOf } from "../plots/calendar.js";
import { padded } from "../plots/numbers.js";
import { Series, curveOf } from "../plots/series.js";
import { alarmStart, calendarOf } from "./list.js";

const READINGS_AT_FIRST = 200;
const STEPS_AHEAD = 24;
const SHARE = 0.9;

// Gives the curve's warnings.
export async function showHistory(ask, chart, session) {
  const path = `sessions/${session.id}`;
  const held = await ask(`${path}/context`);
  const points = held.x.map((x, index) => ({ x: secondsOf(x), y: held.y[index] }));
  const series = new Series(points, true);
  // Old readings may be pooled, so only the latest show the step.
  const { first, step } = new Series(points.slice(-READINGS_AT_FIRST), true);
  const ahead = STEPS_AHEAD * step;
  const whole = padded([series.first, series.last + ahead], 0.01);
  const since = alarmStart(session);
  const shaded = [{ from: series.last, label: "forecast" }];
  if (since !== null) {
    const { state } = session.status;
    const to = state === "silent" ? Infinity : series.last + step / 2;
    shaded.push({ from: since - step / 2, to, label: state, alarm: true });
  }
  const pooled = held.count.some((count) => count > 1);
  const content = {
    points,
    scale: calendarOf(session),
    names: ["time", pooled ? "reading (some are averages)" : "reading"],
    whole,
    subject: session.id,
    firstView: first > series.first ? [first, whole[1]] : null,
    shaded,
  };
  const x = series.targets(chart.viewFor(content));
  const parts = [{ ...(await ask(`${path}/predictions`, { x, interval: SHARE })), x }];
  if (ahead) parts.push(await ask(`${path}/predictions`, { ahead, step, interval: SHARE }));
  const curve = curveOf(parts, SHARE);
  chart.show({ ...content, curve });
  return curve.warnings;
}
