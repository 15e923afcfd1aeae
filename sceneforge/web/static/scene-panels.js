// The scene view's side: the parse graph, and the controls of one object.

import { choices, field, h, icon, numberInput } from "./dom.js";

const ATTRIBUTES = { size: "Size", color: "Colour", material: "Material", shape: "Shape" };
const DIRECTIONS = { left: "To its left", right: "To its right", front: "In front", behind: "Behind" };

const rounded = (value, digits) => Number(value.toFixed(digits));
const swatchOf = (state, color) => state.swatches[state.words.color.indexOf(color)];
const dot = (state, item) => h("i", { class: "dot", style: { "--color": swatchOf(state, item.color) } });

export const labelOf = (words) =>
  Object.keys(ATTRIBUTES)
    .map((attribute) => words[attribute])
    .join(" ");

/** The derivation as list items, where a node with one child takes no row of its own. Objects that it lacks come after it. */
export function parseGraph(state, selected, select) {
  const unlisted = new Map(state.objects.map((item) => [item.id, item]));
  function leaf(item) {
    unlisted.delete(item.id);
    const edges = state.relations.filter((edge) => edge.subject === item.id);
    const said = edges.map((edge) => `${edge.kind} #${edge.reference}`).join(", ");
    const pressed = {
      "aria-pressed": String(item.id === selected),
      "data-key": item.id,
      onclick: () => select(item.id),
    };
    const text = h("span", {}, item.label, " ", said ? h("em", {}, said) : null);
    return h("li", {}, h("button", pressed, dot(state, item), h("b", {}, `#${item.id}`), " ", text));
  }
  const group = (rule, children) => h("li", {}, h("span", { class: "rule" }, rule), h("ul", {}, children));
  function branch(node, above = []) {
    if (node.object_id !== null) return unlisted.has(node.object_id) && leaf(unlisted.get(node.object_id));
    const rules = [...above, node.rule.replace(/^.*\.(?=\D+$)/, "")];
    if (node.children.length === 1 && node !== state.derivation) return branch(node.children[0], rules);
    const children = node.children.map((child) => branch(child)).filter(Boolean);
    return children.length > 0 && group(rules.join(" › "), children);
  }
  const derived = state.derivation && branch(state.derivation);
  const rest = [...unlisted.values()].map(leaf);
  return derived ? [derived, ...rest] : [group("scene", rest)];
}

function attributeFields(state, words, choose) {
  return Object.entries(ATTRIBUTES).map(([attribute, label]) => {
    const option = (value) => ({ value, text: value, color: attribute === "color" && swatchOf(state, value) });
    return field(
      label,
      choices(label, state.words[attribute].map(option), words[attribute], (word) => choose(attribute, word)),
    );
  });
}

/** `step` takes a function from the object, as it is when its turn comes, to the step's text. */
export function objectControls(state, item, step, deselect) {
  const [x, y] = item.position.map((part) => rounded(part, 2));
  const place = (axis) => (value) =>
    step(
      ({ id, position }) =>
        `move #${id} to ${position
          .slice(0, 2)
          .map((part) => rounded(part, 4))
          .with(axis, value)}`,
    );
  const turn = (value) => step(({ id, degrees }) => `rotate #${id} by ${rounded(value - degrees, 2)}`);
  const change = (attribute, word) => step((now) => (now[attribute] === word ? "" : `change #${now.id} to ${word}`));
  const around = Object.entries(DIRECTIONS).flatMap(([kind, text]) => [
    h("dt", {}, text),
    h("dd", {}, item.around[kind].map((id) => `#${id}`).join(" ") || "nothing"),
  ]);
  return [
    h(
      "div",
      { class: "heading" },
      h("h2", {}, `Object #${item.id}`),
      h("button", { "data-key": "new", onclick: deselect }, icon("plus"), "New"),
      h("button", { "data-key": "delete", onclick: () => step(({ id }) => `remove #${id}`) }, icon("bin"), "Delete"),
    ),
    ...attributeFields(state, item, change),
    field(
      "Place",
      numberInput("x", x, 0.1, place(0)),
      numberInput("y", y, 0.1, place(1)),
      numberInput("turn", rounded(item.degrees, 0), 5, turn),
    ),
    h("dl", {}, around),
  ];
}

export function newObjectControls(state, words, choose, add) {
  const button = h("button", { class: "primary", "data-key": "add", onclick: add }, icon("plus"), "Add");
  return [
    h("div", { class: "heading" }, h("h2", {}, "New object"), button),
    ...attributeFields(state, words, choose),
    h(
      "p",
      { class: "aside" },
      "Add draws a free place from the grammar. Double-click the ground to choose one yourself.",
    ),
  ];
}
