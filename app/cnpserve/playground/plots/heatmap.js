// A map: a grid of values in colour, the sites that were measured, and the sites to measure next.

import { svgElement } from "../page/dom.js";
import { css, isDark, paint } from "./colours.js";
import { Frame } from "./frame.js";
import { clamp, numbers, padded } from "./numbers.js";

const FRAME_ASPECTS = [1 / 4, 4];
const MOST_LARGE_DOTS = 400;
const MOST_DOTS = 5000;

function raster(frame, { x, y, rows, columns }, values, colours) {
  const colourAt = (row, column) => colours.colourOf(values[column * rows + rows - 1 - row]);
  const href = paint(document.createElement("canvas"), rows, columns, colourAt).toDataURL();
  const [left, top] = [frame.across(x[0]), frame.down(y[1])];
  const box = { x: left, y: top, width: frame.across(x[1]) - left, height: frame.down(y[0]) - top };
  return svgElement("image", { class: "answer", href, ...box, preserveAspectRatio: "none" });
}

// A thin map keeps its shape, in a frame that has room for the axes' labels.
function framing({ x, y, aspect }) {
  if (!aspect) return { x, y };
  const framed = clamp(aspect, FRAME_ASPECTS);
  const widened = (range, factor) => padded(range, Math.max(0, factor - 1) / 2);
  return { x: widened(x, framed / aspect), y: widened(y, aspect / framed), aspect: framed };
}

// `values` has one for each cell, or is null. `pointColours` is null where points go uncoloured.
export function drawMap(svg, { grid, names, points, values, colours, pointColours, next }) {
  const scale = { ...numbers, ticks: (range, most) => numbers.ticks(range, most, grid.written) };
  const frame = new Frame(svg, { ...framing(grid), names, scale });
  const at = ([east, north]) => ({ cx: frame.across(grid.drawn(east)), cy: frame.down(north) });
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
    svgElement("circle", { class: "cursor", r: 0 }),
  ]);
  return frame;
}
