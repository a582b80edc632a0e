// The service's warnings, in words for someone who is looking at a picture.

import { element } from "./dom.js";

const WORDS = {
  few_points: "There is little to go on yet, so take this as a rough guess.",
  extrapolation:
    "Part of this lies far from any measurement. There it is little more than a guess.",
  coarse_resolution:
    "There are so many points that close ones were pooled. Finer detail counts as noise.",
  drivers_unknown:
    "The forecast lacks some drivers, so its band is wider. Add rows that have them and no y.",
  degrees: "If these are degrees, put the longitude across, and tick the box that says so.",
  past_drivers_unknown: "Some past rows have no value for a driver, so the band is wider there.",
  negative: "The data is never negative, but the band is. If y cannot be, tick “Never below zero”.",
  zoom_in: "This is too long to draw in detail, so old values are smoothed. Zoom in to read them.",
  context_beyond_training: "This is more than the model was ever shown in training.",
  stray_points: "A few points lie far away from all the others, and were left out.",
  outliers: "A few values are far from the rest, and were given little weight.",
  unobserved_phase:
    "Some of these times of the day or week were never measured, so the band is wide there.",
  wide_extent: "The sites span so much of the globe that distances between them are distorted.",
};

// A warning without words here is shown as the service put it. `own` replaces some of the words.
export function showWarnings(list, warnings, own = {}) {
  // A curve that is drawn through its readings is plainly no forecast of them.
  const shown = warnings.filter(({ code }) => code !== "in_sample");
  const texts = new Set(shown.map(({ code, message }) => own[code] ?? WORDS[code] ?? message));
  list.replaceChildren(...[...texts].map((text) => element("li", {}, text)));
}
