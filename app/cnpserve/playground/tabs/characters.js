// The Characters tab: teach a few drawings by name, and have a new one recognised.

import { $, drawLine, element, onStroke } from "../page/dom.js";
import { act, refresher } from "../page/jobs.js";
import { Shelf } from "../page/storage.js";
import { showWarnings } from "../page/warnings.js";
import { percent } from "../plots/numbers.js";
import { setCommands } from "../service/commands.js";
import { Session } from "../service/session.js";

const PEN_WIDTH = 8;
const GUESSES_SHOWN = 4;
const DOUBLE_TAP_MS = 400;
const ONE_LABEL = { few_points: "It knows one name only, so it gives that to any drawing." };
// Each is corners that are joined by lines, in hundredths across and down.
const EXAMPLES = {
  triangle: "50,15 85,80 15,80 50,15",
  zigzag: "12,25 30,75 50,30 70,75 88,25",
  flag: "30,88 30,12 80,32 30,52",
  tick: "15,55 38,80 85,18",
};

const session = new Session();
const pen = $("pad").getContext("2d");
const titleOf = (work) => [...new Set(work.taught.map(({ y }) => y))].join(", ").slice(0, 60);
const shelf = new Shelf("characters", $("characters-earlier"), titleOf, (kept) => {
  takeUp(kept);
  changed();
});
let taught = []; // Points: a PNG in base64, and its label.
let lines = []; // What is on the pad, as [from, to].
let tested = null; // The drawing to answer for. Any change to the pad withdraws it.
let lastRemoval = -Infinity;

function render(target, segments) {
  target.fillStyle = "white";
  target.fillRect(0, 0, target.canvas.width, target.canvas.height);
  for (const [from, to] of segments) drawLine(target, from, to, "black", PEN_WIDTH);
}

function pngOf(segments) {
  const canvas = $("pad").cloneNode();
  render(canvas.getContext("2d"), segments);
  return canvas.toDataURL("image/png").split(",")[1];
}

function showGuesses(prediction) {
  const shares =
    prediction?.labels.map((label, i) => [label, prediction.probabilities[0][i]]) ?? [];
  const best = shares.sort((a, b) => b[1] - a[1]).slice(0, GUESSES_SHOWN);
  const row = ([label, value]) =>
    element("li", {}, element("span", {}, label), element("progress", { value }), percent(value));
  $("guesses").replaceChildren(...best.map(row));
  $("guesses-note").hidden = !prediction;
  showWarnings($("characters-warnings"), prediction?.warnings ?? [], ONE_LABEL);
}

function showTaught() {
  const buttons = taught.map((point) => {
    const image = element("img", { src: `data:image/png;base64,${point.x}`, alt: "" });
    const onclick = (event) => remove(point, event);
    return element("button", { onclick, title: "Take this back" }, image, point.y);
  });
  $("taught").replaceChildren(...buttons);
  $("taught-note").hidden = !taught.length;
}

export const refresh = refresher($("characters"), async () => {
  const [asked, drawing] = [taught, tested];
  await session.hold({ model: "characters" }, asked);
  if (asked.length && drawing) {
    const prediction = await session.ask("predictions", { x: [drawing] });
    if (asked !== taught || drawing !== tested) return;
    showGuesses(prediction);
    $("characters-answer").scrollIntoView({ block: "nearest" });
  }
  setCommands("characters", asked.length ? session.replay() : []);
});

function changed() {
  shelf.keep({ taught, lines, tested });
  showGuesses(null);
  showTaught();
  act(refresh);
}

function wipe() {
  [lines, tested] = [[], null];
  render(pen, lines);
  changed();
}

// The next example slides under the pointer, where a double click's second half would hit it.
function remove(point, { detail, timeStamp }) {
  if (detail > 1 || timeStamp - lastRemoval < DOUBLE_TAP_MS) return;
  lastRemoval = timeStamp;
  taught = taught.filter((each) => each !== point);
  changed();
}

function refuse(message) {
  act(() => Promise.reject(new Error(message)));
}

function takeUp(kept) {
  ({ taught, lines, tested } = kept);
  render(pen, lines);
  showTaught();
}

export async function restore() {
  takeUp((await shelf.recall()) ?? { taught, lines, tested });
}

onStroke(
  $("pad"),
  (from, to) => {
    lines.push([from, to]);
    drawLine(pen, from, to, "black", PEN_WIDTH);
    tested = null;
    showGuesses(null);
  },
  changed,
);

$("characters-form").onsubmit = () => {
  const label = $("label").value.trim();
  if (!lines.length) return refuse("Draw something first.");
  if (!label) return refuse("Give the drawing a name.");
  taught = [...taught, { x: pngOf(lines), y: label }];
  $("label").value = "";
  wipe();
};

$("test").onclick = () => {
  if (!taught.length) return refuse("Teach it some drawings first.");
  if (!lines.length) return refuse("Draw something first.");
  tested = pngOf(lines);
  changed();
};

$("wipe").onclick = wipe;

$("characters-example").onclick = () => {
  const segments = (text) => {
    const corners = text.split(" ").map((pair) => pair.split(",").map((share) => share / 100));
    return corners.slice(1).map((corner, index) => [corners[index], corner]);
  };
  const missing = Object.keys(EXAMPLES).filter((name) => !taught.some(({ y }) => y === name));
  taught = [...taught, ...missing.map((name) => ({ x: pngOf(segments(EXAMPLES[name])), y: name }))];
  changed();
};
