// The photo view. Changing a box rewrites its step, so the script stays as short as the picture allows.

import { about } from "./api.js";
import { deleted, including, itemsOf, lineOf, placed, shifted, spanned } from "./boxes.js";
import { choices, field, h, icon, numberInput, refill } from "./dom.js";
import { Workbench } from "./workbench.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const COLORS = {
  white: "#f5f5f5",
  black: "#141414",
  red: "#d02020",
  yellow: "#f0c020",
  green: "#208040",
  blue: "#2050d0",
};
const EDGES = ["left", "top", "right", "bottom"];
const CORNERS = [
  [0, 1],
  [2, 1],
  [0, 3],
  [2, 3],
]; // Indices into a box.

const SETUP = {
  kind: "photo",
  label: "The photo",
  invitation: "Drop a photograph here",
  explanation:
    "Draw a box to add an object; move or delete those that are there. The shipped networks know street scenes.",
  suffixes: about.imageSuffixes,
  views: { result: "Result", layout: "Layout", original: "Original" },
  downloads: { image: "Image", labels: "Label map", script: "Script" },
  hints: [
    [", .", "select"],
    ["←↑↓→", "move"],
    ["Shift", "resize"],
    ["A", "add"],
    ["Del", "delete"],
    ["V", "view"],
  ],
};

const titleOf = ({ verb, name }) => (verb === "remove" ? "erase" : name);

function position(node, [left, top, right, bottom], [width, height]) {
  node.style.inset = [top / height, 1 - right / width, 1 - bottom / height, left / width]
    .map((share) => `${100 * share}%`)
    .join(" ");
  return node;
}

export class PhotoView extends Workbench {
  brush = { verb: "add", name: null, color: null };

  constructor(root) {
    super(root, SETUP);
    this.boxes = this.parts.frame.appendChild(h("div", { class: "boxes" }));
    this.parts.frame.onpointerdown = (event) => event.button === 0 && this.grab(event);
  }

  line(step) {
    return lineOf(step);
  }

  prepare(doc) {
    this.progress(`Labelling ${doc.name}`, 0.5);
  }

  get items() {
    return itemsOf(this.state.things, this.steps);
  }

  /** Put the item that `write` gives, when its turn comes, among the steps. */
  put(write) {
    return this.edit(async () => {
      const item = write();
      const steps = item ? including(this.steps, item) : this.steps;
      const view = this.view === "original" ? "result" : this.view;
      await this.commit(steps, await this.ask("show", { steps: steps.map(lineOf), view }));
    });
  }

  change(write) {
    const id = this.selected;
    if (id === null) return;
    this.put(() => {
      const item = this.items.find((each) => each.id === id);
      return item && write(item);
    });
  }

  add(box) {
    const item = { ...this.brush, id: crypto.randomUUID(), box };
    this.selected = item.id;
    this.put(() => ((this.selected = item.id), item));
  }

  addInTheMiddle() {
    const { size } = this.state;
    this.add(spanned([0.4 * size[0], 0.55 * size[1]], [0.6 * size[0], 0.75 * size[1]], size));
  }

  shortcut(key, { shiftKey }) {
    const { size } = this.state;
    if (key in ARROWS) {
      const [dx, dy] = ARROWS[key].map((sign) => sign * Math.ceil(Math.max(...size) / 100));
      const resized = ([left, top, right, bottom]) => spanned([left, top], [right + dx, bottom + dy], size);
      this.change((item) => placed(item, shiftKey ? resized(item.box) : shifted(item.box, [dx, dy], size)));
    } else if (key === "," || key === ".")
      this.cycle(
        this.items.map((item) => item.id),
        key === "." ? 1 : -1,
      );
    else if (key === "a") this.addInTheMiddle();
    else if (key === "Delete" || key === "Backspace") this.change(deleted);
    else return false;
    return true;
  }

  /** A drag moves a box, resizes it by a corner, or draws a new one; with Shift it always draws. */
  grab(press) {
    const { size } = this.state;
    const start = this.pixelOf(press);
    const pressed = press.shiftKey ? null : press.target.closest(".box");
    const item = this.items.find(({ id }) => id === pressed?.dataset.key);
    const corner = item && CORNERS[press.target.dataset.corner];
    press.preventDefault();
    this.parts.frame.focus({ focusVisible: false });
    this.select(item?.id ?? null);
    let box;
    const moved = (pixel) => {
      if (corner)
        box = spanned(
          corner.map((edge) => item.box[(edge + 2) % 4]),
          pixel,
          size,
        );
      else
        box = item ? shifted(item.box, [pixel[0] - start[0], pixel[1] - start[1]], size) : spanned(start, pixel, size);
      const node =
        this.boxes.querySelector(".selected") ?? this.boxes.appendChild(this.boxNode({ ...this.brush, id: null, box }));
      position(node, box, size);
    };
    this.follow(press, moved, (kept) => {
      if (!kept) this.draw();
      else if (item) this.change((now) => placed(now, box));
      else this.add(box);
    });
  }

