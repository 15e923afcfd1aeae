// The grammar view. Each grammar's text is kept as it is typed, so picking another loses nothing.

import { about, call, coalesced, requireUploadable } from "./api.js";
import { CodeEditor } from "./code.js";
import { h, offerFiles, partsOf, plural, refill, saveAs } from "./dom.js";

const SETTINGS = "sceneforge.1.grammar";
const TEXTS = "sceneforge.1.text.";
const TYPING_PAUSE_MS = 250;

const bundled = new Map(Object.entries(about.grammars));
const textOf = (name) => localStorage.getItem(TEXTS + name) ?? bundled.get(name);
const keptNames = () =>
  Object.keys(localStorage).flatMap((key) => (key.startsWith(TEXTS) ? key.slice(TEXTS.length) : []));

export class GrammarView {
  refresh = coalesced(() => this.sample());

  constructor(root, openIn) {
    const parts = (this.parts = partsOf(root));
    this.openIn = openIn;
    this.settings = { name: "clevr", where: "", seed: 0, ...JSON.parse(localStorage.getItem(SETTINGS)) };
    this.code = new CodeEditor(parts.code, (text) => {
      this.keep(this.settings.name, text);
      this.update({}, TYPING_PAUSE_MS);
    });
    parts.where.value = this.settings.where;
    parts.seed.value = this.settings.seed;
    parts.where.oninput = () => this.update({ where: parts.where.value }, TYPING_PAUSE_MS);
    parts.seed.onchange = () => this.reseed(parts.seed.valueAsNumber);
    parts.shuffle.onclick = () => this.reseed(this.settings.seed + 1);
    parts.picker.onchange = () => this.pick(parts.picker.value);
    parts.zoom.onclick = () => (parts.zoom.ariaPressed = String(parts.zoom.ariaPressed === "false"));
    parts.revert.onclick = () => this.revert();
    parts.save.onclick = () => saveAs(new Blob([this.code.area.value]), "grammar.yaml");
    offerFiles(parts.file, [parts.open], (file) => this.open(file));
    addEventListener("storage", ({ key }) => key === TEXTS + this.settings.name && this.pick(this.settings.name));
  }

  enter() {
    if (!this.started) this.pick(this.settings.name);
  }

  async open(file) {
    this.enter();
    requireUploadable(file);
    const bytes = await file.arrayBuffer();
    let text;
    try {
      text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    } catch {
      throw new Error(`${file.name}: not UTF-8 text; save it as UTF-8`);
    }
    let name = file.name;
    for (let copy = 2; (textOf(name) ?? text) !== text; copy++) name = `${file.name} (${copy})`;
    this.keep(name, text);
    this.pick(name);
  }

  keep(name, text) {
    if (text === bundled.get(name)) localStorage.removeItem(TEXTS + name);
    else localStorage.setItem(TEXTS + name, text);
  }

  pick(wanted) {
    const name = textOf(wanted) === undefined ? "clevr" : wanted;
    this.started = true;
    this.code.text = textOf(name);
    this.update({ name });
  }

  /** A bundled grammar gets its own text back; an opened one leaves the list. */
  revert() {
    const { name } = this.settings;
    if (bundled.has(name)) {
      this.code.retype(bundled.get(name));
    } else if (confirm(`Close ${name}? What you typed in it is lost unless you have downloaded it.`)) {
      localStorage.removeItem(TEXTS + name);
      this.pick(name);
    }
  }

  reseed(number) {
    const seed = Number.isSafeInteger(number) && number >= 0 ? number : this.settings.seed;
    this.parts.seed.value = seed;
    this.update({ seed });
  }

  update(changes, delay = 0) {
    const { name } = Object.assign(this.settings, changes);
    const { picker, revert, results } = this.parts;
    localStorage.setItem(SETTINGS, JSON.stringify(this.settings));
    const kept = keptNames().sort();
    const label = (each) => each + (bundled.has(each) && kept.includes(each) ? " (edited)" : "");
    const names = [...new Set([...bundled.keys(), ...kept])];
    refill(
      picker,
      names.map((each) => h("option", { value: each, selected: each === name }, label(each))),
    );
    revert.hidden = !kept.includes(name);
    revert.textContent = bundled.has(name) ? "Revert" : "Close";
    results.ariaBusy = "true";
    clearTimeout(this.timer);
    this.timer = setTimeout(this.refresh, delay);
  }

  get draft() {
    return { text: this.code.area.value, where: this.settings.where, seed: this.settings.seed };
  }

  async sample() {
    const { draft, parts } = this;
    const name = this.settings.name.replace(/\..*/, "");
    const isCurrent = () => JSON.stringify(draft) === JSON.stringify(this.draft);
    try {
      const { samples, command } = await call("grammar/samples", draft);
      if (!isCurrent()) return;
      this.report(null);
      refill(
        parts.samples,
        samples.map((sample, index) => this.tile(sample, { ...draft, index }, name)),
      );
      parts.command.textContent = command;
      if (draft.text !== this.drawn) {
        parts.graph.src = (await call("grammar/graph", draft)).image;
        parts.graph.hidden = false;
        this.drawn = draft.text;
      }
    } catch (error) {
      if (isCurrent()) this.report(error);
    }
    if (isCurrent()) parts.results.ariaBusy = "false";
  }

  tile({ image, objects }, draft, name) {
    const onclick = async () =>
      this.openIn("scene", new File([await call("grammar/scene", draft)], `${name}-${draft.seed}-${draft.index}.json`));
    const caption = h("span", {}, plural(objects, "object"));
    return h(
      "button",
      { onclick, "data-key": draft.index },
      h("img", { src: image, alt: `Sample ${draft.index}` }),
      caption,
    );
  }

  /** The last good samples stay, dimmed, while there is a mistake. */
  report(error) {
    const { mistake, results } = this.parts;
    this.code.mark(error?.line);
    results.classList.toggle("stale", Boolean(error));
    results.querySelector(".waiting")?.remove();
    mistake.hidden = !error;
    const link = error?.line && h("button", { onclick: () => this.code.visit(error.line) }, `Line ${error.line}`);
    refill(mistake, [link, error?.message]);
  }
}
