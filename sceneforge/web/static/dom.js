// Building elements. Strings only ever become text nodes or attribute values, never markup.

const SVG_TAGS = new Set(["svg", "use", "path"]);

/** `on…` properties are listeners, `style` is an object, and an attribute that is false or null is left out. */
export function h(tag, properties = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach((entry) => node.style.setProperty(...entry));
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat().filter((child) => child !== false && child != null);

export const icon = (name) => h("svg", { "aria-hidden": "true" }, h("use", { href: `#i-${name}` }));

/** The elements below `root` by their `data-part`. */
export const partsOf = (root) =>
  Object.fromEntries([...root.querySelectorAll("[data-part]")].map((node) => [node.dataset.part, node]));

/** Replace the children. The focus stays with the element that has the same `data-key`, or else goes to `fallback`. */
export function refill(parent, children, fallback = null) {
  const key = parent.contains(document.activeElement) ? document.activeElement.dataset.key : undefined;
  parent.replaceChildren(...present(children));
  if (key !== undefined) (parent.querySelector(`[data-key="${CSS.escape(key)}"]`) ?? fallback)?.focus();
}

/** Buttons of which one is pressed. An option is `{value, text}`, or `{value, text, color}` for a swatch. */
export function choices(label, options, chosen, choose) {
  const button = ({ value, text, color }) =>
    h(
      "button",
      {
        "aria-pressed": String(value === chosen),
        "data-key": `${label}:${value}`,
        ...(color && { class: "swatch", style: { "--color": color }, title: text, "aria-label": text }),
        onclick: () => choose(value),
      },
      color ? null : text,
    );
  const kind = options.some((option) => option.color) ? "swatches" : "segments";
  return h("div", { class: kind, role: "group", "aria-label": label }, options.map(button));
}

export const field = (label, ...controls) =>
  h("div", { class: "field" }, h("span", {}, label), h("div", {}, ...controls));

export function numberInput(label, value, step, change) {
  const onchange = ({ target }) => Number.isFinite(target.valueAsNumber) && change(target.valueAsNumber);
  return h(
    "label",
    { class: "number" },
    label,
    h("input", { type: "number", step, value, "data-key": label, onchange }),
  );
}

/** A line of keys and what they do. */
export const hints = (pairs) => pairs.map(([key, what]) => h("span", {}, h("kbd", {}, key), what));

export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function saveAs(blob, name) {
  const link = h("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Let `buttons` open the file dialog of `input`. */
export function offerFiles(input, buttons, open) {
  for (const button of buttons) button.onclick = () => input.click();
  input.onchange = () => {
    const [file] = input.files;
    input.value = "";
    if (file) open(file);
  };
}
