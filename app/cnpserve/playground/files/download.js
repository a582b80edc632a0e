// Hands the user a file.

import { element } from "../page/dom.js";

const BYTE_ORDER_MARK = "\ufeff"; // Excel needs it to read UTF-8.
const RELEASE_AFTER_MS = 60_000;

export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text]));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), RELEASE_AFTER_MS);
}

// A header comes from the user's file, so a spreadsheet must not take it for a formula.
function headerCell(name) {
  const text = /^\s*[=+\-@]/.test(name) ? `'${name}` : name;
  return /[",;\r\n\t]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

// `columns` is a list of [name, values], where the values are numbers or times.
export function downloadTable(name, columns) {
  const header = columns.map(([title]) => headerCell(title));
  const rows = columns[0][1].map((_, row) => columns.map(([, values]) => values[row]));
  const mark = /[^ -~]/.test(header.join()) ? BYTE_ORDER_MARK : "";
  download(name, mark + [header, ...rows].map((cells) => `${cells.join(",")}\n`).join(""));
}
