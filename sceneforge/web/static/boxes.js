// Boxes on a photo, [left, top, right, bottom] in pixels, and the steps of `sceneforge paint` that they stand for.
//
// An item is `{id, verb, name, box, from, color}`. Its verb is add, move or remove, or "keep" for an object that the
// photo has and no step touches.

const SMALLEST = 4;

const clamp = (value, low, high) => Math.min(Math.max(Math.round(value), low), high);

/** The box between two corners, inside a photo of `size`. */
export function spanned([u, v], [x, y], size) {
  const [[left, right], [top, bottom]] = [
    [u, x],
    [v, y],
  ].map((ends, axis) => {
    const least = Math.min(SMALLEST, size[axis]);
    const low = clamp(Math.min(...ends), 0, size[axis] - least);
    return [low, clamp(Math.max(...ends), low + least, size[axis])];
  });
  return [left, top, right, bottom];
}

export function shifted([left, top, right, bottom], [dx, dy], [width, height]) {
  const [x, y] = [clamp(dx, -left, width - right), clamp(dy, -top, height - bottom)];
  return [left + x, top + y, right + x, bottom + y];
}

export function lineOf({ verb, name, box, from, color }) {
  if (verb === "add") return `add ${name} ${box}${color ? ` color ${color}` : ""}`;
  return verb === "move" ? `move ${from} to ${box}` : `remove ${box}`;
}

/** The photo's own objects that no step touches, and the steps. */
export function itemsOf(things, steps) {
  const own = things.map((thing, k) => ({ ...thing, id: `own ${k}`, verb: "keep", from: thing.box }));
  return [...own.filter(({ id }) => !steps.some((step) => step.id === id)), ...steps];
}

/** The item in another box. One of the photo's own objects moves there. */
export function placed(item, box) {
  if (item.verb === "add" || item.verb === "remove") return { ...item, box };
  return { ...item, box, verb: String(box) === String(item.from) ? "keep" : "move" };
}

/** One of the photo's own objects is removed; any other box just goes. */
export const deleted = (item) =>
  item.verb === "keep" || item.verb === "move"
    ? { ...item, verb: "remove", box: item.from }
    : { ...item, verb: "keep" };

/** The steps with `item` in its old place. The photo's own objects are dealt with before anything is painted over them. */
export function including(steps, item) {
  const at = steps.findIndex(({ id }) => id === item.id);
  const own = item.verb === "keep" ? [] : [item];
  if (at >= 0) return steps.toSpliced(at, 1, ...own);
  return steps.toSpliced(item.from ? steps.findLastIndex((step) => step.from) + 1 : steps.length, 0, ...own);
}
