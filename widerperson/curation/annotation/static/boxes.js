// A box is [class, x1, y1, x2, y2], in pixels of the upright image.

export const CLASS_NAMES = [null, "pedestrian", "rider", "partly visible", "ignore region", "crowd"];
const ASPECT = 0.41; // width over height
const MIN_SIDE_PX = 2; // below which resizing stops

/** Whether the class is drawn as a line from head to feet. */
export const isUpright = (kind) => kind <= 2;

const widthFor = (height) => Math.max(1, Math.round(ASPECT * height));
export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

/** The box that a drag gives: between its ends, or for an upright class centred on the line. */
export function dragged(kind, from, to) {
  const [top, bottom] = [from.y, to.y].map(Math.round).sort((a, b) => a - b);
  if (isUpright(kind)) {
    const width = widthFor(bottom - top);
    const left = Math.round((from.x + to.x - width) / 2);
    return [kind, left, top, left + width, bottom];
  }
  const [left, right] = [from.x, to.x].map(Math.round).sort((a, b) => a - b);
  return [kind, left, top, right, bottom];
}

/** The points that can be dragged: head and feet, or the corners. The bottom right comes second. */
export function ends([kind, x1, y1, x2, y2]) {
  const x = (x1 + x2) / 2;
  if (isUpright(kind)) return [{ x, y: y1 }, { x, y: y2 }];
  return [{ x: x1, y: y1 }, { x: x2, y: y2 }, { x: x2, y: y1 }, { x: x1, y: y2 }];
}

export const middle = ([, x1, y1, x2, y2]) => ({ x: (x1 + x2) / 2, y: (y1 + y2) / 2 });

/** It stops where its middle would leave the photo, or go further from it. */
export function moved(box, dx, dy, { width, height }) {
  const [[kind, x1, y1, x2, y2], { x, y }] = [box, middle(box)];
  const allowed = (step, at, end) => clamp(step, Math.min(0, Math.ceil(-at)), Math.max(0, Math.floor(end - at)));
  const [right, down] = [allowed(dx, x, width), allowed(dy, y, height)];
  return [kind, x1 + right, y1 + down, x2 + right, y2 + down];
}

/**
 * With one of its `ends` moved by whole pixels, so that the opposite steps give the same box again.
 * An upright box's width follows its height. Null if the box would collapse, or leave the photo.
 */
export function resized(box, end, dx, dy, photo) {
  let [kind, x1, y1, x2, y2] = box;
  if (end % 2) y2 += dy;
  else y1 += dy;
  if (isUpright(kind)) {
    const [before, after] = [box[4] - box[2], y2 - y1].map(widthFor);
    const shift = Math.trunc(dx / 2); // of the middle of the line from head to feet
    x1 += shift - (Math.floor(after / 2) - Math.floor(before / 2));
    x2 += shift + (Math.ceil(after / 2) - Math.ceil(before / 2));
  } else if (end === 1 || end === 2) x2 += dx;
  else x1 += dx;
  const isCollapsed = x2 - x1 < Math.min(MIN_SIDE_PX, box[3] - box[1]) || y2 - y1 < Math.min(MIN_SIDE_PX, box[4] - box[2]);
  const next = [kind, x1, y1, x2, y2];
  return isCollapsed || (isInPhoto(box, photo) && !isInPhoto(next, photo)) ? null : next;
}

/** A box of the class's own shape, with the same top, bottom and middle. */
export const shapedAs = (kind, [, ...corners]) => dragged(kind, ...ends([kind, ...corners]));

/** The corners stay, unless a box of any shape becomes an upright one. */
export const asClass = (kind, box) => (isUpright(kind) && !isUpright(box[0]) ? shapedAs(kind, box) : [kind, ...box.slice(1)]);

export const area = ([, x1, y1, x2, y2]) => Math.max(0, x2 - x1) * Math.max(0, y2 - y1);

export const holds = ([, x1, y1, x2, y2], { x, y }) => x1 <= x && x <= x2 && y1 <= y && y <= y2;

export const touches = (a, b) => a[1] < b[3] && b[1] < a[3] && a[2] < b[4] && b[2] < a[4];

export const isInPhoto = (box, { width, height }) => touches(box, [0, 0, 0, width, height]);

export function iou(a, b) {
  const shared = area([0, Math.max(a[1], b[1]), Math.max(a[2], b[2]), Math.min(a[3], b[3]), Math.min(a[4], b[4])]);
  return shared && shared / (area(a) + area(b) - shared);
}
