// A map: a grid of values in colour, the sites that were measured, and the sites to measure next.

import { svgElement } from "../page/dom.js";
import { css, isDark, paint } from "./colours.js";
import { Frame } from "./frame.js";
import { clamp, numbers, padded, rangeOf, spanOf, within } from "./numbers.js";

const CELLS = 5000;
const TRUE_TO_SCALE = [1 / 5, 5];
const MOST_LARGE_DOTS = 400;
const MOST_DOTS = 5000;

// A grid over the box around some points. Its cells are numbered with the second axis fastest.
export class Grid {
  constructor(points, lonlat) {
    const [easts, norths] = [0, 1].map((axis) => points.map(({ x }) => x[axis]));
    // A survey that crosses the date line is kept in one piece by counting on past 180 degrees.
    const onward = (east) => (east < 0 ? east + 360 : east);
    const crosses = lonlat && spanOf(rangeOf(easts.map(onward))) < spanOf(rangeOf(easts)) - 1;
    this.unwrapped = crosses ? onward : (east) => east;
    this.wrapped = (east) => (crosses && east > 180 ? east - 360 : east);
    this.x = padded(rangeOf(easts.map(this.unwrapped)), 0.04);
    this.y = padded(rangeOf(norths), 0.04);
    if (lonlat) this.y = this.y.map((latitude) => clamp(latitude, [-90, 90]));
    const shrink = lonlat ? Math.cos((((this.y[0] + this.y[1]) / 2) * Math.PI) / 180) : 1;
    const aspect = (shrink * spanOf(this.x)) / spanOf(this.y);
    // Axes of very different lengths are seldom in the same units, and are stretched to fit.
    this.aspect = within(aspect, TRUE_TO_SCALE) ? aspect : null;
    this.columns = Math.round(Math.sqrt(CELLS * (this.aspect ?? 1)));
    this.rows = Math.round(CELLS / this.columns);
  }

  // The query that asks for the centre of each cell.
  get query() {
    const axis = ([low, high], count) => {
      const half = (high - low) / count / 2;
      const ends = [low + half, high - half].map((end) => Number(end.toPrecision(12)));
      return `grid=${ends.map(encodeURIComponent).join(",")},${count}`;
    };
    return `${axis(this.x, this.columns)}&${axis(this.y, this.rows)}`;
  }

  cellAt(east, north) {
    const index = (value, range, count) =>
      clamp(Math.floor((count * (value - range[0])) / spanOf(range)), [0, count - 1]);
    return index(east, this.x, this.columns) * this.rows + index(north, this.y, this.rows);
  }
}

function raster(frame, { rows, columns }, values, colours) {
  const colourAt = (row, column) => colours.colourOf(values[column * rows + rows - 1 - row]);
  const href = paint(document.createElement("canvas"), rows, columns, colourAt).toDataURL();
  const { width, height } = frame;
  return svgElement("image", { class: "answer", href, width, height, preserveAspectRatio: "none" });
}

// `values` has one for each cell, or is null. `pointColours` is null where points go uncoloured.
export function drawMap(svg, { grid, names, points, values, colours, pointColours, next }) {
  const scale = { ...numbers, ticks: (range, most) => numbers.ticks(range, most, grid.wrapped) };
  const frame = new Frame(svg, { x: grid.x, y: grid.y, names, scale, aspect: grid.aspect });
  const at = ([east, north]) => ({ cx: frame.across(grid.unwrapped(east)), cy: frame.down(north) });
  const r = points.length > MOST_LARGE_DOTS ? 1.5 : 4;
  const stride = Math.ceil(points.length / MOST_DOTS);
  const measured = points
    .filter((_, index) => index % stride === 0)
    .map(({ x, y }) => {
      const colour = pointColours?.colourOf(y) ?? [255, 255, 255];
      const look = {
        fill: css(colour),
        stroke: isDark(colour) ? "white" : "black",
        "stroke-width": r / 4,
      };
      return svgElement("circle", { class: "site", ...at(x), r, ...look });
    });
  const suggested = next.map((site, index) => {
    const { cx, cy } = at(site);
    const number = svgElement("text", { x: cx, y: cy + 4 }, String(index + 1));
    return svgElement(
      "g",
      { class: "next answer" },
      svgElement("circle", { cx, cy, r: 10 }),
      number,
    );
  });
  frame.draw([
    ...(values ? [raster(frame, grid, values, colours)] : []),
    ...measured,
    ...suggested,
  ]);
  return frame;
}
