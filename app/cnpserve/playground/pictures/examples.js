// Pictures to hide and uncover. They are drawn here, so no model has seen them.

// Strokes on a page of 28 by 28, inside the box that handwritten digits keep to.
const DIGITS = [
  "M9 7C14 4 20 6 17 10C16 12 14 13 12 13C20 12 21 18 16 21C13 23 9 23 7 21",
  "M7 8C11 8 16 7 20 7C18 12 14 18 12 24",
  "M9 9C11 5 18 5 18 10C17 15 12 19 7 21C11 20 17 20 22 20",
  "M16 6C9 7 6 16 9 21C13 24 20 19 21 12C21 8 19 6 16 6",
  "M11 6C10 10 8 13 7 16L20 14M19 6C18 12 17 18 16 23",
  "M17 4C12 7 8 14 10 19C13 23 20 19 19 14C17 11 12 14 11 18",
];
const FACES = [
  { skin: "#c99272", shade: "#8f5b43", hair: "#2a1d17", wall: "#9fb0b8" },
  { skin: "#8a5a40", shade: "#55321f", hair: "#15100e", wall: "#cfc6b2" },
  { skin: "#e2b49a", shade: "#b07c64", hair: "#8a6237", wall: "#4d6150" },
];
export const DIGIT_STROKE = 2.6 / 28; // As a share of the picture's side.

function drawDigit(pen, index) {
  pen.scale(pen.canvas.width / 28, pen.canvas.width / 28);
  Object.assign(pen, { strokeStyle: "white", lineCap: "round", lineJoin: "round" });
  pen.lineWidth = 28 * DIGIT_STROKE;
  pen.stroke(new Path2D(DIGITS[index % DIGITS.length]));
}

// Soft ovals on a page of 32 by 32, laid out like the faces that the model learned from.
function drawFace(pen, index) {
  const { skin, shade, hair, wall } = FACES[index % FACES.length];
  pen.scale(pen.canvas.width / 32, pen.canvas.width / 32);
  pen.fillStyle = wall;
  pen.fillRect(0, 0, 32, 32);
  const oval = (colour, x, y, width, height, solid) => {
    pen.save();
    pen.transform(width, 0, 0, height, x, y);
    pen.fillStyle = pen.createRadialGradient(0, 0, solid, 0, 0, 1);
    pen.fillStyle.addColorStop(0, colour);
    pen.fillStyle.addColorStop(1, `${colour}00`);
    pen.fillRect(-1, -1, 2, 2);
    pen.restore();
  };
  oval(hair, 16, 7, 18, 16, 0.85);
  oval(shade, 16, 32, 10, 10, 0.7);
  oval(shade, 16, 15, 14, 17, 0.85);
  oval(skin, 16, 13.5, 13, 17, 0.5);
  for (const x of [10.8, 21.2]) {
    oval(hair, x, 7.6, 4.4, 1.3, 0.1);
    oval(shade, x, 10.6, 4.6, 2.8, 0.3);
    oval("#1e1512", x, 10.7, 2.6, 1.3, 0.4);
  }
  oval(shade, 16, 18.4, 4.4, 1.8, 0.4);
  oval("#8e4640", 16, 23, 5.6, 2.1, 0.3);
}

export function drawExample(pen, index, colourful) {
  pen.save();
  (colourful ? drawFace : drawDigit)(pen, index);
  pen.restore();
}
