// A grid over the box around a survey's sites. Its cells are numbered with the second axis fastest.

import { clamp, padded, rangeOf, spanOf, within } from "./numbers.js";

const CELLS = 5000;
const EVEN_PLACES = 50;
const LIKELY_ONE_UNIT = [1 / 5, 5];
const RADIAN = 180 / Math.PI;
const EARTH_RADIUS_KM = 6371;

// Counts a longitude from `west`, which is -180 or 0.
const countedFrom = (west) => (east) =>
  within(east, [west, west + 360]) ? east : east - 360 * Math.floor((east - west) / 360);
const centres = ([low, high], count) =>
  Array.from({ length: count }, (_, index) => low + ((index + 0.5) * (high - low)) / count);

export class Grid {
  // `oneUnit` says that both axes are known to be in the same unit.
  constructor(points, lonlat, oneUnit) {
    const used = points.filter(({ stray }) => !stray);
    const [easts, norths] = [0, 1].map((axis) => used.map(({ x }) => x[axis]));
    // Longitudes are written as the file has them, and drawn so that the survey is in one piece.
    const own = rangeOf(easts)[1] > 180 ? 0 : -180;
    const spanFrom = (west) => spanOf(rangeOf(easts.map(countedFrom(west))));
    const west = spanFrom(-180 - own) < 0.75 * spanFrom(own) ? -180 - own : own;
    this.drawn = lonlat ? countedFrom(west) : (east) => east;
    this.written = lonlat ? countedFrom(own) : (east) => east;
    this.lonlat = lonlat;
    this.box = [rangeOf(easts.map(this.drawn)), rangeOf(norths)];
    [this.x, this.y] = this.box.map((range) => padded(range, 0.04));
    if (lonlat) {
      this.x = this.x.map((east) => clamp(east, [west, west + 360]));
      this.y = this.y.map((north) => clamp(north, [-90, 90]));
    }
    const shrink = lonlat ? Math.cos((this.y[0] + this.y[1]) / 2 / RADIAN) : 1;
    const aspect = (shrink * spanOf(this.x)) / spanOf(this.y);
    // Other axes of very different lengths are seldom in one unit, and are stretched to fit.
    this.aspect = lonlat || oneUnit || within(aspect, LIKELY_ONE_UNIT) ? aspect : null;
    this.columns = clamp(Math.round(Math.sqrt(CELLS * (this.aspect ?? 1))), [10, CELLS / 10]);
    this.rows = Math.round(CELLS / this.columns);
  }

  // The query that asks for the centre of each cell.
  get query() {
    const axis = (range, count) => {
      const ends = [0, -1].map((at) => Number(centres(range, count).at(at).toPrecision(12)));
      return `grid=${ends.map(encodeURIComponent).join(",")},${count}`;
    };
    return `${axis(this.x, this.columns)}&${axis(this.y, this.rows)}`;
  }

  // The box's area, in km² for degrees, and places that each stand for an equal part of it.
  evenly() {
    const [across, up] = this.box;
    const heights = this.lonlat ? up.map((north) => Math.sin(north / RADIAN)) : up;
    const norths = centres(heights, EVEN_PLACES).map((h) =>
      this.lonlat ? RADIAN * Math.asin(h) : h,
    );
    const x = centres(across, EVEN_PLACES).flatMap((east) => norths.map((north) => [east, north]));
    const unit = this.lonlat ? EARTH_RADIUS_KM ** 2 / RADIAN : 1;
    return { x, area: unit * spanOf(across) * spanOf(heights) };
  }

  cellAt(east, north) {
    const index = (value, range, count) =>
      clamp(Math.floor((count * (value - range[0])) / spanOf(range)), [0, count - 1]);
    return index(east, this.x, this.columns) * this.rows + index(north, this.y, this.rows);
  }
}
