// Points that were added to a file's or removed from them, as { added, removed }.
// They go by the file's lines, so that they hold when another setting changes how it is read.

const firstIn = (points, line) => points.find((point) => point.line === line);

// A new point is tied to the nearest line, and moves with it, as when the time zone changes.
export function anchored(point, points) {
  const distance = ({ x, line }) => (line ? Math.abs(x - point.x) : Infinity);
  const { line } = points.reduce((a, b) => (distance(b) < distance(a) ? b : a), point);
  return line ? { ...point, anchor: { line, offset: point.x - firstIn(points, line).x } } : point;
}

export function withEdits(points, { added = [], removed = [] } = {}) {
  // A line of a table of years by months has twelve points.
  const same = (a, b) => a.line === b.line && (a.x === b.x || a.y === b.y);
  const kept = points.filter((point) => !removed.some((other) => same(point, other)));
  const moved = added.flatMap((point) => {
    const neighbour = firstIn(points, point.anchor.line);
    return neighbour ? [{ ...point, x: neighbour.x + point.anchor.offset }] : [];
  });
  return [...kept, ...moved];
}
