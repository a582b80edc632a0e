// Colour scales, and the legend that says what a colour means.

import { element } from "../page/dom.js";
import { clamp, spanOf } from "./numbers.js";

// Each ramp changes steadily in lightness, so that it can be read without telling hues apart.
export const AMOUNT = [
  [38, 30, 96],
  [32, 104, 150],
  [44, 166, 140],
  [158, 212, 92],
  [252, 240, 150],
];
export const DOUBT = [
  [250, 248, 255],
  [196, 170, 232],
  [132, 80, 190],
  [58, 16, 100],
];
export const CHANCE = [
  [255, 250, 240],
  [253, 190, 120],
  [226, 88, 44],
  [124, 16, 24],
];

export const css = ([red, green, blue]) => `rgb(${red} ${green} ${blue})`;

export const isDark = ([red, green, blue]) => 0.3 * red + 0.6 * green + 0.1 * blue < 140;

export class ColourScale {
  constructor(ramp, range) {
    Object.assign(this, { ramp, range });
  }

  // [red, green, blue] in 0..255.
  colourOf(value) {
    const steps = this.ramp.length - 1;
    const place = steps * clamp((value - this.range[0]) / spanOf(this.range), [0, 1]);
    const index = Math.min(Math.floor(place), steps - 1);
    const [from, to] = this.ramp.slice(index, index + 2);
    return from.map((level, channel) => level + (place - index) * (to[channel] - level));
  }

  // `ticks` is a list of { value, label }.
  showLegend(container, ticks) {
    const bar = element("div", { className: "bar" });
    bar.style.background = `linear-gradient(to right, ${this.ramp.map(css).join(", ")})`;
    const labels = ticks.map(({ value, label }) => {
      const share = (100 * (value - this.range[0])) / spanOf(this.range);
      const made = element("span", {}, label);
      Object.assign(made.style, { left: `${share}%`, transform: `translateX(${-share}%)` });
      return made;
    });
    container.replaceChildren(bar, ...labels);
  }
}

// Sizes the canvas to one pixel for each place, and paints it by `colourAt(row, column)`.
export function paint(canvas, rows, columns, colourAt) {
  const image = new ImageData(columns, rows);
  for (let index = 0; index < rows * columns; index += 1) {
    image.data.set([...colourAt(Math.floor(index / columns), index % columns), 255], 4 * index);
  }
  Object.assign(canvas, { width: columns, height: rows })
    .getContext("2d")
    .putImageData(image, 0, 0);
  return canvas;
}
