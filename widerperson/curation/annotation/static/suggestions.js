// Which of a detector's boxes are still on offer. A suggestion is {id, box, score}, with a box of class 0.
// Its fate is the id of the box that stands for it, or DISMISSED. Without one it is open.

import { iou, shapedAs, touches } from "./boxes.js";

export const DISMISSED = "dismissed";
const SAME_PERSON_IOU = 0.5;

/**
 * Sorts the suggestions that have no box into the `open` and the `dismissed`, which include the deleted.
 *
 * A box that was drawn or imported stands for the one suggestion that fits it best, and never for a
 * neighbour's too. `covered` gives that suggestion's id, by the box's.
 */
export function sortSuggestions(suggestions, boxes, fates, minScore) {
  const spokenFor = new Set(suggestions.map(({ id }) => fates.get(id)));
  const boxless = suggestions.filter(({ id, score }) => (fates.has(id) ? !boxes.has(fates.get(id)) : score >= minScore));
  const pairs = [];
  for (const [boxId, box] of boxes) {
    if (spokenFor.has(boxId)) continue;
    for (const { id, box: found } of boxless) {
      const overlap = touches(box, found) ? Math.max(iou(box, found), iou(box, shapedAs(box[0], found))) : 0;
      if (overlap >= SAME_PERSON_IOU) pairs.push({ boxId, id, overlap });
    }
  }
  const [covered, paired] = [new Map(), new Set()];
  for (const { boxId, id } of pairs.sort((a, b) => b.overlap - a.overlap)) {
    if (covered.has(boxId) || paired.has(id)) continue;
    covered.set(boxId, id);
    paired.add(id);
  }
  const left = boxless.filter(({ id, score }) => !paired.has(id) && score >= minScore);
  return { open: left.filter(({ id }) => !fates.has(id)), dismissed: left.filter(({ id }) => fates.has(id)), covered };
}
