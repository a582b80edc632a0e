// The panel for an open file: its columns, what was noticed in it, and the questions it raises.

import { $, element, fill, onFile, option, valuesOf } from "../page/dom.js";
import { act } from "../page/jobs.js";
import { keep, recall } from "../page/storage.js";
import { keyOf, readTable } from "./table.js";
import { choiceWords, messageWords } from "./wording.js";

const MOST_MEGABYTES = 20;

export class Reader {
  // { request, columns, messages, names }, or null without a file. A refused file has no `names`.
  #state = null;

  // `titles` label the pickers of x and, last, of y. `onRead(points, source)` follows each reading.
  constructor(section, input, titles, onRead) {
    this.panel = section.querySelector(".reader");
    this.panel.append($("reader-template").content.cloneNode(true));
    this.part = (name) => this.panel.querySelector(`.${name}`);
    Object.assign(this, { titles, onRead, axes: titles.length - 1, keptAs: `${section.id}-file` });
    onFile(input, section, (file) => this.open(file));
    this.form = this.part("settings");
    this.form.elements.joined.parentElement.hidden = this.axes > 1;
    this.form.onchange = () => this.#readAgain({ settings: valuesOf(this.form) });
  }

  async restore() {
    this.#state = (await recall(this.keptAs)) ?? null;
    this.#show();
  }

  open(file) {
    act(async () => {
      if (file.size > MOST_MEGABYTES * 2 ** 20) {
        throw new Error(`That file is over ${MOST_MEGABYTES} MB. Use “cnp predict” for it.`);
      }
      // A copy, since the browser refuses to read a file again once it has changed on disk.
      const copy = new File([await file.arrayBuffer()], file.name);
      await this.#read({ file: copy, x: [], y: "", settings: {}, choices: [] });
    });
  }

  close() {
    this.#settle(null);
  }

  #readAgain(change) {
    act(() => this.#state && this.#read({ ...this.#state.request, ...change }));
  }

  async #read(request) {
    const { columns, messages, points, source } = await readTable(request, this.axes);
    this.#settle({ request, columns, messages, names: source?.names });
    if (source) this.onRead(points, source);
    else this.part("messages").scrollIntoView({ block: "nearest" });
  }

  #settle(state) {
    this.#state = state;
    keep(this.keptAs, state);
    this.#show();
  }

  #show() {
    this.panel.hidden = !this.#state;
    if (!this.#state) return;
    const { request, messages, names } = this.#state;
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
    const [{ code, choices } = {}] = messages;
    if (!names && code !== "choose_columns" && !choices?.length)
      this.form.parentElement.open = true;
  }

  #pickers() {
    const { request, columns, names = [] } = this.#state;
    if (!columns.length) return [];
    const keys = columns.map((column) => keyOf(column, columns));
    const picked = (index) => (index < this.axes ? request.x[index] : request.y);
    const shown = this.titles.map((_, index) => picked(index) || names[index] || "");
    return this.titles.map((title, index) => {
      const options = columns.map(({ name }, column) => option(keys[column], name));
      // An x that was joined from several columns is none of them.
      if (!keys.includes(shown[index]))
        options.unshift(option(shown[index], shown[index] || "choose…"));
      const select = element("select", { ariaLabel: title }, ...options);
      select.value = shown[index];
      select.onchange = () => this.#pick(shown, index, select.value);
      return element(
        "label",
        { hidden: index === 0 && Boolean(request.settings.joined) },
        title,
        select,
      );
    });
  }

  // Picking the column that another picker has makes the two change places.
  #pick(shown, index, key) {
    const picks = shown.map((other) => (other === key ? shown[index] : other)).with(index, key);
    const change = { y: picks.at(-1), choices: this.#state.request.choices.filter(({ y }) => !y) };
    // An x that the service found by itself is left for it to find again.
    if (picks.slice(0, -1).some((pick, axis) => pick !== shown[axis]))
      change.x = picks.slice(0, -1);
    this.#readAgain(change);
  }

  #message(said) {
    const labels = { x: this.titles[0], y: this.titles.at(-1) };
    for (const field of this.form.elements)
      labels[field.name] = field.parentElement.textContent.trim();
    const buttons = (said.choices ?? []).map((choice) => {
      const change = { choices: [...this.#state.request.choices, choice] };
      if (choice.y) change.y = "";
      return element("button", { onclick: () => this.#readAgain(change) }, choiceWords(choice));
    });
    const row = element("div", { className: "row" }, ...buttons);
    return element("li", { className: said.kind }, messageWords(said, labels), row);
  }
}
