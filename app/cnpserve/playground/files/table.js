// Has the service read a file, just as `cnp predict` does.

import { call } from "../service/api.js";

export const MOST_BYTES = 20 * 2 ** 20;
const REFUSALS = [413, 422];
const UNIX_TIMES = {
  kind: "note",
  message: "x looks like Unix times, and was read as times in UTC.",
  choices: [{ plain: true }],
};

// How a query names a column: by its name, unless another has the same.
export function keyOf({ name, number }, columns) {
  return columns.filter((each) => each.name === name).length > 1 ? String(number) : name;
}

function query({ x, y, settings: { joined, ...settings }, choices }, axes) {
  const pairs = [
    ["axes", axes],
    ["north_up", axes === 2],
    ...(joined ? [joined] : x).map((column) => ["x", column]),
    ["y", y],
    ...Object.entries(settings),
    ...choices.filter(({ plain }) => !plain).flatMap(Object.entries),
  ];
  const given = pairs.filter(([, value]) => value);
  return given.map(([name, value]) => `${name}=${encodeURIComponent(value)}`).join("&");
}

// The clock on which a table's times are shown, as a Calendar takes it.
function zoneOf({ timezone, utc_offset: offset }) {
  if (timezone || offset === null) return timezone;
  return (offset < 0 ? "-" : "+") + new Date(1000 * Math.abs(offset)).toISOString().slice(11, 16);
}

// The { x, y, line, stray, drivers } of a reply's rows, as far as it has those.
export function pointsOf({ x, y, lines, strays = [], drivers }) {
  const columns = drivers && Object.values(drivers);
  return x.map((place, row) => ({
    x: place,
    y: y?.[row],
    line: lines?.[row],
    stray: strays.includes(row),
    drivers: columns?.map((values) => values[row]),
  }));
}

function sourceOf(table, request) {
  const { x_names: xNames, y_names: yNames, timed, timezone, step, gaps, coordinates } = table;
  // A zone that the user did not name is merely one that fits the file's offsets.
  const zoneName = timezone && !request.settings.timezone ? "the file's own clock" : undefined;
  return {
    file: request.file.name,
    names: [...xNames, ...yNames],
    ...{ timed, timezone, zone: zoneOf(table), zoneName, step, gaps, coordinates },
    drivers: table.drivers && Object.keys(table.drivers),
    planned: table.planned && pointsOf(table.planned),
  };
}

// `request` has the `file`, and what the user said of it: `x`, `y`, `settings` and `choices`.
// Gives `columns` and `messages`, and unless the file is refused, its `points` and their `source`.
export async function readTable(request, axes) {
  const refusal = (columns, said) => ({ columns, messages: [{ ...said, kind: "refusal" }] });
  if (request.file.size > MOST_BYTES) {
    return refusal([], { message: "That file is over 20 MB. Use “cnp predict” for it." });
  }
  let table;
  try {
    const path = `tables?${query(request, axes)}`;
    table = await call({ method: "POST", path, body: request.file });
  } catch (error) {
    if (!REFUSALS.includes(error.problem?.status)) throw error;
    const { columns = [], code, detail, choices } = error.problem;
    return refusal(columns, { code, choices, message: detail });
  }
  const { columns } = table;
  if (table.x_names.length !== axes) {
    return refusal(columns, { code: "choose_columns", message: "Choose both coordinates." });
  }
  if (table.unix_times && !request.choices.some(({ plain }) => plain)) {
    const settings = { ...request.settings, timezone: "UTC" };
    const timed = await readTable({ ...request, settings }, axes);
    return { ...timed, messages: [...timed.messages, UNIX_TIMES] };
  }
  const messages = [
    ...table.warnings.map((warning) => ({ ...warning, kind: "warning" })),
    ...table.notes.map((message) => ({ message, kind: "note" })),
  ];
  return { columns, messages, points: pointsOf(table), source: sourceOf(table, request) };
}
