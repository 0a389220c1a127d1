// A box is [class, x1, y1, x2, y2], in pixels of the upright image.

export const CLASS_NAMES = [null, "pedestrian", "rider", "partly visible", "ignore region", "crowd"];
const ASPECT = 0.41; // width over height

/** Whether the class is drawn as a line from head to feet. */
export const isUpright = (kind) => kind <= 2;

/** The box that a drag gives: between its ends, or for an upright class centred on the line. */
export function dragged(kind, from, to) {
  const [top, bottom] = [from.y, to.y].map(Math.round).sort((a, b) => a - b);
  if (isUpright(kind)) {
    const width = Math.max(1, Math.round(ASPECT * (bottom - top)));
    const left = Math.round((from.x + to.x - width) / 2);
    return [kind, left, top, left + width, bottom];
  }
  const [left, right] = [from.x, to.x].map(Math.round).sort((a, b) => a - b);
  return [kind, left, top, right, bottom];
}

/** The points that can be dragged, in pairs of opposites. */
export function ends([kind, x1, y1, x2, y2]) {
  const x = (x1 + x2) / 2;
  if (isUpright(kind)) return [{ x, y: y1 }, { x, y: y2 }];
  return [{ x: x1, y: y1 }, { x: x2, y: y2 }, { x: x2, y: y1 }, { x: x1, y: y2 }];
}

export const middle = ([, x1, y1, x2, y2]) => ({ x: (x1 + x2) / 2, y: (y1 + y2) / 2 });

export const moved = ([kind, x1, y1, x2, y2], dx, dy) => [kind, x1 + dx, y1 + dy, x2 + dx, y2 + dy];

/** With its far corner moved. An upright box only changes in height, and keeps its shape. */
export function resized(box, dx, dy) {
  const [from, to] = ends(box);
  if (isUpright(box[0]) && !dy) return box;
  return dragged(box[0], from, { x: to.x + dx, y: to.y + dy });
}

export const asClass = (kind, [, ...corners]) => dragged(kind, ...ends([kind, ...corners]));

export const area = ([, x1, y1, x2, y2]) => Math.max(0, x2 - x1) * Math.max(0, y2 - y1);

export const holds = ([, x1, y1, x2, y2], { x, y }) => x1 <= x && x <= x2 && y1 <= y && y <= y2;

export const touches = (a, b) => a[1] < b[3] && b[1] < a[3] && a[2] < b[4] && b[2] < a[4];

export function iou(a, b) {
  const shared = area([0, Math.max(a[1], b[1]), Math.max(a[2], b[2]), Math.min(a[3], b[3]), Math.min(a[4], b[4])]);
  return shared && shared / (area(a) + area(b) - shared);
}
