// The Curves tab: points that are clicked or come from a file, and the curve through them.

import { downloadTable } from "../files/download.js";
import { anchored, withEdits } from "../files/edits.js";
import { Reader } from "../files/reader.js";
import { $, fill, option, valuesOf } from "../page/dom.js";
import { act, afterRefresh, refresher } from "../page/jobs.js";
import { Shelf } from "../page/storage.js";
import { showWarnings } from "../page/warnings.js";
import { Calendar, UNITS } from "../plots/calendar.js";
import { Chart } from "../plots/chart.js";
import { counted, numbers, padded, roundStep, roundTo, spanOf, within } from "../plots/numbers.js";
import { Series, curveOf } from "../plots/series.js";
import { setCommands } from "../service/commands.js";
import { askAhead, askPast, askRecord, questionAt } from "../service/forecast.js";
import { Session } from "../service/session.js";
import * as examples from "./examples.js";

const SKETCH = { x: [0, 10], y: [-3, 3], targets: 201 };
const REACH_PIXELS = 12;
const MOST_STEPS_AHEAD = 10_000;
const MOST_STEPS_SAMPLED = 400;

const form = $("curve-settings");
const session = new Session();
const chart = new Chart($("curve-chart"), "plot", { onZoom: () => act(refresh), onClick: edit });
const reader = new Reader($("curve"), $("file"), ["x", "y"], { onOpen: clear, onChange: changed });
const titleOf = ({ points, reading }) =>
  reading?.request.file.name ?? (points.length ? counted(points.length, "point") : "");
const shelf = new Shelf("curve", $("curve-earlier"), titleOf, (kept) => {
  takeUp(kept);
  changed();
});

// `points` and their `source`, which is null for a sketch and while a file is refused. A file also
// has its `edits` for each pair of columns, and what the settings were last `suited` to.
let work;
let series, scale;
let whole; // The range of x. It stays while points are edited, so that clicks land where aimed.
let answer = null; // { curve, forecast, record, commands }

function setWork(change) {
  work = { ...work, ...change };
  const { points, source } = work;
  series = new Series(points, source ?? {});
  scale = source?.timed ? new Calendar(source.zone, source.zoneName) : numbers;
}

const stepAhead = () => work.source.step ?? series.step;
const editsKey = ({ names, timed }) =>
  JSON.stringify([names, timed, reader.state.request.settings.sheet ?? ""]);

// How far to look past the last point, in x's units.
function horizon() {
  const { ahead, unit } = valuesOf(form);
  if (!work.source || !series.step || !(Number(ahead) > 0)) return 0;
  return Math.max(stepAhead(), Number(ahead) * (work.source.timed ? UNITS[unit] : 1));
}

// As far as the file gives drivers, or else about a tenth of its length, as a round number.
function usualHorizon() {
  const { timed, planned } = work.source;
  const foreseen = (planned ?? []).reduce((most, { x }) => Math.max(most, x - series.last), 0);
  const tenth = (series.last - series.first) / 10;
  const length = Math.min(foreseen || tenth, MOST_STEPS_SAMPLED * stepAhead());
  const rough = Math.max(stepAhead(), length);
  const round = foreseen ? rough : roundStep(rough);
  if (!timed) return { ahead: rough && roundTo(round, round) };
  const fits = (size) => (foreseen ? rough % size === 0 : size <= 1.1 * rough);
  const unit = Object.keys(UNITS).findLast((name) => fits(UNITS[name])) ?? "seconds";
  return { ahead: Math.max(1, Math.round(rough / UNITS[unit])), unit };
}

function recordText(record, share) {
  if (record === null) return "The file is too short to test a forecast that looks this far ahead.";
  if (!record) return "";
  const text = (error) => numbers.text(Number(error.toPrecision(3)));
  const told = work.source.drivers ? ", each told the drivers as they turned out" : "";
  return (
    `In green are ${counted(record.lines.length, "forecast")} from past moments${told}. They were off by ` +
    `${text(record.mae)} on average, and repeating the past by ${text(record.baseline_mae)}. ` +
    `Their ${Math.round(100 * share)}% band held ${Math.round(100 * record.coverage)}% of the readings.`
  );
}

