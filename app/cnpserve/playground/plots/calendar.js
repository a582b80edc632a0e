// A scale of Unix seconds, read on some clock, with ticks on that clock's days, months and years.
//
// A "wall" time is the Unix time at which a UTC clock would show what this clock shows.

import { multiplesIn, numbers, roundStep, spanOf, within } from "./numbers.js";

const MINUTE = 60;
export const HOUR = 3600;
const DAY = 86_400;
const WEEK = 7 * DAY;
const YEAR = 365.25 * DAY;
const MONTH = YEAR / 12;
export const UNITS = {
  seconds: 1,
  minutes: MINUTE,
  hours: HOUR,
  days: DAY,
  weeks: WEEK,
  months: MONTH,
  years: YEAR,
};

const FIRST_MONDAY = 4 * DAY;
const YEARS_1_TO_9999 = [-62_135_596_800, 253_402_300_799];
const MONTH_NAMES = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const TICK_STEPS = [
  ...[0.001, 0.005, 0.02, 0.1, 0.5, 1, 2, 5, 15, 30],
  ...[1, 2, 5, 15, 30].map((count) => count * MINUTE),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[DAY, 2 * DAY, 4 * DAY, WEEK, 2 * WEEK],
  ...[1, 3, 6].map((count) => count * MONTH),
];

// The service gives a time as Unix seconds or as ISO 8601.
export const secondsOf = (x) => (typeof x === "string" ? Date.parse(x) / 1000 : x);

const dateOf = (wall) => new Date(Math.round(1000 * wall));
const isoOf = (wall) =>
  dateOf(wall)
    .toISOString()
    .replace(/(\.000)?Z$/, "");

function wordsFor(wall) {
  const date = dateOf(wall);
  const month = MONTH_NAMES[date.getUTCMonth()];
  const time = isoOf(wall).split("T")[1].replace(/:00$/, "");
  return { year: date.getUTCFullYear(), month, day: `${date.getUTCDate()} ${month}`, time };
}

function tickLabel(wall, step) {
  const { year, month, day, time } = wordsFor(wall);
  if (step >= YEAR) return String(year);
  if (step >= MONTH) return `${month} ${year}`;
  return wall % DAY === 0 ? day : time;
}

function wallTicks(range, step) {
  if (step < MONTH) {
    const origin = step % WEEK === 0 ? FIRST_MONDAY : 0;
    return multiplesIn(
      range.map((end) => end - origin),
      step,
    ).map((wall) => wall + origin);
  }
  const months = range.map(dateOf).map((date) => 12 * date.getUTCFullYear() + date.getUTCMonth());
  return multiplesIn(months, Math.round(step / MONTH))
    .map((month) => new Date(0).setUTCFullYear(0, month) / 1000)
    .filter((wall) => within(wall, range));
}

export class Calendar {
  // `zone` is an IANA name or an offset such as +01:00; null where the times came without one.
  constructor(zone, zoneName = zone?.replace(/^[+-]/, "UTC$&")) {
    Object.assign(this, { zone, zoneName });
    this.format = new Intl.DateTimeFormat("en", {
      timeZone: zone ?? "UTC",
      timeZoneName: "longOffset",
    });
  }

  // As "+01:00".
  #offsetAt(seconds) {
    return this.format.format(dateOf(seconds)).match(/GMT([+-]\d\d:\d\d)/)?.[1] ?? "+00:00";
  }

  #wall(seconds) {
    return seconds - Date.parse(`1970-01-01T00:00${this.#offsetAt(seconds)}`) / 1000;
  }

  // The second step corrects for a change of offset between the guess and the answer.
  #instant(wall) {
    const guess = 2 * wall - this.#wall(wall);
    return guess + wall - this.#wall(guess);
  }

  ticks(range, most) {
    if (!range.every((end) => within(end, YEARS_1_TO_9999))) return numbers.ticks(range, most);
    const rough = spanOf(range) / most;
    const step = TICK_STEPS.find((each) => each >= rough) ?? YEAR * roundStep(rough / YEAR);
    return wallTicks(
      range.map((end) => this.#wall(end)),
      step,
    )
      .map((wall) => ({ wall, value: this.#instant(wall), label: tickLabel(wall, step) }))
      .filter(({ wall, value }) => Math.abs(this.#wall(value) - wall) < 1); // Not a skipped hour.
  }

  text(seconds) {
    if (!within(seconds, YEARS_1_TO_9999)) return numbers.text(seconds);
    const { year, day, time } = wordsFor(this.#wall(seconds));
    return time === "00:00" ? `${day} ${year}` : `${day} ${year}, ${time}`;
  }

  forFile(seconds) {
    return isoOf(this.#wall(seconds)) + (this.zone ? this.#offsetAt(seconds) : "");
  }

  // Ticks of days and hours leave out the year, so the axis's title has it.
  title(name, range) {
    const notes = [];
    if (spanOf(range) < YEAR && range.every((end) => within(end, YEARS_1_TO_9999))) {
      const [first, last] = range.map((end) => wordsFor(this.#wall(end)));
      if (first.year !== last.year) notes.push(`${first.year} to ${last.year}`);
      else notes.push(first.day === last.day ? `${first.day} ${first.year}` : first.year);
    }
    if (this.zone) notes.push(this.zoneName);
    return notes.length ? `${name} (${notes.join(", ")})` : name;
  }
}
