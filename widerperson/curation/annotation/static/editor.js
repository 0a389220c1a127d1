// What is selected in the open image, and the edits to its boxes and suggestions.

import { area, asClass, holds, isInPhoto, isUpright, moved, resized, shapedAs } from "./boxes.js";
import { newId } from "./sheet.js";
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
    return this.isSuggesting ? this.#sorted(this.sheet.boxes) : { open: [], dismissed: [] };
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

  draw(box) {
    const id = newId();
    [this.selectedId, this.hasHandles] = [id, false];
    this.sheet.edit([[id, box]], this.#fateFor(id, new Map(this.sheet.boxes).set(id, box)));
  }

  /** Replaces the selected box, unless `box` is of no use. */
  reshape(box) {
    if (this.selectedBox && box && area(box) && String(box) !== String(this.selectedBox)) this.#set(box);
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

  /** Deletes the selected box, or dismisses the selected suggestion. */
  remove() {
    if (this.selectedBox || this.selectedSuggestion) this.#gap = this.#ids().indexOf(this.selectedId);
    if (this.selectedBox) this.#set(null);
    else if (this.selectedSuggestion) this.sheet.edit([], [[this.selectedId, DISMISSED]]);
  }

  /** Each box gets its suggestion's id. One that the class's shape would put outside the photo keeps its own. */
  take(suggestions, kind) {
    if (!suggestions.length) return;
    const boxOf = (found) => [shapedAs(kind, found), [kind, ...found.slice(1).map(Math.round)]].find((box) => isInPhoto(box, this.sheet.state));
    const boxes = suggestions.map(({ id, box }) => [id, boxOf(box)]).filter(([, box]) => box && area(box));
    [this.selectedId, this.hasHandles] = [boxes.length === 1 ? boxes[0][0] : null, false];
    this.sheet.edit(boxes, boxes.map(([id]) => [id, id]));
  }

  restoreDismissed() {
    this.sheet.edit([], this.offers.dismissed.map(({ id }) => [id, null]));
  }

  #ids() {
    return [...this.sheet.boxes.keys(), ...this.offers.open.map(({ id }) => id)];
  }

  #set(box) {
    this.sheet.edit([[this.selectedId, box]], this.#fateFor(this.selectedId, this.sheet.boxes));
  }

  /** A drawn or imported box keeps the suggestion that it covers, wherever it is then moved. */
  #fateFor(boxId, boxes) {
    const id = this.#sorted(boxes).covered.get(boxId);
    return id ? [[id, boxId]] : [];
  }

  #sorted(boxes) {
    return sortSuggestions(this.#suggestions, boxes, this.sheet.fates, this.#minScore());
  }
}
