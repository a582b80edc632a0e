// Where to predict so as to draw a series, and how replies become the curve of a Chart.

import { secondsOf } from "./calendar.js";
import { multiplesIn, roundStep, spanOf } from "./numbers.js";

const MOST_TARGETS = 2500;
const TARGETS_FOR_A_SMOOTH_LINE = 300;
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

// One from each of MOST_TARGETS runs. Taking every n-th instead could hit the same hour of each
// day, and would then hide the daily cycle.
function thinned(xs) {
  if (xs.length <= MOST_TARGETS) return xs;
  const run = xs.length / MOST_TARGETS;
  const picks = Array.from(
    { length: MOST_TARGETS },
    (_, i) => run * (i + ((i * GOLDEN_RATIO) % 1)),
  );
  return [...new Set([0, ...picks.map(Math.floor), xs.length - 1])].map((index) => xs[index]);
}

export class Series {
  // With closed hours or days, `gaps` are the only other x to predict at. Strays are left out.
  constructor(points, { timed, gaps }) {
    Object.assign(this, { timed, gaps });
    const used = points.filter(({ stray }) => !stray);
    this.xs = [...Float64Array.from(new Set(used.map(({ x }) => x))).sort()];
    [this.first, this.last] = [this.xs[0], this.xs.at(-1)];
    const steps = Float64Array.from(this.xs.slice(1), (x, index) => x - this.xs[index]).sort();
    this.step = steps[(steps.length - 1) >> 1] ?? 0; // The usual gap; 0 with a single x.
  }

  // The series' own x in `view`, and more in its gaps. Times keep to the series' step: daily
  // readings say nothing of the hours between them.
  targets(view) {
    const { step, gaps } = this;
    const xs = gaps ? [...Float64Array.from([...this.xs, ...gaps]).sort()] : this.xs;
    const smooth = roundStep(spanOf(view) / TARGETS_FOR_A_SMOOTH_LINE);
    const spacing = this.timed ? step * Math.ceil(spanOf(view) / MOST_TARGETS / step) : smooth;
    const targets = [];
    xs.forEach((x, index) => {
      const [before, after] = [xs[index - 1] ?? x, xs[index + 1] ?? x];
      if (after < view[0] || before > view[1]) return;
      targets.push(x);
      if (gaps || !(after - x > 1.5 * spacing)) return;
      const low = Math.max(x + spacing / 2, view[0] - spacing);
      const high = Math.min(after - spacing / 2, view[1] + spacing);
      const origin = this.timed ? x : 0;
      for (const offset of multiplesIn([low - origin, high - origin], spacing)) {
        targets.push(origin + offset);
      }
    });
    return thinned(targets.length ? targets : [this.last]);
  }
}

// Joins predictions, each with its `x`, in the order of x.
export function curveOf(predictions, share) {
  const all = (name) => predictions.flatMap((prediction) => prediction[name]);
  const xs = all("x").map(secondsOf);
  const order = [...xs.keys()].sort((a, b) => xs[a] - xs[b]);
  const inOrder = (values) => order.map((index) => values[index]);
  const [mean, lower, upper] = ["mean", "lower", "upper"].map(all).map(inOrder);
  return { x: inOrder(xs), mean, lower, upper, share, lines: [], warnings: all("warnings") };
}
