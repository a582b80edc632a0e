// A curve with its band and its points, which can be read with a pointer and zoomed.

import { $, svgElement } from "../page/dom.js";
import { Frame } from "./frame.js";
import { curveLayers, cursor, dots, errorBar, shade, stretch } from "./marks.js";
import { clamp, estimateText, numbers, padded, rangeOf, spanOf, within } from "./numbers.js";

const DRAG_PIXELS = 12;
const ZOOM_FACTOR = 3;
const DEEPEST_ZOOM = 1e-6;
const NO_CURVE = { x: [], mean: [], lower: [], upper: [], lines: [] };

function nearestIndex(values, wanted) {
  const distance = (index) => Math.abs(values[index] - wanted);
  return values.reduce((best, _, index) => (distance(index) < distance(best) ? index : best), 0);
}

export class Chart {
  #content = null;
  #zoomed = null;
  #frame = null;
  #steady = false;
  #cursor = null;
  #pressed = null;
  #tapped = null;
  #overlay = svgElement("g", { class: "overlay" });

  // `onZoom()` follows a change of `view`. `onClick(frame, place)` is for clicks inside the axes.
  constructor(container, id, { onZoom, onClick = () => {} }) {
    container.append($("chart-template").content.cloneNode(true));
    this.part = (name) => container.querySelector(`.${name}`);
    this.svg = Object.assign(this.part("plot"), { id });
    Object.assign(this, { onZoom, onClick });
    this.#listenToPlot();
    this.#listenToButtons();
    new ResizeObserver(() => this.#draw()).observe(container);
  }

  // The range of x that is shown.
  get view() {
    return this.#zoomed ?? this.#content.whole;
  }

  get isZoomed() {
    return Boolean(this.#zoomed);
  }

  // What `view` will be once `content` is shown.
  viewFor(content) {
    return this.#zoomFor(content) ?? content.whole;
  }

  #zoomFor({ subject, whole, firstView = null }) {
    if (subject !== this.#content?.subject) return firstView;
    // A view of the latest readings moves along with them.
    const atEnd = this.#zoomed && this.#zoomed[1] >= this.#content.whole[1];
    return atEnd ? [whole[1] - spanOf(this.#zoomed), whole[1]] : this.#zoomed;
  }

  // `content` has these, of which the last five lines are optional:
  //   points, scale, names   what was measured, x's scale, and the axes' titles
  //   whole                  the range of x that can be seen
  //   subject                the zoom is kept for as long as this stays the same
  //   curve                  x, mean, lower, upper, other `lines`, and the `share` that the band holds
  //   firstView, inView      a range of x to start with; a range of y never to leave out
  //   shaded                 stretches of x to mark, each as { from, to, label, alarm }
  //   bar                    an interval to mark, as { x, lower, upper }
  //   steady                 whether to keep the range of y for as long as the view stays
  show(content) {
    this.#zoomed = this.#zoomFor(content);
    this.#steady = content.steady && content.subject === this.#content?.subject;
    this.#content = { inView: [], shaded: [], ...content, curve: content.curve ?? NO_CURVE };
    this.#draw();
  }

  #draw() {
    if (!this.#content || !this.svg.clientWidth) return;
    const { curve, scale, names, inView, shaded, bar } = this.#content;
    const { view } = this;
    const points = this.#content.points.filter(({ x }) => within(x, view));
    const visible = (xs, ys) => ys.filter((_, index) => within(xs[index], view));
    const heights = rangeOf(
      inView,
      points.map(({ y }) => y),
      ...[curve.lower, curve.mean, curve.upper].map((ys) => visible(curve.x, ys)),
      ...curve.lines.map(({ x, y }) => visible(x, y)),
      bar && within(bar.x, view) ? [bar.lower, bar.upper] : [],
    );
    const keepY =
      (this.#steady && String(this.#frame?.x) === String(view)) || !heights.every(Number.isFinite);
    const y = keepY ? (this.#frame?.y ?? [0, 1]) : padded(heights, 0.04);
    const frame = (this.#frame = new Frame(this.svg, { x: view, y, names, scale }));
    const [band, ...lines] = curveLayers(frame, curve);
    const layers = [
      band,
      dots(frame, points),
      ...lines,
      ...(bar ? [errorBar(frame, bar)] : []),
      this.#overlay,
    ];
    frame.draw([...shaded.flatMap((part) => shade(frame, part)), ...layers]);
    this.part("zoom-out").disabled = this.part("zoom-whole").disabled = !this.#zoomed;
    this.part("earlier").disabled = view[0] <= this.#content.whole[0];
    this.part("later").disabled = view[1] >= this.#content.whole[1];
    this.#read(this.#cursor);
  }

  // Marks the curve's value nearest to x, and writes it out.
  #read(x) {
    const { curve, points, scale } = this.#content;
    const index = x === null ? -1 : nearestIndex(curve.x, x);
    const found = within(curve.x[index], this.view);
    this.#cursor = found ? curve.x[index] : null;
    this.#overlay.replaceChildren();
    this.part("readout").textContent = "";
    if (!found) return;
    this.#overlay.append(...cursor(this.#frame, this.#cursor, curve.mean[index]));
    const here = points.filter((point) => point.x === this.#cursor);
    const measured = here.length === 1 ? `; measured ${numbers.text(here[0].y)}` : "";
    const values = [curve.mean, curve.lower, curve.upper].map((list) => list[index]);
    this.part("readout").textContent =
      `At ${scale.text(this.#cursor)}: ${estimateText(...values, curve.share)}${measured}`;
  }

  #zoom(middle, wanted) {
    const { whole } = this.#content;
    const half = Math.max(wanted, DEEPEST_ZOOM * spanOf(whole)) / 2;
    const end = clamp(middle + half, [whole[0] + 2 * half, whole[1]]);
    this.#zoomed = 2 * half < 0.99 * spanOf(whole) ? [end - 2 * half, end] : null;
    this.#draw();
    this.onZoom();
  }

  #listenToPlot() {
    const { svg } = this;
    const dragged = (place) => this.#pressed && Math.abs(place.across - this.#pressed.across);
    svg.onpointerdown = (event) => {
      const place = this.#frame.pointer(event);
      this.#pressed = place.inside && event.button === 0 ? place : null;
      if (!this.#pressed) return;
      svg.setPointerCapture(event.pointerId);
      this.#read(this.#frame.xAt(place.across));
    };
    svg.onpointermove = (event) => {
      const place = this.#frame.pointer(event);
      if (dragged(place) > DRAG_PIXELS) {
        this.#overlay.replaceChildren(
          stretch(this.#frame, "chosen", this.#pressed.across, place.across),
        );
      } else if (place.inside) this.#read(this.#frame.xAt(place.across));
    };
    svg.onpointercancel = () => {
      this.#pressed = null;
      this.#read(null);
    };
    // A finger's drag ends in no click. Nor may it count as a fling, which would eat the next tap.
    const holdStill = (event) => {
      const across = dragged(this.#frame.pointer(event.touches[0]));
      if (event.cancelable && across > DRAG_PIXELS) event.preventDefault();
    };
    svg.addEventListener("touchmove", holdStill, { passive: false });
    svg.onpointerup = (event) => {
      const [start, end] = [this.#pressed, this.#frame.pointer(event)];
      this.#tapped = dragged(end) > DRAG_PIXELS ? null : start;
      this.#pressed = null;
      if (!start || this.#tapped) return;
      const ends = rangeOf([start, end].map((at) => clamp(this.#frame.xAt(at.across), this.view)));
      this.#zoom((ends[0] + ends[1]) / 2, spanOf(ends));
    };
    svg.onclick = ({ detail }) => {
      if (this.#tapped && detail < 2) this.onClick(this.#frame, this.#tapped);
    };
    svg.onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step) return;
      event.preventDefault();
      const xs = this.#content.curve.x.filter((x) => within(x, this.view));
      this.#read(xs[xs.indexOf(this.#cursor) + step] ?? this.#cursor ?? xs.at(-1));
    };
  }

  #listenToButtons() {
    // `at` is the share of the present view at which the next one has its middle.
    const changeView = (at, factor) => () =>
      this.#zoom(this.view[0] + at * spanOf(this.view), factor * spanOf(this.view));
    // The end of a series is usually the part of interest, so zooming in keeps it in view.
    this.part("zoom-in").onclick = changeView(1 - 0.5 / ZOOM_FACTOR, 1 / ZOOM_FACTOR);
    this.part("zoom-out").onclick = changeView(0.5, ZOOM_FACTOR);
    this.part("zoom-whole").onclick = changeView(0.5, Infinity);
    this.part("earlier").onclick = changeView(0, 1);
    this.part("later").onclick = changeView(1, 1);
  }
}
