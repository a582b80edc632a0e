// The Curves tab: points that are clicked or come from a file, and the curve through them.

import { downloadTable } from "../files/download.js";
import { Reader } from "../files/reader.js";
import { $, fill, option, valuesOf } from "../page/dom.js";
import { act, afterRefresh, refresher } from "../page/jobs.js";
import { keep, recall } from "../page/storage.js";
import { showWarnings } from "../page/warnings.js";
import { Calendar, DAY, HOUR, MINUTE, MONTH, WEEK, YEAR } from "../plots/calendar.js";
import { Chart } from "../plots/chart.js";
import { counted, numbers, padded, roundStep, roundTo, spanOf } from "../plots/numbers.js";
import { Series, curveOf } from "../plots/series.js";
import { setCommands } from "../service/commands.js";
import { Session } from "../service/session.js";
import * as examples from "./examples.js";

const SKETCH = { x: [0, 10], y: [-3, 3], targets: 201 };
const UNITS = {
  seconds: 1,
  minutes: MINUTE,
  hours: HOUR,
  days: DAY,
  weeks: WEEK,
  months: MONTH,
  years: YEAR,
};
const REACH_PIXELS = 12;
const MOST_STEPS_AHEAD = 10_000;
const MOST_STEPS_SAMPLED = 400;

const form = $("curve-settings");
const session = new Session();
const chart = new Chart($("curve-chart"), "plot", { onZoom: () => act(refresh), onClick: edit });
const reader = new Reader($("curve"), $("file"), ["x", "y"], start);

// `source` describes the file that the points came from, and is null for a sketch.
let points, source, series, scale;
// The latest answers: the whole curve that is drawn, and its part after the last point.
let curve = null;
let forecast = null;

function setData(newPoints, newSource) {
  [points, source] = [newPoints, newSource];
  series = new Series(points, Boolean(source?.timed));
  scale = source?.timed ? new Calendar(source.zone, source.zoneName) : numbers;
}

// How far to look past the last point, in x's units.
function horizon() {
  const { ahead, unit } = valuesOf(form);
  if (!source || !series.step || !(Number(ahead) > 0)) return 0;
  return Math.max(series.step, Number(ahead) * (source.timed ? UNITS[unit] : 1));
}

// About a tenth of the series' length, as a round number of some unit.
function usualHorizon() {
  const length = Math.min((series.last - series.first) / 10, MOST_STEPS_SAMPLED * series.step);
  const rough = Math.max(series.step, length);
  if (!source.timed) return { ahead: rough && roundTo(roundStep(rough), roundStep(rough)) };
  const unit = Object.keys(UNITS).findLast((name) => UNITS[name] <= 1.1 * rough) ?? "seconds";
  return { ahead: Math.max(1, Math.round(rough / UNITS[unit])), unit };
}

function draw() {
  const ahead = horizon();
  const whole =
    source && points.length ? padded([series.first, series.last + ahead], 0.01) : SKETCH.x;
  const shaded = ahead ? [{ from: series.last, label: "forecast" }] : [];
  const names = source?.names ?? ["x", "y"];
  const inView = source ? [] : SKETCH.y;
  chart.show({ points, scale, names, whole, subject: String(whole), curve, inView, shaded });
  $("curve-status").textContent =
    counted(points.length, "point") + (source ? ` from ${source.file}` : "");
  $("curve-horizon").hidden = !source;
  form.elements.unit.hidden = !source?.timed;
  $("curve-download").textContent = ahead ? "Download the forecast" : "Download the curve";
  $("curve-download").disabled = !points.length;
  $("curve-hint").textContent = valuesOf(form).editing
    ? "Click to add a point. Click a point to remove it."
    : "Point at the curve to read it. Drag across it to zoom.";
}

