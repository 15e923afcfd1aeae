// The scene view. Each gesture becomes one step of `sceneforge edit`.

import { about, coalesced, isImageName } from "./api.js";
import { h, plural, refill } from "./dom.js";
import { tell } from "./notice.js";
import { labelOf, newObjectControls, objectControls, parseGraph } from "./scene-panels.js";
import { Workbench } from "./workbench.js";

const HEADINGS = { ArrowLeft: "left", ArrowRight: "right", ArrowUp: "behind", ArrowDown: "front" };

const SETUP = {
  kind: "scene",
  label: "The scene",
  invitation: "Drop an image, a scene file or an .sfg here",
  explanation: "An image is parsed into objects that you can move. You can also pick a sample in the grammar view.",
  suffixes: [...about.imageSuffixes, ".json", ".jsonl", ".ndjson", ".sfg"],
  views: { trace: "Tracer", refiner: "Refiner", "instance-map": "Instance map" },
  downloads: {
    image: "Image",
    view: "This view",
    scene: "Scene",
    sfg: "Compressed scene",
    script: "Script",
    start: "Starting file",
  },
  hints: [
    [", .", "select"],
    ["←↑↓→", "move"],
    ["R", "turn"],
    ["A", "add"],
    ["Del", "delete"],
    ["V", "view"],
    ["/", "type a step"],
  ],
};

export class SceneView extends Workbench {
  words = {};

  constructor(root, openIn) {
    super(root, SETUP);
    const { frame, prompt, index } = this.parts;
    this.openIn = openIn;
    this.outlines = frame.appendChild(h("svg", { class: "outlines", preserveAspectRatio: "none" }));
    this.refusal = frame.appendChild(h("p", { class: "refusal", hidden: true }));
    frame.onpointerdown = (event) => event.button === 0 && this.grab(event);
    frame.ondblclick = (event) => this.selected === null && this.add(this.pixelOf(event));
    index.onchange = ({ target }) => target.value && target.reportValidity() && this.turnTo(target.valueAsNumber);
    prompt.onkeydown = async ({ key, isComposing }) => {
      const typed = prompt.value;
      if (key === "Escape") frame.focus();
      if (key !== "Enter" || isComposing) return;
      prompt.value = "";
      if (!(await this.perform(() => typed))) prompt.value ||= typed;
    };
  }

  line(step) {
    return step;
  }

  async prepare(doc, blob) {
    if (!isImageName(doc.name)) return this.progress(`Reading ${doc.name}`, 0.5);
    const image = h("img", { src: URL.createObjectURL(blob), alt: "" });
    image.onload = image.onerror = () => URL.revokeObjectURL(image.src);
    this.lastImage = new File([blob], doc.name);
    this.progress("Step 1 of 2: finding the objects", 0.2, image);
    const { boxes } = await this.ask("detect", {}, doc, blob);
    const marks = boxes.map(([left, top, right, bottom]) => {
      const [x, y, width, height] = [left, top, right - left, bottom - top].map((share) => `${100 * share}cqw`);
      return h("i", { style: { left: x, top: y, width, height } });
    });
    this.progress(
      `Step 2 of 2: fitting ${plural(boxes.length, "object")}, the camera and the lamps`,
      0.6,
      image,
      ...marks,
    );
  }

  fail(error) {
    const offer = { text: "Open as a photo", run: () => this.openIn("photo", this.lastImage) };
    tell(error.message, error.kind === "Unexplained" ? offer : null);
  }

  /** Go to another scene of the file. One that has edits stays open beside it. */
  turnTo(index) {
    this.run(async () => {
      const key = this.doc.versions.length > 1 ? crypto.randomUUID() : this.doc.key;
      await this.load({ ...this.doc, key, index, versions: [[]], at: 0 }, this.blob);
    });
  }

  /** Make the steps that `write` gives when their turn comes. An object that they add becomes the selected one. */
  perform(write) {
    return this.edit(async () => {
      const known = new Set(this.state.objects.map((item) => item.id));
      const state = await this.ask("show", { typed: await write() });
      this.selected = state.objects.findLast((item) => !known.has(item.id))?.id ?? this.selected;
      await this.commit(state.steps, state);
    });
  }

