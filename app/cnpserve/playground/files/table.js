// Has the service read a file, just as `cnp predict` does.

import { call } from "../service/api.js";

const REFUSALS = [413, 422];

export const areLongitudeAndLatitude = ([first, second]) =>
  /^(lon|lng)/i.test(first) && /^lat/i.test(second);

// How a query names a column: by its name, unless another has the same.
export function keyOf({ name, number }, columns) {
  return columns.filter((each) => each.name === name).length > 1 ? String(number) : name;
}

function query({ x, y, settings: { joined, ...settings }, choices }, axes) {
  const pairs = [
    ["axes", axes],
    ...(joined ? [joined] : x).map((column) => ["x", column]),
    ["y", y],
    ...Object.entries(settings),
    ...choices.flatMap(Object.entries),
  ];
  const given = pairs.filter(([, value]) => value);
  return given.map(([name, value]) => `${name}=${encodeURIComponent(value)}`).join("&");
}

// The clock on which a table's times are shown, as a Calendar takes it.
function zoneOf({ timezone, utc_offset: offset }) {
  if (timezone || offset === null) return timezone;
  return (offset < 0 ? "-" : "+") + new Date(1000 * Math.abs(offset)).toISOString().slice(11, 16);
}

// `request` has the `file`, and what the user said of it: `x`, `y`, `settings` and `choices`.
// Gives `columns` and `messages`, and unless the file is refused, its `points` and their `source`.
export async function readTable(request, axes) {
  const refusal = (columns, said) => ({ columns, messages: [{ ...said, kind: "refusal" }] });
  let table;
  try {
    const path = `tables?${query(request, axes)}`;
    table = await call({ method: "POST", path, body: request.file });
  } catch (error) {
    if (!REFUSALS.includes(error.problem?.status)) throw error;
    const { columns = [], code, detail, choices } = error.problem;
    return refusal(columns, { code, choices, message: detail });
  }
  const { columns, x_names: xNames, y_names: yNames, timed, timezone } = table;
  if (xNames.length !== axes) {
    return refusal(columns, { code: "choose_columns", message: "Choose both coordinates." });
  }
  if (!request.x.length && axes === 2 && areLongitudeAndLatitude(xNames.toReversed())) {
    return readTable({ ...request, x: xNames.toReversed() }, axes); // North is up.
  }
  const messages = [
    ...table.warnings.map((warning) => ({ ...warning, kind: "warning" })),
    ...table.notes.map((message) => ({ message, kind: "note" })),
  ];
  const points = table.x.map((x, index) => ({ x, y: table.y[index] }));
  // A zone that the user did not name is merely one that fits the file's offsets.
  const zoneName = timezone && !request.settings.timezone ? "the file's own clock" : undefined;
  const clock = { timed, timezone, zone: zoneOf(table), zoneName };
  const source = { file: request.file.name, names: [...xNames, ...yNames], ...clock };
  return { columns, messages, points, source };
}
