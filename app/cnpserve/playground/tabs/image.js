// The Images tab: a model sees some of a picture's pixels, and guesses the rest.

import { $, fill, onFile, onStroke, option, valuesOf } from "../page/dom.js";
import { act, isWaiting, refresher } from "../page/jobs.js";
import { Shelf, keep, recall } from "../page/storage.js";
import { showWarnings } from "../page/warnings.js";
import { showAnswer, showContext, showSamples } from "../pictures/panels.js";
import { Picture, readPhoto } from "../pictures/picture.js";
import { counted } from "../plots/numbers.js";
import { call } from "../service/api.js";
import { setCommands } from "../service/commands.js";
import { Session } from "../service/session.js";

const TOOLS = {
  example: ["uncover", "cover"],
  drawing: ["pen", "eraser", "uncover", "cover"],
  photo: ["move", "uncover", "cover"],
};
const HINTS = {
  example: "A picture is hidden under the blue. Uncover some of it, and watch the guess sharpen.",
  drawing: "Draw a digit inside the box. Then cover some of it, and see what the model fills in.",
  photo:
    "Drag and zoom your picture to fit the yellow guide. The model guesses what is under the blue.",
};
const TITLES = { example: "", drawing: "A drawing", photo: "Your picture" };
const PIXELS_PER_ROUND = 5;

const form = $("image-settings");
const session = new Session();
let cards = [];
// Models for pictures of the same shape share one picture, which is kept on one shelf.
let card, shelf, picture;
let suggested = null;

async function chooseModel() {
  if (!cards.length) {
    const { models } = await call({ method: "GET", path: "models" });
    cards = models.filter(({ inputs }) => inputs.kind === "pixels");
    $("image-model").append(...cards.map(({ name }) => option(name)));
    const kept = await recall("image-model");
    if (cards.some(({ name }) => name === kept)) $("image-model").value = kept;
  }
  card = cards.find(({ name }) => name === $("image-model").value);
  const [side, channels] = [card.inputs.range[0][1] + 1, card.outputs.size];
  const shape = `image-${side}-${channels}`;
  if (shelf?.name === shape) return;
  const takeUp = (kept) => {
    [picture, suggested] = [new Picture(side, channels > 1, kept), null];
    showTools();
  };
  const ofShape = new Shelf(
    shape,
    $("image-earlier"),
    ({ kind }) => TITLES[kind],
    (kept) => {
      takeUp(kept);
      changed();
    },
  );
  takeUp(await ofShape.recall());
  shelf = ofShape;
}

// Offers the tools that suit the picture.
function showTools() {
  const { kind, colourful, crop } = picture;
  for (const tool of form.elements.tool)
    tool.parentElement.hidden = !TOOLS[kind].includes(tool.value);
  fill(form, { tool: TOOLS[kind][0], peek: kind !== "example", zoom: crop?.zoom ?? 1 });
  $("image-zoom").hidden = kind !== "photo";
  $("image-draw").hidden = colourful;
  $("image-wipe").hidden = kind !== "drawing";
  $("image-hint").textContent = HINTS[kind];
  $("image-work").hidden = false;
}

const draw = () => showContext(picture, valuesOf(form).peek, suggested);

// The covered pixels that the model would most like to see, as [row, column], best first.
async function wanted(count) {
  const { side, seen } = picture;
  const covered = seen.flatMap((isSeen, i) => (isSeen ? [] : [[Math.floor(i / side), i % side]]));
  if (!covered.length) return [];
  const body = { count: Math.min(count, covered.length), candidates: covered };
  return (await session.ask("suggestions", body)).x;
}

export const refresh = refresher($("image"), async () => {
  await chooseModel();
  draw();
  const [{ side }, points] = [picture, picture.points()];
  await session.hold({ model: card.name }, points);
  const axis = `grid=0,${side - 1},${side}`;
  const prediction = await session.ask(`predictions?${axis}&${axis}`);
  showAnswer(side, prediction);
  [suggested = null] = await wanted(1);
  draw();
  showWarnings($("image-warnings"), prediction.warnings);
  $("image-status").textContent =
    `The model sees ${points.length.toLocaleString("en")} of ${counted(side * side, "pixel")}. ` +
    `${card.description} It learned from: ${card.training_data}`;
  $("image-suggested").disabled = $("image-suggested-many").disabled = !suggested;
  // Samples take the longest, so they come last, and not at all if they are already outdated.
  $("samples").parentElement.hidden = !card.capabilities.includes("samples");
  if (card.capabilities.includes("samples") && !isWaiting(refresh)) {
    const { samples } = await session.ask("samples", { x: prediction.x, count: 4, seed: 0 });
    showSamples(side, samples);
  }
  setCommands("image", session.replay());
});

function changed() {
  shelf.keep(picture.state);
  draw();
  act(refresh);
}

// A job that starts a new picture by `begin()`.
function starting(begin) {
  return async () => {
    await chooseModel();
    await begin();
    shelf.setAside();
    showTools();
    changed();
  };
}

// Uncovers a few pixels at a time, so that each choice can use what the last ones showed.
async function uncoverSuggested(count) {
  for (let left = count; left > 0; left -= PIXELS_PER_ROUND) {
    await session.hold({ model: card.name }, picture.points());
    for (const [row, column] of await wanted(Math.min(left, PIXELS_PER_ROUND))) {
      picture.seen[row * picture.side + column] = true;
    }
    draw();
  }
  changed();
}

onStroke(
  $("context"),
  (from, to) => {
    picture.apply(valuesOf(form).tool, from, to);
    draw();
  },
  changed,
);
onFile($("image-file"), $("image"), (file) =>
  act(starting(async () => picture.usePhoto(await readPhoto(file)))),
);
$("image-example").onclick = () => act(starting(() => picture.nextExample()));
const startDrawing = starting(() => picture.startDrawing());
$("image-draw").onclick = () => (picture?.kind === "drawing" ? showTools() : act(startDrawing));
$("image-wipe").onclick = () => act(startDrawing);
$("image-suggested").onclick = () => act(() => uncoverSuggested(1));
$("image-suggested-many").onclick = () => act(() => uncoverSuggested(20));
$("image-model").onchange = () => {
  keep("image-model", $("image-model").value);
  act(refresh);
};
form.elements.peek.onchange = draw;
form.elements.zoom.oninput = ({ target }) => {
  picture.reframe(Number(target.value));
  changed();
};
for (const button of form.querySelectorAll("[data-part]")) {
  button.onclick = () => {
    picture.showOnly(button.dataset.part);
    changed();
  };
}
