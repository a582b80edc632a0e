// The Maps tab: a survey from a file, the surface through it, and where to measure next.

import { downloadTable } from "../files/download.js";
import { Reader } from "../files/reader.js";
import { $, element, fill, valuesOf } from "../page/dom.js";
import { act, afterRefresh, refresher } from "../page/jobs.js";
import { Shelf } from "../page/storage.js";
import { showWarnings } from "../page/warnings.js";
import { AMOUNT, CHANCE, ColourScale, DOUBT } from "../plots/colours.js";
import { Grid } from "../plots/grid.js";
import { drawMap } from "../plots/heatmap.js";
import {
  counted,
  estimateText,
  numbers,
  padded,
  percent,
  rangeOf,
  spanOf,
} from "../plots/numbers.js";
import { setCommands } from "../service/commands.js";
import { Session } from "../service/session.js";
import { surveyFile } from "./examples.js";

const SHARE = 0.9;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] };
const LEAP_CELLS = 10;

const form = $("map-settings");
const session = new Session();
const reader = new Reader($("map"), $("map-file"), ["Across", "Up", "Value"], {
  onOpen: clear,
  onChange: changed,
});
const titleOf = ({ reading }) => reading?.request.file.name ?? "";
const shelf = new Shelf("map", $("map-earlier"), titleOf, (kept) => {
  takeUp(kept);
  changed();
});

let survey = null; // { points, source }
let suited; // What the settings were last suited to, as { x, y }.
let answer = null; // { grid, prediction, next, limit, total, commands }
let frame;
let cell = null; // The one that was last read.

// The values that colour the map, with their colours and their meaning.
function layer() {
  const { prediction, limit } = answer;
  const name = survey.source.names[2];
  const shown = valuesOf(form).layer;
  if (shown === "chance" && prediction.above) {
    const title = `Chance that a sample has ${name} above ${numbers.text(limit)}`;
    const ticks = [0, 0.5, 1].map((value) => ({ value, label: `${100 * value}%` }));
    return { values: prediction.above, colours: new ColourScale(CHANCE, [0, 1]), title, ticks };
  }
  const doubt = shown === "doubt";
  const { mean, lower, upper } = prediction;
  const values = doubt ? upper.map((high, index) => (high - lower[index]) / 2) : mean;
  const colours = new ColourScale(doubt ? DOUBT : AMOUNT, padded(rangeOf(values), 0));
  const title = doubt ? `How far off ${name} may be: ± this, 9 times in 10` : `Expected ${name}`;
  const [low, high] = colours.range;
  const tick = (value) => ({ value, label: numbers.text(value, (high - low) / 100) });
  const ticks = [low, (low + high) / 2, high].map(tick);
  return { values, colours, title, ticks, pointColours: doubt ? null : colours };
}

function placeText(grid, [east, north]) {
  const [across, up] = survey.source.names;
  const text = (value, range) => numbers.text(value, spanOf(range) / 500);
  return `${across} ${text(grid.written(east), grid.x)}, ${up} ${text(north, grid.y)}`;
}

function totalText({ mean: [mean], lower: [lower], upper: [upper], area }) {
  const [across, up, name] = survey.source.names;
  const text = (factor) => estimateText(factor * mean, factor * lower, factor * upper, SHARE);
  const unit = answer.grid.lonlat ? "km²" : `${across} × ${up}`;
  const size = numbers.text(Number(area.toPrecision(4)));
  const total = ` If that is an amount per ${unit}, the total over ${size} of those: ${text(area)}.`;
  return `Average ${name} in the box around the sites: ${text(1)}.${area ? total : ""}`;
}

function draw() {
  $("map-empty").hidden = Boolean(survey || reader.state);
  $("map-work").hidden = !survey;
  showWarnings($("map-warnings"), answer?.prediction.warnings ?? []);
  setCommands("map", answer?.commands ?? []);
  if (!survey || $("map").hidden) return;
  const { points, source } = survey;
  const grid = answer?.grid ?? gridOf(survey);
  const [shown, next] = answer ? [layer(), answer.next] : [{}, []];
  frame = drawMap($("map-plot"), { grid, names: source.names, points, next, ...shown });
  cell = null;
  $("map-key").hidden = !answer;
  $("map-title").textContent = shown.title ?? "";
  shown.colours?.showLegend($("map-legend"), shown.ticks);
  $("map-sites").replaceChildren(...next.map((site) => element("li", {}, placeText(grid, site))));
  $("map-status").textContent = `${counted(points.length, "site")} from ${source.file}`;
  $("map-stretched").hidden = Boolean(grid.aspect);
  $("map-readout").textContent = answer ? "Point at the map to read it." : "";
  $("map-total").textContent = answer?.total ? totalText(answer.total) : "";
  $("map-limit").hidden = valuesOf(form).layer !== "chance";
}

function read(east, north) {
  const { grid, prediction, limit } = answer;
  const { x, mean, lower, upper, above } = prediction;
  cell = grid.cellAt(east, north);
  const estimate = estimateText(mean[cell], lower[cell], upper[cell], SHARE);
  const chance = above ? `; ${percent(above[cell])} chance of over ${numbers.text(limit)}` : "";
  $("map-readout").textContent = `${placeText(grid, x[cell])}: ${estimate}${chance}`;
  const mark = { cx: frame.across(x[cell][0]), cy: frame.down(x[cell][1]), r: 3 };
  for (const pair of Object.entries(mark))
    $("map-plot")
      .querySelector(".cursor")
      .setAttribute(...pair);
}

function point(event) {
  const { across, down, inside } = frame.pointer(event);
  if (answer && inside) read(frame.xAt(across), frame.yAt(down));
}

