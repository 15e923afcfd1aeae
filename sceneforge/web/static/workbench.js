// What the scene and photo views share: open files, each with its history of steps, a picture, and downloads.

import { callWith, requireUploadable } from "./api.js";
import { choices, h, hints, icon, offerFiles, partsOf, plural, refill, saveAs } from "./dom.js";
import { dismiss, tell } from "./notice.js";
import * as store from "./store.js";

const MOST_VERSIONS = 200;

/**
 * A document is `{key, kind, name, index, versions, at}`, and `versions[at]` are its steps. `state` is the server's
 * account of it. A subclass gives `draw()`, `shortcut(key, event)` and `line(step)`, which is a step as text.
 */
export class Workbench {
  doc = null;
  blob = null;
  state = null;
  selected = null;
  asked = null;
  #queue = Promise.resolve();
  #waiting = 0;

  constructor(root, setup) {
    root.prepend(document.getElementById("workbench").content.cloneNode(true));
    const parts = partsOf(root);
    Object.assign(this, { root, parts, setup, view: Object.keys(setup.views)[0] });
    parts.invitation.textContent = setup.invitation;
    parts.explanation.textContent = setup.explanation;
    parts.frame.ariaLabel = setup.label;
    parts.hint.append(...hints(setup.hints));
    parts.file.accept = setup.suffixes.join();
    parts.undo.onclick = () => this.travel(-1);
    parts.redo.onclick = () => this.travel(1);
    offerFiles(parts.file, [parts.open, parts.choose], (file) => this.open(file));
  }

  get steps() {
    return this.doc.versions[this.doc.at];
  }

  /** Run `task` after those before it. If it fails, the page says why and shows what it showed. True on success. */
  run(task) {
    this.root.ariaBusy = String(++this.#waiting > 0);
    return (this.#queue = this.#queue.then(async () => {
      dismiss();
      const worked = await task().then(
        () => true,
        (error) => (this.fail(error), false),
      );
      await this.redraw().catch((error) => this.fail(error));
      this.root.ariaBusy = String(--this.#waiting > 0);
      return worked;
    }));
  }

  fail(error) {
    tell(error.message);
  }

  enter() {
    if (this.doc || this.#waiting) return;
    this.run(async () => {
      const [last] = await store.documentsOf(this.setup.kind);
      if (last) await this.load(last);
    });
  }

  open(file, index = 0) {
    return this.run(async () => {
      requireUploadable(file);
      const blob = new Blob([await file.arrayBuffer()]); // A File is only a reference to what is on the disk.
      const doc = { key: crypto.randomUUID(), kind: this.setup.kind, name: file.name, index, versions: [[]], at: 0 };
      await this.load(doc, blob);
      if (!document.activeElement.matches("input")) this.wantsFocus = true;
    });
  }

  async load(doc, fresh = null) {
    const blob = fresh ?? (await store.fileAt(doc.key));
    await this.prepare(doc, blob);
    const state = await this.ask("show", {}, doc, blob);
    Object.assign(this, { doc, blob, state, selected: null });
    await store.keep(doc, fresh);
  }

  /** Say which of the stages of opening a file runs. */
  progress(text, share, ...glimpse) {
    const { progress } = this.parts;
    progress.hidden = false;
    progress.querySelector("p").textContent = text;
    progress.querySelector("progress").value = share;
    progress.firstElementChild.replaceChildren(...glimpse);
  }

  ask(route, more = {}, doc = this.doc, blob = this.blob) {
    const steps = doc.versions[doc.at].map(this.line);
    const request = { name: doc.name, index: doc.index, steps, view: this.view, ...more };
    return callWith(blob, `${this.setup.kind}/${route}`, request);
  }

  /** Run `task` on the document as it is stored, where another tab may have changed it. */
  edit(task) {
    const { key, index } = this.doc;
    return this.run(async () => {
      if (key !== this.doc?.key || index !== this.doc.index) return; // It was meant for what was open before.
      const stored = await store.documentAt(key);
      if (stored) this.doc = stored;
      else await store.keep(this.doc, this.blob);
      await task();
    });
  }

  /** Make `steps` the newest version, which `state` shows. */
  async commit(steps, state) {
    this.state = state;
    if (JSON.stringify(steps) === JSON.stringify(this.steps)) return;
    const versions = [...this.doc.versions.slice(0, this.doc.at + 1), steps].slice(-MOST_VERSIONS);
    await store.keep((this.doc = { ...this.doc, versions, at: versions.length - 1 }));
  }

  travel(by) {
    return this.edit(async () => {
      const doc = { ...this.doc, at: this.doc.at + by };
      if (!doc.versions[doc.at]) return;
      this.state = await this.ask("show", {}, doc);
      await store.keep((this.doc = doc));
    });
  }

  look(view) {
    this.asked = view; // The server may show another, and the key must still get past this one.
    return this.run(async () => {
      this.state = await this.ask("show", { view });
    });
  }

  close(doc) {
    const edited = doc.versions.length > 1;
    if (edited && !confirm(`Close ${doc.name}? Its edits are lost unless you have downloaded them.`)) return;
    this.run(async () => {
      await store.forget(doc.key);
      if (doc.key !== this.doc?.key) return;
      this.doc = this.blob = this.state = null;
      const [next] = await store.documentsOf(this.setup.kind);
      if (next) await this.load(next);
    });
  }

  select(id) {
    this.selected = id;
    this.draw();
  }

  /** Select the one after or before the selected among `ids`. */
  cycle(ids, by) {
    const at = ids.indexOf(this.selected);
    this.select(ids.at(at < 0 ? Math.min(by, 0) : (at + by) % ids.length) ?? null);
  }

  /** True if the key means something here. */
  press(event) {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (!this.doc) return false;
    if (event.ctrlKey || event.metaKey) {
      return (key === "z" || key === "y") && this.travel(key === "y" || event.shiftKey ? 1 : -1);
    }
    const views = Object.keys(this.setup.views);
    if (key === "v") this.look(views[(views.indexOf(this.asked ?? this.view) + 1) % views.length]);
    else if (key === "Escape") this.select(null);
    else return this.shortcut(key, event);
    return true;
  }

  /** Where a pointer is, in the picture's own pixels. */
  pixelOf({ clientX, clientY }) {
    const { left, top, width, height } = this.parts.frame.getBoundingClientRect();
    return [((clientX - left) / width) * this.state.size[0], ((clientY - top) / height) * this.state.size[1]];
  }

  /** Follow a pressed pointer. `moved(pixel)` is called once it has really moved; `ended(kept)` if it was. Esc gives up. */
  follow(press, moved, ended) {
    const { frame } = this.parts;
    const stop = new AbortController();
    const listen = (target, type, listener) =>
      target.addEventListener(type, listener, { signal: stop.signal, capture: true });
    let dragging = false;
    const end = (kept) => {
      stop.abort();
      frame.classList.remove("dragging");
      if (dragging) ended(kept);
    };
    frame.setPointerCapture(press.pointerId);
    listen(frame, "pointermove", (event) => {
      dragging ||= Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) > 3;
      frame.classList.toggle("dragging", dragging);
      if (dragging) moved(this.pixelOf(event));
    });
    listen(frame, "pointerup", () => end(true));
    listen(frame, "pointercancel", () => end(false));
    listen(window, "keydown", (event) => (event.stopPropagation(), event.key === "Escape" && end(false)));
  }