function draw() {
  const [{ points, source }, ahead, { editing }] = [work, horizon(), valuesOf(form)];
  const curve = answer?.curve;
  const shaded = ahead ? [{ from: series.last, label: "forecast" }] : [];
  const [names, inView] = source ? [source.names, []] : [["x", "y"], SKETCH.y];
  const subject = `${whole} ${names}`;
  chart.show({ points, scale, names, whole, subject, curve, inView, shaded, steady: editing });
  $("curve-work").hidden = Boolean(reader.state && !source);
  $("curve-status").textContent =
    counted(points.length, "point") + (source ? ` from ${source.file}` : "");
  $("curve-horizon").hidden = !source;
  form.elements.record.parentElement.hidden = !ahead;
  form.elements.unit.hidden = form.elements.holidays.parentElement.hidden = !source?.timed;
  const saved = chart.isZoomed ? "this stretch" : ahead ? "the forecast" : "the curve";
  $("curve-download").textContent = `Download ${saved}`;
  $("curve-download").disabled = !points.length;
  $("curve-hint").textContent = editing
    ? "Click to add a point. Click a point to remove it."
    : "Point at the curve to read it. Drag across it to zoom.";
  $("curve-record").textContent = recordText(answer?.record, curve?.share);
  showWarnings($("curve-warnings"), curve?.warnings ?? []);
  setCommands("curve", answer?.commands ?? []);
}

function optionsFor({ points, source }, { positive, holidays }) {
  if (positive && points.some(({ y }) => y < 0)) {
    throw new Error("Some points are below zero. Remove them, or untick “Never below zero”.");
  }
  const options = { model: "curve", timezone: source?.timezone || undefined };
  if (positive) options.y_min = 0;
  const days = holidays.match(/[^\s,;]+/g);
  if (source?.timed && days) options.holidays = /^\d/.test(days[0]) ? days : holidays.trim();
  return { ...options, drivers: source?.drivers };
}

async function predict(asked, settings) {
  const [share, ahead, ofSeries] = [Number(settings.share), horizon(), series];
  if (ahead && ahead > MOST_STEPS_AHEAD * stepAhead()) {
    const most = counted(MOST_STEPS_AHEAD, "step");
    throw new Error(`That is over ${most} of this file. Look less far ahead.`);
  }
  await session.hold(optionsFor(asked, settings), asked.points);
  if (asked !== work) return null; // Another refresh is waiting.
  const grid = [...chart.view, SKETCH.targets].join(",");
  const past = asked.source
    ? await askPast(session, asked, ofSeries, chart.view, share)
    : [await session.ask(`predictions?grid=${grid}&interval=${share}`)];
  const future = ahead ? [await askAhead(session, asked, ahead, share)] : [];
  const curve = curveOf([...past, ...future], share);
  const forecast = ahead ? curveOf(future, share) : null;
  if (asked.source?.gaps) curve.longestJoin = 1.5 * asked.source.step;
  if (asked.source && curve.lower.some((y) => y < 0) && asked.points.every(({ y }) => y >= 0)) {
    curve.warnings.push({ code: "negative" });
  }
  if (settings.samples) {
    const x = forecast?.x.slice(0, MOST_STEPS_SAMPLED) ?? curve.x;
    const { samples } = await session.ask("samples", {
      ...questionAt(x, asked),
      count: 3,
      seed: 0,
    });
    curve.lines.push(...samples.map((y) => ({ x, y, kind: "sample" })));
  }
  const record = settings.record && ahead ? await askRecord(session, ahead, share) : undefined;
  curve.lines.push(...(record?.lines ?? []));
  return { curve, forecast, record, commands: session.replay() };
}