  boxNode(item) {
    const selected = item.id === this.selected;
    const properties = {
      class: `box ${item.verb}${selected ? " selected" : ""}`,
      "aria-label": `${titleOf(item)} at ${item.box}`,
      "aria-pressed": String(selected),
      "data-key": item.id,
      onclick: ({ detail }) => detail || this.select(item.id), // By keyboard.
    };
    const handles = selected ? CORNERS.map((_, k) => h("i", { "data-corner": k })) : [];
    return position(h("button", properties, h("span", {}, titleOf(item)), handles), item.box, this.state.size);
  }

  draw() {
    const { state, parts } = this;
    const area = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);
    const items = this.items.sort((a, b) => area(b) - area(a)); // A small box is never under a large one.
    const item = items.find(({ id }) => id === this.selected);
    if (!state.classes.includes(this.brush.name)) this.brush.name = state.classes[0];
    parts.layout.src = state.layout;
    const entry = ([name, color]) => h("li", {}, h("i", { class: "dot", style: { "--color": color } }), name);
    refill(parts.legend, state.legend.map(entry));
    refill(
      this.boxes,
      items.map((each) => this.boxNode(each)),
      parts.frame,
    );
    refill(parts.inspector, item ? this.boxControls(item) : this.brushControls(), parts.frame);
  }

  /** The class and the colour of `item`, which `set` changes. */
  paintFields({ verb, name, color }, set, erasing) {
    const classes = [
      ...this.state.classes.map((value) => ({ value, text: value })),
      ...(erasing ? [{ value: "", text: "erase" }] : []),
    ];
    const swatches = Object.entries(COLORS).map(([text, value]) => ({ value, text, color: value }));
    const onchange = ({ target }) => set({ color: target.value });
    const picker = h("input", {
      type: "color",
      value: color ?? "#808080",
      "aria-label": "Another colour",
      "data-key": "picker",
      onchange,
    });
    const chooseClass = (value) => set(value ? { verb: "add", name: value } : { verb: "remove" });
    return [
      field("Class", choices("Class", classes, verb === "add" ? name : "", chooseClass)),
      verb === "add" &&
        field(
          "Colour",
          choices("Colour", [{ value: null, text: "any" }, ...swatches], color, (value) => set({ color: value })),
          picker,
        ),
    ];
  }

  brushControls() {
    const set = (changes) => {
      Object.assign(this.brush, changes);
      this.draw();
    };
    const add = h(
      "button",
      { class: "primary", "data-key": "add", onclick: () => this.addInTheMiddle() },
      icon("plus"),
      "Add",
    );
    return [
      h("div", { class: "heading" }, h("h2", {}, "New box"), add),
      ...this.paintFields(this.brush, set, true),
      h(
        "p",
        { class: "aside" },
        "Drag on the photo to draw it, with Shift to start inside another box. Dashed boxes are the photo's own objects.",
      ),
    ];
  }

  boxControls(item) {
    const setEdge = (edge) => (value) =>
      this.change((now) => {
        const [left, top, right, bottom] = now.box.with(edge, value);
        return placed(now, spanned([left, top], [right, bottom], this.state.size));
      });
    const title = {
      add: `Added ${item.name}`,
      move: `Moved ${item.name}`,
      keep: `The photo's ${item.name}`,
      remove: "Erased",
    };
    const drop = item.verb === "remove" ? [icon("undo"), "Restore"] : [icon("bin"), "Delete"];
    return [
      h(
        "div",
        { class: "heading" },
        h("h2", {}, title[item.verb]),
        h("button", { "data-key": "new", onclick: () => this.select(null) }, icon("plus"), "New"),
        h("button", { "data-key": "delete", onclick: () => this.change(deleted) }, drop),
      ),
      ...(item.verb === "add"
        ? this.paintFields(item, (changes) => this.change((now) => ({ ...now, ...changes })), false)
        : []),
      field(
        "Box",
        h(
          "div",
          { class: "edges" },
          EDGES.map((name, edge) => numberInput(name, item.box[edge], 1, setEdge(edge))),
        ),
      ),
    ];
  }
}
