// Ranges, and numbers as people write them. `numbers` and a Calendar are the two kinds of scale.

const PLAIN_FROM = 1e-5;
const PLAIN_UP_TO = 1e15;
const MOST_DIGITS = 15;

export const clamp = (value, [low, high]) => Math.min(high, Math.max(low, value));
export const spanOf = ([low, high]) => high - low;
export const within = (value, [low, high]) => low <= value && value <= high;

export function rangeOf(...lists) {
  let [low, high] = [Infinity, -Infinity];
  for (const list of lists) {
    for (const value of list) {
      if (value < low) low = value;
      if (value > high) high = value;
    }
  }
  return [low, high];
}

// A range with `share` of its span added at each end. A single value gets some room too.
export function padded([low, high], share) {
  const flat = high - low <= 1e-12 * Math.abs(low);
  const room = flat ? 0.05 * Math.abs(low) || 1 : share * (high - low);
  return [low - room, high + room];
}

// The least of 1, 2 or 5 times a power of ten that is at least `rough`.
export function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= rough);
}

// The nearest multiple of `step`, without the stray digits of binary fractions.
export const roundTo = (value, step) =>
  Number((Math.round(value / step) * step).toPrecision(MOST_DIGITS));

export function multiplesIn([low, high], step) {
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, index) => roundTo((first + index) * step, step));
}

// Written to the decimal place of `precision`, or in full without one.
function text(value, precision) {
  const place = precision ? Math.floor(Math.log10(precision) + 1e-9) : null;
  const rounded = (place === null ? value : roundTo(value, 10 ** place)) || 0;
  const size = Math.abs(rounded);
  if (size && !within(size, [PLAIN_FROM, PLAIN_UP_TO])) return rounded.toExponential();
  const digits =
    place === null || !within(-place, [0, MOST_DIGITS])
      ? { maximumSignificantDigits: MOST_DIGITS }
      : { minimumFractionDigits: -place, maximumFractionDigits: -place };
  // "min2" leaves a year such as 1984 without a comma.
  return rounded.toLocaleString("en", { useGrouping: "min2", ...digits });
}

export const numbers = {
  text,
  forFile: (value) => value,
  title: (name) => name,
  ticks(range, most, shownAs = (value) => value) {
    const step = roundStep(spanOf(range) / most);
    return multiplesIn(range, step).map((value) => ({ value, label: text(shownAs(value), step) }));
  },
};

export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Rounding must not turn a small chance into none, or a large one into certainty.
export function percent(share) {
  if (share < 0.01) return "under 1%";
  return share > 0.99 ? "over 99%" : `${Math.round(100 * share)}%`;
}

// "expect 12.3 (90% sure: 11.8 to 12.9)", to as many digits as the band's width deserves.
export function estimateText(mean, lower, upper, share) {
  const [middle, low, high] = [mean, lower, upper].map((v) => text(v, (upper - lower) / 10));
  return `expect ${middle} (${Math.round(100 * share)}% sure: ${low} to ${high})`;
}