// The first key reads the middle of the map. With Shift, a key goes further.
function press(event) {
  if (!answer || !Object.hasOwn(ARROWS, event.key)) return;
  event.preventDefault();
  const { x, y, columns, rows } = answer.grid;
  if (cell === null) return read((x[0] + x[1]) / 2, (y[0] + y[1]) / 2);
  const [right, up] = ARROWS[event.key].map((way) => way * (event.shiftKey ? LEAP_CELLS : 1));
  const [east, north] = answer.prediction.x[cell];
  read(east + (right * spanOf(x)) / columns, north + (up * spanOf(y)) / rows);
}

const gridOf = ({ points, source }) =>
  new Grid(points, valuesOf(form).lonlat, source.coordinates === "plane");

function mayBeDegrees(points) {
  const most = (axis) => rangeOf(points.map(({ x }) => Math.abs(x[axis])))[1];
  const [less, more] = rangeOf([most(0), most(1)]);
  return less <= 90 && more <= 360 && !points.every(({ x }) => x.every(Number.isInteger));
}

async function predict(
  asked,
  { lonlat, skewed, positive, layer: shown, limit, total, count, goal },
) {
  const [options, grid] = [{ model: "field" }, gridOf(asked)];
  if (lonlat) options.coordinates = "lonlat";
  if (skewed) options.transform = "log";
  else if (positive) options.y_min = 0;
  if (skewed && asked.points.some(({ y }) => y <= 0)) {
    throw new Error("A logarithmic scale needs every value above zero. Untick it for this survey.");
  }
  if (positive && asked.points.some(({ y }) => y < 0)) {
    throw new Error("Some values are below zero. Untick “Never below zero” for this survey.");
  }
  await session.hold(options, asked.points);
  const found = { grid, limit: Number(limit) };
  if (total) {
    const { x, area } = grid.evenly();
    found.total = {
      ...(await session.ask("predictions", { x, aggregate: "mean", interval: SHARE })),
      area,
    };
  }
  const above = shown === "chance" && limit ? `&above=${encodeURIComponent(Number(limit))}` : "";
  found.prediction = await session.ask(`predictions?${grid.query}&interval=${SHARE}${above}`);
  if (!lonlat && !asked.source.coordinates && mayBeDegrees(asked.points)) {
    found.prediction.warnings.push({ code: "degrees" });
  }
  // Bounds tell the service how the file counts its longitudes.
  const bounds =
    lonlat && grid.box.every(spanOf) ? [grid.box[0].map(grid.written), grid.box[1]] : undefined;
  found.next = (await session.ask("suggestions", { count: Number(count), goal, bounds })).x;
  return { ...found, commands: session.replay() };
}

// Takes what a file was read as. Only a change of its x or its y changes the settings for that.
function take({ points, source }) {
  [survey, answer] = [source ? { points, source } : null, null];
  if (survey) {
    const sorted = Float64Array.from(points, ({ y }) => y).sort();
    const upperQuartile = sorted[Math.floor(0.75 * (sorted.length - 1))];
    const positive = sorted[0] >= 0;
    const [x, y] = [String(source.names.slice(0, 2)), String([source.names[2], positive])];
    if (x !== suited?.x) fill(form, { lonlat: source.coordinates === "lonlat" });
    if (y !== suited?.y) fill(form, { limit: upperQuartile, positive, skewed: false });
    suited = { x, y };
  }
  settle();
}

export const refresh = refresher($("map"), async () => {
  const table = await reader.read();
  if (table) take(table);
  const asked = survey;
  const found = asked && (await predict(asked, valuesOf(form)));
  if (asked !== survey) return; // Another refresh is waiting.
  answer = found;
  draw();
});

function settle() {
  shelf.keep({ ...survey, suited, settings: valuesOf(form), reading: reader.state });
  draw();
}

function changed() {
  settle();
  act(refresh);
}

function takeUp({ points, source, settings, reading = null, ...rest } = {}) {
  [survey, suited, answer] = [source ? { points, source } : null, rest.suited, null];
  fill(form, settings);
  reader.show(reading);
}

function clear() {
  shelf.setAside();
  takeUp({ settings: { total: false } });
}

// `columnsOf()` gives the places, and the further columns.
function saving(name, columnsOf) {
  return afterRefresh(refresh, () => {
    if (!answer) return;
    const [places, ...columns] = columnsOf();
    const [across, up] = survey.source.names;
    const easts = places.map(([east]) => answer.grid.written(east));
    downloadTable(name, [[across, easts], [up, places.map(([, north]) => north)], ...columns]);
  });
}

const saveSites = saving("next-sites.csv", () => [answer.next]);
const saveMap = saving("map.csv", () => {
  const { x, mean, lower, upper, above } = answer.prediction;
  const name = survey.source.names[2];
  const columns = [
    [`${name} mean`, mean],
    [`${name} lower 90%`, lower],
    [`${name} upper 90%`, upper],
  ];
  if (above) columns.push([`chance above ${answer.limit}`, above]);
  return [x, ...columns];
});

export async function restore() {
  takeUp(await shelf.recall());
  new ResizeObserver(draw).observe($("map-plot"));
  draw();
}

form.onchange = changed;
$("map-plot").onpointermove = $("map-plot").onpointerdown = point;
$("map-plot").onkeydown = press;
$("map-example").onclick = () => reader.open(surveyFile());
$("map-clear").onclick = () => {
  clear();
  changed();
};
$("map-save").onclick = () => act(saveMap);
$("map-save-sites").onclick = () => act(saveSites);