async function predict(interval) {
  if (!source) {
    const grid = [...chart.view, SKETCH.targets].join(",");
    return [await session.ask(`predictions?grid=${grid}&interval=${interval}`)];
  }
  const [x, ahead] = [series.targets(chart.view), horizon()];
  if (ahead > MOST_STEPS_AHEAD * series.step) {
    throw new Error(
      `That is over ${counted(MOST_STEPS_AHEAD, "step")} of this file. Look less far ahead.`,
    );
  }
  const past = { ...(await session.ask("predictions", { x, interval })), x };
  return ahead ? [past, await session.ask("predictions", { ahead, interval })] : [past];
}

export const refresh = refresher($("curve"), async () => {
  const [asked, settings] = [points, valuesOf(form)];
  let answers = [null, null];
  if (asked.length) {
    if (settings.positive && asked.some(({ y }) => y < 0)) {
      throw new Error("Some points are below zero. Remove them, or untick “Never below zero”.");
    }
    const options = { model: "curve", timezone: source?.timezone || undefined };
    await session.hold(settings.positive ? { ...options, y_min: 0 } : options, asked);
    if (asked !== points) return; // Another refresh is waiting.
    const share = Number(settings.share);
    const parts = await predict(share);
    answers = [curveOf(parts, share), parts[1] && curveOf([parts[1]], share)];
    if (settings.samples) {
      const x = (answers[1] ?? answers[0]).x.slice(0, answers[1] ? MOST_STEPS_SAMPLED : undefined);
      const { samples } = await session.ask("samples", { x, count: 3, seed: 0 });
      answers[0].samples = samples.map((y) => ({ x, y }));
    }
  }
  if (asked !== points) return;
  [curve, forecast] = answers;
  draw();
  showWarnings($("curve-warnings"), curve?.warnings ?? []);
  setCommands("curve", curve ? session.replay() : []);
});

function settingsChanged() {
  keep("curve-settings", valuesOf(form));
  draw();
  act(refresh);
}

function start(newPoints, newSource = null) {
  const sameAxis =
    newSource && source?.file === newSource.file && source.names[0] === newSource.names[0];
  setData(newPoints, newSource);
  keep("curve", { points, source });
  curve = forecast = null;
  if (!source) reader.close();
  if (source && !sameAxis) fill(form, usualHorizon());
  fill(form, { editing: !source, positive: false });
  settingsChanged();
}

function edit(frame, { across, down }) {
  if (!valuesOf(form).editing) return;
  const distance = ({ x, y }) => Math.hypot(frame.across(x) - across, frame.down(y) - down);
  const [nearest] = points
    .filter((point) => distance(point) < REACH_PIXELS)
    .sort((a, b) => distance(a) - distance(b));
  const x = roundTo(frame.xAt(across), roundStep(spanOf(frame.x) / frame.width));
  const y = roundTo(frame.yAt(down), roundStep(spanOf(frame.y) / frame.height));
  setData(nearest ? points.filter((point) => point !== nearest) : [...points, { x, y }], source);
  keep("curve", { points, source });
  draw();
  act(refresh);
}

const saveTable = afterRefresh(refresh, () => {
  const { x, mean, lower, upper, share } = forecast ?? curve;
  const [xName, yName] = source?.names ?? ["x", "y"];
  const band = `${Math.round(100 * share)}%`;
  downloadTable(forecast ? "forecast.csv" : "curve.csv", [
    [xName, x.map((value) => scale.forFile(value))],
    [`${yName} mean`, mean],
    [`${yName} lower ${band}`, lower],
    [`${yName} upper ${band}`, upper],
  ]);
});

export async function restore() {
  form.elements.unit.append(...Object.keys(UNITS).map((name) => option(name)));
  const work = (await recall("curve")) ?? { points: examples.sketch(), source: null };
  setData(work.points, work.source);
  fill(form, await recall("curve-settings"));
  await reader.restore();
  draw();
}

form.onchange = settingsChanged;
$("curve-example").onclick = () => reader.open(examples.loggerFile());
$("curve-clear").onclick = () => start([]);
$("curve-download").onclick = () => act(saveTable);
