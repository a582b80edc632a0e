// The marks on a chart, as SVG elements placed by a Frame.

import { svgElement } from "../page/dom.js";
import { clamp } from "./numbers.js";

const MOST_LARGE_DOTS = 150;
const MOST_FINE_DOTS = 10_000;
const NARROWEST_BREAK = 4;

// One path of dots. Dots that would overlap are drawn once, which keeps a long series quick.
export function dots(frame, points) {
  const grain = points.length > MOST_FINE_DOTS ? 3 : 1;
  const snap = (pixel) => grain * Math.round(pixel / grain);
  const pixels = new Set(
    points.map(({ x, y }) => `M${snap(frame.across(x))},${snap(frame.down(y))}h0`),
  );
  const size = points.length > MOST_LARGE_DOTS ? "small" : "large";
  return svgElement("path", { class: `dots ${size}`, d: [...pixels].join("") });
}

// The band, and then the lines. All break off at a gap in x of over `longestJoin`, if it would show.
export function curveLayers(frame, { x, mean, lower, upper, lines, longestJoin = Infinity }) {
  const longest = Math.max(longestJoin, frame.xAt(NARROWEST_BREAK) - frame.xAt(0));
  const runs = (xs, ys) => {
    const found = [];
    xs.forEach((each, index) => {
      if (!index || each - xs[index - 1] > longest) found.push([]);
      found.at(-1).push(frame.place(each, ys[index]));
    });
    return found;
  };
  const shape = (kind, parts) =>
    svgElement("path", {
      class: `${kind} answer`,
      d: parts.map((run) => `M${run.join(" ")}`).join(""),
    });
  const lows = runs(x, lower);
  return [
    shape(
      "band",
      runs(x, upper).map((run, index) => [...run, ...lows[index].reverse()]),
    ),
    shape("mean", runs(x, mean)),
    ...lines.map((line) => shape(line.kind, runs(line.x, line.y))),
  ];
}

// An interval at one x.
export function errorBar(frame, { x, lower, upper }) {
  const [low, high] = [lower, upper].map((y) => frame.place(x, y));
  return svgElement("path", { class: "error-bar", d: `M${low}h-5h10h-5L${high}h-5h10` });
}

// A strip of the frame's whole height, between two pixels.
export function stretch(frame, kind, start, end) {
  const [x, width] = [Math.min(start, end), Math.abs(end - start)];
  return svgElement("rect", { class: kind, x, width, height: frame.height });
}

// An alarm is labelled at the top and anything else at the bottom, so that both can be read.
export function shade(frame, { from, to = Infinity, label, alarm }) {
  const [start, end] = [from, to].map((x) => frame.across(clamp(x, frame.x)));
  if (from > frame.x[1] || to < frame.x[0]) return [];
  const y = alarm ? 15 : frame.height - 6;
  return [
    stretch(frame, alarm ? "shaded alarm" : "shaded", start, end),
    svgElement("text", { class: "shaded-label", x: end - 5, y }, label),
  ];
}

export function cursor(frame, x, y) {
  const [cx, cy] = [frame.across(x), frame.down(y)];
  return [
    svgElement("path", { class: "cursor", d: `M${cx},0V${frame.height}` }),
    svgElement("circle", { class: "cursor", cx, cy, r: 4 }),
  ];
}
