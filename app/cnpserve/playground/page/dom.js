// Making elements and reading forms. Text only ever enters the page as text, never as markup.

export const $ = (id) => document.getElementById(id);

// Children are elements or strings.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function svgElement(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export const option = (value, text = value) => element("option", { value }, text);

// A form's values by name: true or false for a checkbox, and otherwise text.
export function valuesOf(form) {
  const values = {};
  for (const { name, type, checked } of form.elements) {
    if (name) values[name] = type === "checkbox" ? checked : form.elements[name].value;
  }
  return values;
}

export function fill(form, values = {}) {
  for (const [name, value] of Object.entries(values)) {
    const control = form.elements[name];
    if (control) control[control.type === "checkbox" ? "checked" : "value"] = value;
  }
}

// Calls `take` with a file that is chosen in `input` or dropped on `area`.
export function onFile(input, area, take) {
  input.onchange = () => {
    const [file] = input.files;
    input.value = ""; // Or choosing the same file again would not count as a change.
    if (file) take(file);
  };
  area.ondrop = ({ dataTransfer }) => {
    if (dataTransfer.files.length) take(dataTransfer.files[0]);
  };
}

// Calls `move(from, to)` along a stroke, with places in 0..1 from the top left, and then `end`.
export function onStroke(canvas, move, end) {
  let last = null;
  const extend = ({ clientX, clientY }) => {
    const box = canvas.getBoundingClientRect();
    const place = [(clientX - box.left) / box.width, (clientY - box.top) / box.height];
    move(last ?? place, place);
    last = place;
  };
  // Otherwise a quick stroke counts as a fling, and the browser takes the next tap as stopping it.
  canvas.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false });
  canvas.onpointerdown = (event) => {
    if (event.button !== 0 || !event.isPrimary) return;
    canvas.setPointerCapture(event.pointerId);
    extend(event);
  };
  canvas.onpointermove = (event) => {
    if (last && event.isPrimary) extend(event);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (!last || !event.isPrimary) return;
    last = null;
    end();
  };
}

// Draws a line with round ends between two places in 0..1. Equal places make a dot.
export function drawLine(pen, from, to, colour, width) {
  const side = pen.canvas.width;
  Object.assign(pen, {
    strokeStyle: colour,
    fillStyle: colour,
    lineWidth: width,
    lineCap: "round",
  });
  pen.beginPath();
  if (from === to) {
    pen.arc(side * to[0], side * to[1], width / 2, 0, 2 * Math.PI);
    pen.fill();
  } else {
    pen.moveTo(side * from[0], side * from[1]);
    pen.lineTo(side * to[0], side * to[1]);
    pen.stroke();
  }
}