  async redraw() {
    const documents = await store.documentsOf(this.setup.kind);
    const { parts, doc, state } = this;
    parts.progress.hidden = true;
    parts.documents.hidden = !documents.length;
    parts.title.textContent = doc?.name ?? "Open files";
    refill(
      parts.documents.lastElementChild,
      documents.map((each) => this.documentRow(each)),
      parts.open,
    );
    this.root.classList.toggle("has-work", Boolean(doc));
    if (!doc) return;
    this.view = state.view;
    if (state.warning) tell(state.warning);
    state.warning = null;
    parts.image.src = state.image;
    parts.frame.style.setProperty("--aspect", state.size[0] / state.size[1]);
    parts.undo.ariaDisabled = String(doc.at === 0);
    parts.redo.ariaDisabled = String(doc.at === doc.versions.length - 1);
    const views = Object.entries(this.setup.views).map(([value, text]) => ({ value, text }));
    refill(parts.views, [choices("View", views, this.view, (view) => this.look(view))]);
    refill(
      parts.downloads.lastElementChild,
      Object.keys(this.setup.downloads).map((kind) => this.downloadRow(kind)),
    );
    parts.command.textContent = this.steps.length ? state.command : "";
    refill(
      parts.steps,
      this.steps.map((step) => h("li", {}, this.line(step))),
    );
    parts.steps.scrollTop = parts.steps.scrollHeight;
    this.draw();
    if (this.wantsFocus) parts.frame.focus({ focusVisible: false });
    this.wantsFocus = false;
  }

  documentRow(doc) {
    const about = `${doc.index ? `scene ${doc.index}, ` : ""}${plural(doc.versions[doc.at].length, "step")}`;
    const onclick = () => this.run(() => this.load(doc));
    const closing = { class: "quiet", "aria-label": `Close ${doc.name}`, "data-key": `close ${doc.key}` };
    return h(
      "div",
      { class: "row", "aria-current": doc.key === this.doc?.key && "true" },
      h("button", { onclick, "data-key": doc.key }, h("span", {}, doc.name), h("small", {}, about)),
      h("button", { ...closing, onclick: () => this.close(doc) }, icon("close")),
    );
  }

  downloadRow(kind) {
    const name = this.state.downloads[kind];
    const onclick = () => {
      this.parts.downloads.firstElementChild.focus();
      this.run(async () => saveAs(await this.ask("download", { kind }), name));
    };
    const disabled = kind === "script" && !this.steps.length;
    return (
      name &&
      h(
        "button",
        { onclick, disabled, "data-key": kind },
        h("span", {}, this.setup.downloads[kind]),
        h("small", {}, name),
      )
    );
  }
}
