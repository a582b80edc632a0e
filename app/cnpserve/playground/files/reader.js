// The panel for an open file: its columns, what was noticed in it, and the questions it raises.

import { $, element, fill, onFile, option, valuesOf } from "../page/dom.js";
import { act } from "../page/jobs.js";
import { MOST_BYTES, keyOf, readTable } from "./table.js";
import { choiceWords, messageWords } from "./wording.js";

export class Reader {
  // { request, columns, messages, names, unread }, or null without a file.
  // A refused file has no `names`. A request is `unread` until the service has answered it.
  state = null;

  // `titles` label the pickers of x and, last, of y. `onOpen()` comes before each new file, and
  // `onChange()` whenever there is something to `read`.
  constructor(section, input, titles, { onOpen, onChange }) {
    this.panel = section.querySelector(".reader");
    this.panel.append($("reader-template").content.cloneNode(true));
    this.part = (name) => this.panel.querySelector(`.${name}`);
    Object.assign(this, { titles, onOpen, onChange, axes: titles.length - 1 });
    onFile(input, section, (file) => this.open(file));
    this.form = this.part("settings");
    this.form.elements.joined.parentElement.hidden = this.axes > 1;
    this.form.onchange = () => this.#readAgain({ settings: valuesOf(this.form) });
  }

  open(file) {
    act(async () => {
      // A copy, since the browser refuses to read a file again once it has changed on disk.
      const copy = new File([await file.slice(0, MOST_BYTES + 1).arrayBuffer()], file.name);
      const request = { file: copy, x: [], y: "", settings: {}, choices: [] };
      this.onOpen();
      this.show({ request, columns: [], messages: [], unread: true });
      this.onChange();
    });
  }

  // What `readTable` gives for the latest request, or null if that has been given already.
  async read() {
    const asked = this.state;
    if (!asked?.unread) return null;
    const table = await readTable(asked.request, this.axes);
    if (asked !== this.state) return this.read();
    const { columns, messages, source } = table;
    this.show({ request: asked.request, columns, messages, names: source?.names });
    if (!source) this.part("messages").scrollIntoView({ block: "nearest" });
    return table;
  }

  #readAgain(change) {
    this.state = { ...this.state, request: { ...this.state.request, ...change }, unread: true };
    this.onChange();
  }

  #choose(choice) {
    const choices = [...this.state.request.choices, choice];
    this.#readAgain(choice.y ? { choices, y: "" } : { choices });
  }

  show(state) {
    this.state = state;
    this.panel.hidden = !state;
    if (!state) return;
    const { request, messages, names } = state;
    this.part("name").textContent = request.file.name + (names ? "" : " is not loaded yet");
    this.form.reset();
    fill(this.form, request.settings);
    this.part("columns").replaceChildren(...this.#pickers());
    this.part("messages").replaceChildren(...messages.map((each) => this.#message(each)));
    const made = request.choices.map((choice) => {
      const choices = request.choices.filter((other) => other !== choice);
      const onclick = () => this.#readAgain({ choices });
      return element("button", { onclick, title: "Undo" }, `${choiceWords(choice)} ✕`);
    });
    this.part("choices").replaceChildren(...made);
    // A refusal that neither a button nor a picker can settle needs the fields.
    const [{ kind, code, choices } = {}] = messages;
    if (kind === "refusal" && code !== "choose_columns" && !choices?.length)
      this.form.parentElement.open = true;
  }

  #pickers() {
    const { request, columns, names = [] } = this.state;
    if (!columns.length) return [];
    const keys = columns.map((column) => keyOf(column, columns));
    const options = () => columns.map(({ name }, column) => option(keys[column], name));
    // The service may have exchanged a map's x, so that north is up.
    const shown = this.titles.map((_, index) => {
      const picked = index < this.axes ? request.x[index] : request.y;
      return [names[index], picked].find((key) => keys.includes(key)) ?? "";
    });
    const picker = (title, first, others, value, take) => {
      const select = element("select", { ariaLabel: title }, option("", first), ...others);
      Object.assign(select, { value, onchange: () => take(select.value) });
      return element("label", {}, title, select);
    };
    const pickers = this.titles.map((title, index) => {
      // An x that was joined from several columns is none of them, and nor are months run together.
      const first = shown[index] ? "automatic" : (names[index] ?? "choose…");
      return picker(title, first, options(), shown[index], (key) => this.#pick(shown, index, key));
    });
    pickers[0].hidden = Boolean(request.settings.joined);
    const taken = [...shown, ...request.choices.map(({ drivers }) => drivers)];
    const free = options().filter(({ value }) => !taken.includes(value));
    if (this.axes === 1 && shown[1] && free.length) {
      pickers.push(picker("Drivers", "add…", free, "", (drivers) => this.#choose({ drivers })));
    }
    return pickers;
  }

  // Picking the column that another picker has makes the two change places.
  #pick(shown, index, key) {
    const choices = this.state.request.choices.filter(({ y, drivers }) => !y && drivers !== key);
    if (!key) return this.#readAgain({ x: [], y: "", choices });
    const picks = shown.map((other) => (other === key ? shown[index] : other)).with(index, key);
    const change = { y: picks.at(-1), choices };
    // An x that the service found by itself is left for it to find again.
    if (picks.slice(0, -1).some((pick, axis) => pick !== shown[axis]))
      change.x = picks.slice(0, -1);
    this.#readAgain(change);
  }

  #message(said) {
    const labels = { x: this.titles[0], y: this.titles.at(-1) };
    for (const field of this.form.elements)
      labels[field.name] = field.parentElement.textContent.trim();
    const buttons = (said.choices ?? []).map((choice) =>
      element("button", { onclick: () => this.#choose(choice) }, choiceWords(choice)),
    );
    const row = element("div", { className: "row" }, ...buttons);
    return element("li", { className: said.kind }, messageWords(said, labels), row);
  }
}
