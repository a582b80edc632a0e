// The axes of a plot in an SVG element, and the map between its pixels and the data's units.

import { svgElement } from "../page/dom.js";
import { clamp, numbers, spanOf, within } from "./numbers.js";

const MARGIN = { top: 24, right: 12, bottom: 42 };
const LABEL_GAP = 7;
const TICK_SPACING = { x: 64, y: 40 };
const ruler = document.createElement("canvas").getContext("2d");

function widthOf(label, svg) {
  const { fontSize, fontFamily } = getComputedStyle(svg);
  ruler.font = `${fontSize} ${fontFamily}`;
  return ruler.measureText(label).width;
}

export class Frame {
  // `x` and `y` are ranges, and `names` their titles. `aspect` fixes the width over the height.
  constructor(svg, { x, y, names, scale = numbers, aspect = null }) {
    Object.assign(this, { svg, x, y, names, scale, top: MARGIN.top });
    this.height = svg.clientHeight - MARGIN.top - MARGIN.bottom;
    if (aspect) this.height = Math.min(this.height, svg.clientWidth / aspect);
    this.yTicks = numbers.ticks(y, Math.max(3, this.height / TICK_SPACING.y));
    this.left = 2 * LABEL_GAP + Math.max(0, ...this.yTicks.map(({ label }) => widthOf(label, svg)));
    this.width = svg.clientWidth - this.left - MARGIN.right;
    if (aspect) {
      this.width = Math.min(this.width, this.height * aspect);
      this.height = this.width / aspect;
    }
  }

  // Pixels count from the top left corner of the area inside the axes.
  across = (x) => (this.width * (x - this.x[0])) / spanOf(this.x);
  down = (y) => (this.height * (this.y[1] - y)) / spanOf(this.y);
  xAt = (across) => this.x[0] + (spanOf(this.x) * across) / this.width;
  yAt = (down) => this.y[1] - (spanOf(this.y) * down) / this.height;
  place = (x, y) => `${this.across(x).toFixed(1)},${this.down(y).toFixed(1)}`;

  pointer({ clientX, clientY }) {
    const box = this.svg.getBoundingClientRect();
    const [across, down] = [clientX - box.left - this.left, clientY - box.top - this.top];
    const inside = within(across, [0, this.width]) && within(down, [0, this.height]);
    return { across, down, inside };
  }

  // Replaces the SVG's content with the axes and `layers`, which are cut off at the axes.
  draw(layers) {
    const { svg, left, top, width, height } = this;
    const text = (kind, x, y, words) => svgElement("text", { class: kind, x, y }, words);
    // A wide map leaves some of the height unused, and what follows moves up into it.
    svg.style.marginBottom = `${top + height + MARGIN.bottom - svg.clientHeight}px`;
    const xTicks = this.#xTicks();
    const rules = [
      ...xTicks.map(({ value }) => `M${this.across(value)},0V${height}`),
      ...this.yTicks.map(({ value }) => `M0,${this.down(value)}H${width}`),
    ];
    const area = svgElement("svg", { class: "area", x: left, y: top, width, height });
    area.append(svgElement("path", { class: "rules", d: rules.join("") }), ...layers);
    svg.replaceChildren(
      area,
      svgElement("rect", { class: "border", x: left, y: top, width, height }),
      ...xTicks.map(({ middle, label }) => text("x-tick", middle, top + height + 17, label)),
      ...this.yTicks.map(({ value, label }) =>
        text("y-tick", left - LABEL_GAP, top + this.down(value) + 4, label),
      ),
      text("x-title", left + width / 2, top + height + 36, this.scale.title(this.names[0], this.x)),
      text("y-title", LABEL_GAP, top - 10, this.names[1]),
    );
  }

  // As many ticks as fit with their labels whole and apart.
  #xTicks() {
    for (let most = Math.max(2, this.width / TICK_SPACING.x); ; most *= 0.8) {
      const ticks = this.scale.ticks(this.x, most).map(({ value, label }) => {
        const half = widthOf(label, this.svg) / 2 + 1;
        const middle = clamp(this.left + this.across(value), [half, this.svg.clientWidth - half]);
        return { value, label, middle, start: middle - half, end: middle + half };
      });
      const apart = ticks.slice(1).every((tick, i) => tick.start > ticks[i].end + LABEL_GAP);
      if (apart) return ticks;
    }
  }
}
