// Made-up data to start from. It is the same on every visit.

import { HOUR } from "../plots/calendar.js";

// A stream of numbers in 0..1 (Park and Miller's generator).
function uniforms(seed) {
  return () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
}

// A standard normal value (Box and Muller).
const normal = (uniform) => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
const rounded = (value) => Number(value.toFixed(2));
const cycle = (hour, period) => Math.sin((2 * Math.PI * hour) / period);
const csvFile = (name, rows) => new File([rows.map((row) => `${row.join(",")}\n`).join("")], name);

// A wave with a gap in it.
export function sketch() {
  const uniform = uniforms(2024);
  const wave = (x) => Math.sin(2.2 * x) + 0.25 * x - 1.1 + 0.1 * normal(uniform);
  const xs = Array.from({ length: 41 }, (_, index) => (index + 2) / 5);
  return xs.filter((x) => x < 3.9 || x > 5.5).map((x) => ({ x, y: rounded(wave(x)) }));
}

// Hourly readings of a room that end at `end`, in Unix seconds.
function temperatures(end, hours, seed) {
  const uniform = uniforms(seed);
  let weather = 0;
  return Array.from({ length: hours }, (_, index) => {
    const x = end - (hours - 1 - index) * HOUR;
    weather = 0.95 * weather + 0.07 * normal(uniform);
    const usual =
      20 + 2 * cycle(index - 9, 24) + 0.5 * cycle(index, 12) + 0.4 * cycle(index, 7 * 24);
    return { x, y: rounded(usual + weather + 0.15 * normal(uniform)) };
  });
}

// Two weeks from a logger that was off for a day.
export function loggerFile() {
  const readings = temperatures(Date.UTC(2025, 2, 16, 23) / 1000, 14 * 24, 7001);
  readings.splice(8 * 24, 26);
  const time = (x) => new Date(1000 * x).toISOString().slice(0, 16);
  const rows = readings.map(({ x, y }) => [time(x), y]);
  return csvFile("example-logger.csv", [["time", "temperature"], ...rows]);
}

// Soil samples around two sources of zinc, with one corner left unvisited.
export function surveyFile() {
  const uniform = uniforms(3107);
  const rows = [];
  while (rows.length < 70) {
    const [east, north] = [Math.round(900 * uniform()), Math.round(600 * uniform())];
    const plume = (e, n, reach) => Math.exp(-((Math.hypot(east - e, north - n) / reach) ** 2));
    const zinc = 60 + 240 * plume(260, 380, 190) + 150 * plume(660, 160, 150) + 6 * normal(uniform);
    if (east < 640 || north < 380) rows.push([east, north, Math.round(zinc)]);
  }
  return csvFile("example-survey.csv", [["east", "north", "zinc"], ...rows]);
}

// Ten days from three rooms, up to `now`. One is well, one has warmed, and one's sensor has frozen.
export function sensors(now) {
  const [hall, store, attic] = [4001, 5003, 6007].map((seed) =>
    temperatures(HOUR * Math.floor(now / HOUR), 10 * 24, seed),
  );
  const lately = (points, hours, change) =>
    points.map(({ x, y }, index) => ({ x, y: index < points.length - hours ? y : change(y) }));
  return {
    hall,
    store: lately(store, 14, (y) => rounded(y + 4)),
    attic: lately(attic, 20, () => attic.at(-20).y),
  };
}
