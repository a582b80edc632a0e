// A small square picture, and which of its pixels a model may see. Pixels are numbered row by row.

import { drawLine, element } from "../page/dom.js";
import { clamp, rangeOf } from "../plots/numbers.js";
import { DIGIT_STROKE, drawExample } from "./examples.js";

const BRUSH_REACH = 1.5;
const ERASER_STROKE = 2 * DIGIT_STROKE;
const PHOTO_SIDE = 512;

// Rules for which pixels are seen, by a pixel's place in 0..1.
const PARTS = {
  nothing: () => false,
  top: (down) => down < 0.5,
  left: (down, across) => across < 0.5,
  scattered: () => Math.random() < 0.15,
  everything: () => true,
};

function blankPen(width, height = width) {
  return element("canvas", { width, height }).getContext("2d", { willReadFrequently: true });
}

// A user's picture file as ImageData of a modest size.
export async function readPhoto(file) {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error(
      `${file.name} is not a picture that this browser can open. Try a PNG or a JPEG.`,
    );
  });
  const shrink = Math.min(1, PHOTO_SIDE / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(shrink * side));
  const pen = Object.assign(blankPen(width, height), { fillStyle: "white" });
  pen.imageSmoothingQuality = "high";
  pen.fillRect(0, 0, width, height);
  pen.drawImage(bitmap, 0, 0, width, height);
  return pen.getImageData(0, 0, width, height);
}

// Digits are light ink on black. The median pixel is taken as the paper, whatever its colour.
function asInk(image) {
  const { data } = image;
  const grey = (index) => (data[4 * index] + data[4 * index + 1] + data[4 * index + 2]) / 3;
  const greys = Float64Array.from({ length: data.length / 4 }, (_, index) => grey(index));
  const paper = greys.toSorted()[greys.length >> 1];
  const ink = greys.map((level) => Math.abs(level - paper));
  const strongest = rangeOf(ink)[1] || 1;
  ink.forEach((level, index) => data.fill((255 * level) / strongest, 4 * index, 4 * index + 3));
  return image;
}

export class Picture {
  #pen;
  #points = [];

  // `kept` is an earlier `state`.
  constructor(side, colourful, kept) {
    Object.assign(this, { side, colourful, example: -1 });
    this.#pen = blankPen(side);
    if (kept) {
      const { image, ...rest } = kept;
      Object.assign(this, rest);
      this.#pen.putImageData(image, 0, 0);
    } else this.nextExample();
  }

  get state() {
    const { kind, seen, example, photo, crop } = this;
    return { kind, seen, example, photo, crop, image: this.image };
  }

  get image() {
    return this.#pen.getImageData(0, 0, this.side, this.side);
  }

  // The seen pixels as points. One that has not changed is the same object as before.
  points() {
    const { data } = this.image;
    this.#points = this.seen.map((seen, index) => {
      if (!seen) return null;
      const rgb = [0, 1, 2].map((channel) => Number((data[4 * index + channel] / 255).toFixed(3)));
      const y = this.colourful ? rgb : rgb[0];
      const before = this.#points[index];
      if (before && String(before.y) === String(y)) return before;
      return { x: [Math.floor(index / this.side), index % this.side], y };
    });
    return this.#points.filter(Boolean);
  }

  #begin(kind, part) {
    Object.assign(this, { kind, photo: null });
    this.#pen.fillStyle = "black";
    this.#pen.fillRect(0, 0, this.side, this.side);
    this.showOnly(part);
  }

  nextExample() {
    this.#begin("example", "nothing");
    this.example += 1;
    drawExample(this.#pen, this.example, this.colourful);
  }

  // The blank paper is seen too: it is what tells a 7 from a 9.
  startDrawing() {
    this.#begin("drawing", "everything");
  }

  usePhoto(photo) {
    this.#begin("photo", "top");
    Object.assign(this, { photo, crop: { x: photo.width / 2, y: photo.height / 2, zoom: 1 } });
    this.reframe();
  }

  // Takes a square from the photo, after a move by a share of the square's side.
  reframe(zoom = this.crop.zoom, [right, down] = [0, 0]) {
    const { photo, side } = this;
    const size = Math.min(photo.width, photo.height) / zoom;
    const x = clamp(this.crop.x - right * size, [size / 2, photo.width - size / 2]);
    const y = clamp(this.crop.y - down * size, [size / 2, photo.height - size / 2]);
    this.crop = { x, y, zoom };
    const whole = blankPen(photo.width, photo.height);
    whole.putImageData(photo, 0, 0);
    this.#pen.imageSmoothingQuality = "high";
    this.#pen.drawImage(whole.canvas, x - size / 2, y - size / 2, size, size, 0, 0, side, side);
    if (!this.colourful) this.#pen.putImageData(asInk(this.image), 0, 0);
  }

  showOnly(part) {
    const { side } = this;
    const rule = (_, index) => PARTS[part](Math.floor(index / side) / side, (index % side) / side);
    this.seen = Array.from({ length: side * side }, rule);
  }

  // Applies a tool along a stroke between two places in 0..1.
  apply(tool, from, to) {
    const { side } = this;
    if (tool === "move") return this.reframe(this.crop.zoom, [to[0] - from[0], to[1] - from[1]]);
    if (tool === "pen") drawLine(this.#pen, from, to, "white", side * DIGIT_STROKE);
    if (tool === "eraser") drawLine(this.#pen, from, to, "black", side * ERASER_STROKE);
    const touched = blankPen(side);
    drawLine(touched, from, to, "white", 2 * BRUSH_REACH);
    const { data } = touched.getImageData(0, 0, side, side);
    this.seen = this.seen.map((seen, index) =>
      data[4 * index + 3] > 127 ? tool !== "cover" : seen,
    );
  }
}
