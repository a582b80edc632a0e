// Draws the panels of the Images tab. A value is a grey level or [red, green, blue], in 0..1.

import { $ } from "../page/dom.js";
import { ColourScale, DOUBT, paint } from "../plots/colours.js";

const COVER = [44, 82, 160];
const SEE_THROUGH = 0.4;
const ZOOM = 12;
const DIGIT_BOX = [4 / 28, 20 / 28]; // Where it starts and how wide it is, as shares of the side.
// Two eyes and a mouth: the middle of each, and half its width and height.
const FACE_GUIDE = [
  [0.34, 0.36, 0.08, 0.04],
  [0.66, 0.36, 0.08, 0.04],
  [0.5, 0.73, 0.16, 0.04],
];

// A standard deviation of 0.5 is a toss-up between black and white.
const doubt = new ColourScale(DOUBT, [0, 0.5]);
doubt.showLegend($("image-legend"), [
  { value: 0, label: "sure" },
  { value: 0.5, label: "no idea" },
]);

const rgbOf = (value) => [0, 1, 2].map((channel) => 255 * (value[channel] ?? value));

function drawGuide(pen, colourful) {
  const size = pen.canvas.width;
  Object.assign(pen, { strokeStyle: "#facc15", lineWidth: 2 }).setLineDash([6, 5]);
  if (colourful) {
    for (const oval of FACE_GUIDE) {
      pen.beginPath();
      pen.ellipse(...oval.map((share) => share * size), 0, 0, 2 * Math.PI);
      pen.stroke();
    }
  } else {
    const [start, width] = DIGIT_BOX.map((share) => share * size);
    pen.strokeRect(start, start, width, width);
  }
  pen.setLineDash([]);
}

// What the model is shown. `suggested` is a [row, column] to mark, or null.
export function showContext(picture, peek, suggested) {
  const { side, seen, image } = picture;
  const small = paint(document.createElement("canvas"), side, side, (row, column) => {
    const index = row * side + column;
    const share = seen[index] ? 1 : peek ? SEE_THROUGH : 0;
    return COVER.map((cover, channel) => cover + share * (image.data[4 * index + channel] - cover));
  });
  const size = ZOOM * side;
  const pen = Object.assign($("context"), { width: size, height: size }).getContext("2d");
  pen.imageSmoothingEnabled = false;
  pen.drawImage(small, 0, 0, size, size);
  if (picture.kind !== "example") drawGuide(pen, picture.colourful);
  if (suggested) {
    Object.assign(pen, { strokeStyle: "#fb923c", lineWidth: 3 });
    pen.strokeRect(ZOOM * suggested[1], ZOOM * suggested[0], ZOOM, ZOOM);
  }
}

export function showAnswer(side, { mean, variance }) {
  paint($("mean"), side, side, (row, column) => rgbOf(mean[row * side + column]));
  paint($("variance"), side, side, (row, column) => {
    const largest = Math.max(...[variance[row * side + column]].flat());
    return doubt.colourOf(Math.sqrt(largest));
  });
  $("samples").classList.add("outdated");
}

// Lays four pictures in a square.
export function showSamples(side, samples) {
  $("samples").classList.remove("outdated");
  paint($("samples"), 2 * side, 2 * side, (row, column) => {
    const sample = samples[2 * Math.floor(row / side) + Math.floor(column / side)];
    return rgbOf(sample[(row % side) * side + (column % side)]);
  });
}