  /** The same for a step about the selected object. */
  performOn(write) {
    const waits = this.root.ariaBusy === "true" && this.selected === null; // For an object that is being added.
    const chosen = this.selected;
    return this.perform(() => {
      const item = this.state.objects.find(({ id }) => id === (waits ? this.selected : chosen));
      return item ? write(item) : "";
    });
  }

  add(pixel = null) {
    const label = labelOf(this.words);
    this.selected = null;
    this.perform(async () => `add ${label}${pixel ? ` at ${await this.ask("spot", { to: pixel })}` : ""}`);
  }

  shortcut(key, { shiftKey }) {
    if (key === "," || key === ".")
      this.cycle(
        this.state.objects.map((item) => item.id),
        key === "." ? 1 : -1,
      );
    else if (key === "a") this.add();
    else if (key === "/") this.parts.prompt.focus();
    else if (key in HEADINGS) this.performOn(({ id }) => `move #${id} ${HEADINGS[key]} by ${shiftKey ? 1 : 0.2}`);
    else if (key === "r") this.performOn(({ id }) => `rotate #${id} by ${shiftKey ? -15 : 15}`);
    else if (key === "Delete" || key === "Backspace") this.performOn(({ id }) => `remove #${id}`);
    else return false;
    return true;
  }

  /** Select what is under the pointer, and preview it at the pointer's latest place until it is let go. */
  grab(press) {
    const id = press.target.dataset.id === undefined ? null : Number(press.target.dataset.id);
    this.parts.frame.focus({ focusVisible: false }); // A number that was being typed goes to the object that it was for.
    this.select(id);
    if (id === null) return;
    const request = { id, start: this.pixelOf(press) };
    let held = true;
    const preview = coalesced(async () => {
      const frame = held && (await this.ask("drag", request).catch(({ message }) => ({ refusal: message })));
      if (!held) return;
      if (frame.image) {
        this.parts.image.src = frame.image;
        this.outlines.querySelector(".selected")?.setAttribute("d", frame.outline);
      }
      this.refuse(frame.refusal);
    });
    const moved = (to) => {
      request.to = to;
      preview();
    };
    this.follow(press, moved, (kept) => {
      held = false;
      this.refuse(null);
      this.perform(async () => (kept ? (await this.ask("drag", request)).step : ""));
    });
  }

  refuse(reason) {
    this.refusal.hidden = !reason;
    this.refusal.textContent = reason ?? "";
    this.outlines.classList.toggle("refused", Boolean(reason));
  }

  draw() {
    const { state, parts } = this;
    const item = state.objects.find(({ id }) => id === this.selected);
    this.selected = item?.id ?? null;
    for (const [attribute, words] of Object.entries(state.words)) {
      if (!words.includes(this.words[attribute])) this.words[attribute] = words[0];
    }
    parts.index.hidden = state.count < 2;
    Object.assign(parts.index.querySelector("input"), { max: state.count - 1, value: this.doc.index });
    parts.index.querySelector("small").textContent = `of 0 to ${state.count - 1}`;
    parts.frame.ariaLabel = `The scene; ${item ? `#${item.id} ${item.label}` : "nothing"} is selected`;

    const outline = (each) => h("path", { d: each.outline, "data-id": each.id, class: each === item && "selected" });
    this.outlines.setAttribute("viewBox", `0 0 ${state.size.join(" ")}`);
    refill(this.outlines, state.objects.map(outline));
    refill(
      parts.tree,
      parseGraph(state, this.selected, (id) => this.select(id)),
      parts.frame,
    );

    const choose = (attribute, word) => {
      this.words[attribute] = word;
      this.draw();
    };
    const controls = item
      ? objectControls(
          state,
          item,
          (write) => this.performOn(write),
          () => this.select(null),
        )
      : newObjectControls(state, this.words, choose, () => this.add());
    refill(parts.inspector, controls, parts.frame);
    parts.tree.querySelector('[aria-pressed="true"]')?.scrollIntoView({ block: "nearest" });
  }
}
