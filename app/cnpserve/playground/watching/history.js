// Charts what a watched session holds, with its alarm and a short forecast.

import { pointsOf } from "../files/table.js";
import { secondsOf } from "../plots/calendar.js";
import { padded } from "../plots/numbers.js";
import { Series, curveOf } from "../plots/series.js";
import { calendarOf, faultOf } from "./list.js";

const READINGS_AT_FIRST = 200;
const STEPS_AHEAD = 24;
const SHARE = 0.9;
const NO_HINDSIGHT = ["unsupported", "points_merged", "empty_session"];

// A forecast would follow a fault, so the usual course is the one from before the fault began.
async function usualCourse(predict, x, asOf) {
  try {
    return await predict({ x, as_of: asOf });
  } catch (error) {
    if (!NO_HINDSIGHT.includes(error.problem?.code)) throw error;
    const before = x.filter((place) => place <= asOf);
    return before.length ? predict({ x: before }) : [];
  }
}

// Gives the curve's warnings.
export async function showHistory(ask, chart, session) {
  const path = `sessions/${session.id}`;
  const held = await ask(`${path}/context`);
  const points = pointsOf(held);
  const series = new Series(points, { timed: true });
  // Old readings may be pooled, so only the latest show the step.
  const latest = series.xs.slice(-READINGS_AT_FIRST).map((x) => ({ x }));
  const { first, step } = new Series(latest, { timed: true });
  const [fault, { state, since, last, expected }] = [faultOf(session), session.status];
  const ahead = STEPS_AHEAD * step;
  const whole = padded([series.first, series.last + ahead], 0.01);
  const start = fault ? secondsOf(fault.since) - step / 2 : series.last;
  const shaded = fault
    ? [{ from: start, to: series.last + step / 2, label: fault.state, alarm: true }]
    : [];
  if (state === "silent") shaded.push({ from: secondsOf(since), label: state });
  else if (!fault) shaded.push({ from: series.last, label: "forecast" });
  const from = Math.min(first, start - (series.last - start) / 2);
  const pooled = held.count.some((count) => count > 1);
  const content = {
    points,
    scale: calendarOf(session),
    names: ["time", pooled ? "reading (some are averages)" : "reading"],
    whole,
    subject: `${session.id} ${fault?.since}`,
    firstView: from > series.first ? [from, whole[1]] : null,
    shaded,
    bar: fault && expected && { x: secondsOf(last.x), ...expected },
  };
  const predict = async (question) => {
    const reply = await ask(`${path}/predictions`, { ...question, interval: SHARE });
    return [{ x: question.x, ...reply }];
  };
  const x = series.targets(chart.viewFor(content));
  // `as_of` also brings in the drivers that are stored with the readings.
  const parts = await (fault || session.drivers ? usualCourse(predict, x, start) : predict({ x }));
  if (ahead && !fault) parts.push(...(await predict({ ahead, step, open_only: true })));
  const curve = curveOf(parts, SHARE);
  chart.show({ ...content, curve });
  return curve.warnings;
}
