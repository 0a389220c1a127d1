// What is selected in the open image, and the edits to its boxes and suggestions.

import { area, asClass, holds, isInPhoto, isUpright, moved, resized, shapedAs } from "./boxes.js";
import { newId, originOf } from "./sheet.js";
import { DISMISSED, sortSuggestions } from "./suggestions.js";

const FAR_END = 1;

export class Editor {
  selectedId = null; // of a box, or of an open suggestion
  hasHandles = false; // not on a box that was just made, where they would catch the next drag
  #gap = null; // the place of what was just removed, from which `selectNext` goes on
  #suggestions;
  #minScore;

  /** `minScore()` gives the score from which suggestions are offered. */
  constructor(sheet, suggestions, minScore) {
    this.sheet = sheet;
    this.#suggestions = suggestions.map(({ id, box_xyxy, score }) => ({ id, box: [0, ...box_xyxy], score }));
    this.#minScore = minScore;
  }

  /** Finished work is judged without the detector's opinion over it. */
  get isSuggesting() {
    return this.#suggestions.length > 0 && !this.sheet.isLocked;
  }

  /** The suggestions that are `open`, and those that are `dismissed`. */
  get offers() {
    return this.isSuggesting ? this.#sorted() : { open: [], dismissed: [] };
  }

  get selectedBox() {
    return this.sheet.boxes.get(this.selectedId) ?? null;
  }

  get selectedSuggestion() {
    return this.selectedBox ? null : (this.offers.open.find(({ id }) => id === this.selectedId) ?? null);
  }

  select(id) {
    [this.selectedId, this.hasHandles, this.#gap] = [id, true, null];
  }

  /** Boxes come before suggestions, and small before large. Each further click means the next. */
  selectAt(point) {
    const there = (things) => things.filter(([, box]) => holds(box, point)).sort((a, b) => area(a[1]) - area(b[1]));
    const ids = [[...this.sheet.boxes], this.offers.open.map(({ id, box }) => [id, box])].flatMap(there).map(([id]) => id);
    const next = this.hasHandles ? ids.indexOf(this.selectedId) + 1 : 0;
    this.select(ids[next % ids.length] ?? null);
  }

  /** The next or the previous, of the boxes and then the open suggestions. */
  selectNext(step) {
    const ids = this.#ids();
    const [at, gap] = [ids.indexOf(this.selectedId), this.#gap ?? 0];
    const next = at >= 0 ? at + step : gap + Math.min(step, 0);
    this.select(ids.at(next % ids.length) ?? null);
  }

  /** A box that is drawn over a suggestion takes it, wherever it is then moved. */
  draw(box) {
    const id = newId();
    const covered = this.#sorted(new Map(this.sheet.boxes).set(id, box)).covered.get(id);
    [this.selectedId, this.hasHandles] = [id, false];
    this.sheet.edit([{ id, before: null, after: box }], covered ? [[covered, id]] : []);
  }

  /** Replaces the selected box, unless `after` is of no use. A drag gives the box that it began with. */
  reshape(after, before = this.selectedBox) {
    if (after && area(after) && String(after) !== String(before)) this.sheet.edit([{ id: this.selectedId, before, after }]);
  }

  nudge(dx, dy) {
    this.reshape(moved(this.selectedBox, dx, dy, this.sheet.state));
  }

  resize(dx, dy) {
    const box = this.selectedBox;
    this.reshape(resized(box, FAR_END, isUpright(box[0]) ? 0 : dx, dy, this.sheet.state));
  }

  reclass(kind) {
    this.reshape(this.selectedBox && asClass(kind, this.selectedBox));
  }

  /** Deletes the selected box with any suggestion that it hides, or dismisses the selected suggestion. */
  remove() {
    const [id, before] = [this.selectedId, this.selectedBox];
    const dismissed = before ? this.#sorted().covered.get(id) : this.selectedSuggestion?.id;
    if (before || dismissed) this.#gap = this.#ids().indexOf(id);
    this.sheet.edit(before ? [{ id, before, after: null }] : [], dismissed ? [[dismissed, DISMISSED]] : []);
  }

  /** Each box is a version of its suggestion. One that the class's shape would put outside the photo keeps its own. */
  take(suggestions, kind) {
    if (!suggestions.length) return;
    const boxOf = (found) => [shapedAs(kind, found), [kind, ...found.slice(1).map(Math.round)]].find((box) => isInPhoto(box, this.sheet.state));
    const changes = suggestions.map(({ id, box }) => ({ id: `${id}.${newId()}`, before: null, after: boxOf(box) })).filter(({ after }) => after && area(after));
    [this.selectedId, this.hasHandles] = [changes.length === 1 ? changes[0].id : null, false];
    this.sheet.edit(changes, changes.map(({ id }) => [originOf(id), id]));
  }

  restoreDismissed() {
    this.sheet.edit([], this.offers.dismissed.map(({ id }) => [id, null]));
  }

  #ids() {
    return [...this.sheet.boxes.keys(), ...this.offers.open.map(({ id }) => id)];
  }

  #sorted(boxes = this.sheet.boxes) {
    return sortSuggestions(this.#suggestions, boxes, this.sheet.fates, this.#minScore());
  }
}