// Takes what a file was read as. Only a change of its x or its y changes the settings for that.
function take({ points = [], source = null }) {
  setWork({ points: source ? withEdits(points, work.edits?.[editsKey(source)]) : [], source });
  answer = null;
  if (source) {
    const [xName, yName] = source.names;
    const suited = {
      x: String([xName, source.timed, source.step, source.planned?.at(-1)?.x]),
      y: yName,
    };
    if (suited.x !== work.suited?.x) fill(form, usualHorizon());
    if (suited.y !== work.suited?.y) fill(form, { editing: false, positive: false });
    work.suited = suited;
  }
  settle();
}

export const refresh = refresher($("curve"), async () => {
  const table = await reader.read();
  if (table) take(table);
  const asked = work;
  const found = asked.points.length ? await predict(asked, valuesOf(form)) : null;
  if (asked !== work) return;
  answer = found;
  draw();
});

function fitAxis() {
  const isFile = work.source && series.xs.length;
  whole = isFile ? padded([series.first, series.last + horizon()], 0.01) : SKETCH.x;
}

function settle({ sameAxis = false } = {}) {
  if (!sameAxis) fitAxis();
  shelf.keep({ ...work, settings: valuesOf(form), reading: reader.state });
  draw();
}

function changed(how) {
  settle(how);
  act(refresh);
}

function takeUp({ settings, reading = null, ...kept }) {
  [work, answer] = [{}, null];
  setWork(kept);
  fill(form, settings);
  reader.show(reading);
}

function clear() {
  shelf.setAside();
  const settings = { editing: true, positive: false, holidays: "" };
  takeUp({ points: [], source: null, settings });
}

function edit(frame, { across, down }) {
  if (!valuesOf(form).editing) return;
  const distance = ({ x, y }) => Math.hypot(frame.across(x) - across, frame.down(y) - down);
  const [nearest] = work.points
    .filter((point) => distance(point) < REACH_PIXELS)
    .sort((a, b) => distance(a) - distance(b));
  const x = roundTo(frame.xAt(across), roundStep(spanOf(frame.x) / frame.width));
  const y = roundTo(frame.yAt(down), roundStep(spanOf(frame.y) / frame.height));
  const points = work.points.filter((point) => point !== nearest);
  if (!nearest) points.push(anchored({ x, y }, points));
  const edits = { ...work.edits };
  if (work.source) {
    const key = editsKey(work.source);
    const removed = [...(edits[key]?.removed ?? []), ...(nearest?.line ? [nearest] : [])];
    edits[key] = { added: points.filter(({ anchor }) => anchor), removed };
  }
  setWork({ points, edits });
  changed({ sameAxis: true });
}

const saveTable = afterRefresh(refresh, () => {
  if (!answer) return;
  const saved = (!chart.isZoomed && answer.forecast) || answer.curve;
  const shown = (values) =>
    values.filter((_, row) => !chart.isZoomed || within(saved.x[row], chart.view));
  const [xName, yName] = work.source?.names ?? ["x", "y"];
  const band = `${Math.round(100 * saved.share)}%`;
  const xs = shown(saved.x).map((value) => scale.forFile(value));
  const areDates = xs.every((x) => /T00:00:00$/.test(x));
  downloadTable(saved === answer.forecast ? "forecast.csv" : "curve.csv", [
    [xName, areDates ? xs.map((x) => x.split("T")[0]) : xs],
    [`${yName} mean`, shown(saved.mean)],
    [`${yName} lower ${band}`, shown(saved.lower)],
    [`${yName} upper ${band}`, shown(saved.upper)],
  ]);
});

export async function restore() {
  form.elements.unit.append(...Object.keys(UNITS).map((name) => option(name)));
  takeUp((await shelf.recall()) ?? { points: examples.sketch(), source: null });
  fitAxis();
  draw();
}

form.onchange = () => changed();
$("curve-example").onclick = () => reader.open(examples.loggerFile());
$("curve-clear").onclick = () => {
  clear();
  changed();
};
$("curve-download").onclick = () => act(saveTable);
