// The Maps tab: a survey from a file, the surface through it, and where to measure next.

import { downloadTable } from "../files/download.js";
import { Reader } from "../files/reader.js";
import { areLongitudeAndLatitude } from "../files/table.js";
import { $, element, fill, valuesOf } from "../page/dom.js";
import { act, afterRefresh, refresher } from "../page/jobs.js";
import { keep, recall } from "../page/storage.js";
import { showWarnings } from "../page/warnings.js";
import { AMOUNT, CHANCE, ColourScale, DOUBT } from "../plots/colours.js";
import { Grid, drawMap } from "../plots/heatmap.js";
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

const form = $("map-settings");
const session = new Session();
const reader = new Reader($("map"), $("map-file"), ["Across", "Up", "Value"], start);

let survey = null; // { points, source }
let answer = null; // { grid, prediction, next, limit }
let frame = null;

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
  return `${across} ${text(grid.wrapped(east), grid.x)}, ${up} ${text(north, grid.y)}`;
}

function draw() {
  $("map-empty").hidden = Boolean(survey);
  $("map-work").hidden = !survey;
  if (!survey || $("map").hidden) return;
  const { points, source } = survey;
  const grid = answer?.grid ?? new Grid(points, false);
  const [shown, next] = answer ? [layer(), answer.next] : [{}, []];
  frame = drawMap($("map-plot"), { grid, names: source.names, points, next, ...shown });
  $("map-key").hidden = !answer;
  $("map-title").textContent = shown.title ?? "";
  shown.colours?.showLegend($("map-legend"), shown.ticks);
  $("map-sites").replaceChildren(...next.map((site) => element("li", {}, placeText(grid, site))));
  $("map-status").textContent = `${counted(points.length, "site")} from ${source.file}`;
  $("map-readout").textContent = answer ? "Point at the map to read it." : "";
  $("map-limit").hidden = valuesOf(form).layer !== "chance";
}

function read(event) {
  const { across, down, inside } = frame.pointer(event);
  if (!answer || !inside) return;
  const { grid, prediction, limit } = answer;
  const cell = grid.cellAt(frame.xAt(across), frame.yAt(down));
  const { x, mean, lower, upper, above } = prediction;
  const estimate = estimateText(mean[cell], lower[cell], upper[cell], SHARE);
  const chance = above ? `; ${percent(above[cell])} chance of over ${numbers.text(limit)}` : "";
  $("map-readout").textContent = `${placeText(grid, x[cell])}: ${estimate}${chance}`;
}

async function predict(points, { lonlat, skewed, layer: shown, limit, count, goal }) {
  const options = { model: "field" };
  if (lonlat) options.coordinates = "lonlat";
  if (skewed) options.transform = "log";
  if (skewed && points.some(({ y }) => y <= 0)) {
    throw new Error("A logarithmic scale needs every value above zero. Untick it for this survey.");
  }
  await session.hold(options, points);
  const grid = new Grid(points, lonlat);
  const above = shown === "chance" && limit ? `&above=${encodeURIComponent(Number(limit))}` : "";
  const prediction = await session.ask(`predictions?${grid.query}&interval=${SHARE}${above}`);
  const { x: next } = await session.ask("suggestions", { count: Number(count), goal });
  return { grid, prediction, next, limit: Number(limit) };
}

export const refresh = refresher($("map"), async () => {
  const asked = survey;
  const found = asked && (await predict(asked.points, valuesOf(form)));
  if (asked !== survey) return; // Another refresh is waiting.
  answer = found;
  draw();
  showWarnings($("map-warnings"), answer?.prediction.warnings ?? []);
  setCommands("map", answer ? session.replay() : []);
});

function settingsChanged() {
  keep("map-settings", valuesOf(form));
  draw();
  act(refresh);
}

function start(points, source) {
  [survey, answer] = [points && { points, source }, null];
  keep("map", survey);
  if (!survey) reader.close();
  else {
    const sorted = Float64Array.from(points, ({ y }) => y).sort();
    const upperQuartile = sorted[Math.floor(0.75 * (sorted.length - 1))];
    const lonlat = areLongitudeAndLatitude(source.names);
    fill(form, { limit: upperQuartile, lonlat, skewed: false });
  }
  settingsChanged();
}

// `columnsOf()` gives the places, and the further columns.
function saving(name, columnsOf) {
  return afterRefresh(refresh, () => {
    const [places, ...columns] = columnsOf();
    const [across, up] = survey.source.names;
    const easts = places.map(([east]) => answer.grid.wrapped(east));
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
  survey = (await recall("map")) ?? null;
  fill(form, await recall("map-settings"));
  await reader.restore();
  new ResizeObserver(draw).observe($("map-plot"));
  draw();
}

form.onchange = settingsChanged;
$("map-plot").onpointermove = $("map-plot").onpointerdown = read;
$("map-example").onclick = () => reader.open(surveyFile());
$("map-clear").onclick = () => start(null);
$("map-save").onclick = () => act(saveMap);
$("map-save-sites").onclick = () => act(saveSites);
