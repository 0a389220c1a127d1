// One image's boxes and the fates of its suggestions, and the steps that the server has yet to confirm.
//
// A step is {id, changes, fates}, with two lists of {id, before, after}. Steps go out one at a time, each
// until it is answered, and the server applies each id once. Until the last is answered the page shows only
// this person's own work, and keeps it in the tab's storage, where it outlasts a reload.

import { Refusal, assumed, request } from "./server.js";

const RETRY_MS = 1500;
const [INVALID, CONFLICT] = [400, 409];
const same = (a, b) => String(a) === String(b);
const storageKey = () => `${assumed.project} ${assumed.person}`;

export const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

/** The versions of one box share it. */
export const originOf = (id) => id.split(".")[0];

/** What this tab had not saved when it was reloaded: {image, steps, boxes, fates}, or null. */
export const leftUnsaved = () => JSON.parse(sessionStorage.getItem(storageKey()));

export class Sheet {
  failure = null; // why the server is not taking the steps
  isLate = false; // the image was finished before the steps arrived, and they wait for a decision
  #reopened = null; // the state's `review` when Reopen was pressed
  #unsaved;
  #saving = null;
  #done = []; // for undo
  #undone = [];

  /** `listener` has `changed()`, `overtaken(before)`, `noticed(text)` and `renamed(newIdOf)`. */
  constructor(state, listener) {
    [this.state, this.listener] = [state, listener];
    const left = leftUnsaved();
    const { steps = [], boxes, fates } = left?.image === state.id ? left : state;
    [this.#unsaved, this.boxes, this.fates] = [steps, new Map(boxes), new Map(Object.entries(fates))];
    if (steps.length) this.#saving = this.#save();
  }

  get isSaved() {
    return !this.#unsaved.length;
  }

  /** A finished image takes no change by a slip, as that would cancel its review. */
  get isLocked() {
    return this.isLate || (this.state.review !== null && this.state.review !== this.#reopened);
  }

  get canUndo() {
    return !this.isLocked && this.#done.length > 0;
  }

  get canRedo() {
    return !this.isLocked && this.#undone.length > 0;
  }

  /** One step to undo: changes to boxes, and pairs of a suggestion's id and its new fate. Null removes either. */
  edit(changes, fatesById = []) {
    if (!changes.length && !fatesById.length) return;
    if (this.isLocked) return this.listener.noticed("This image is finished. To change it, press Reopen.");
    const step = { changes, fates: fatesById.map(([id, after]) => ({ id, before: this.fates.get(id) ?? null, after })) };
    this.#done.push(step);
    this.#undone = [];
    this.#make(step);
  }

  undo() {
    this.#reverse(this.#done, this.#undone);
  }

  redo() {
    this.#reverse(this.#undone, this.#done);
  }

  /** Allows changes to the review as it now stands, and sends any that came late. */
  reopen() {
    this.#reopened = this.state.review;
    this.isLate = false;
    if (!this.isSaved) this.#saving ??= this.#save();
  }

  discardLate() {
    if (!this.isLate) return;
    [this.#unsaved, this.#done, this.#undone, this.isLate] = [[], [], [], false];
    this.#adopt(this.state);
  }

  /** Resolves once nothing is left to save. */
  async saved() {
    while (this.#saving) await this.#saving;
    if (this.isLate) throw new Refusal("First keep or discard your unsaved changes.");
  }

  /** Takes in what others have done. */
  async refresh() {
    const asked = this.state;
    const state = await request(`images/${asked.id}`);
    if (this.#saving || this.state !== asked || JSON.stringify(state) === JSON.stringify(asked)) return;
    this.#adopt(state);
    if (this.isLate && !state.review) this.reopen(); // there is no longer a review to cancel
    this.listener.overtaken(asked);
  }

  /** Finishes or votes, on the revision that the person sees. */
  async post(action, fields = {}) {
    await this.saved();
    const { id, revision } = this.state;
    const state = await request(`images/${id}/${action}`, { revision, ...fields });
    this.#reopened = null;
    this.#adopt(state);
  }

  #adopt(state) {
    this.state = state;
    if (this.isSaved) {
      const shown = this.boxes;
      [this.boxes, this.fates] = [new Map(state.boxes), new Map(Object.entries(state.fates))];
      this.listener.renamed((id) => this.#idOf(id, shown.get(id)));
    }
    this.#changed();
  }

  #changed() {
    const work = { image: this.state.id, steps: this.#unsaved, boxes: [...this.boxes], fates: Object.fromEntries(this.fates) };
    if (!this.isSaved) sessionStorage.setItem(storageKey(), JSON.stringify(work));
    else if (leftUnsaved()?.image === work.image) sessionStorage.removeItem(storageKey());
    this.listener.changed();
  }

  /** After a clash, this person's version of a box has another id. */
  #idOf(id, box) {
    if (!box || same(this.boxes.get(id), box)) return id;
    return [...this.boxes].find(([other, version]) => originOf(other) === originOf(id) && same(version, box))?.[0] ?? id;
  }

  #reverse(from, to) {
    if (!from.length || this.isLocked) return;
    const { changes, fates } = from.pop();
    const opposite = ({ id, before, after }) => ({ id, before: after, after: before });
    to.push({ changes: changes.map(opposite), fates: fates.map(opposite) });
    this.#make(to.at(-1));
  }

  #make(step) {
    const put = (map, id, value) => (value ? map.set(id, value) : map.delete(id));
    for (const { id, before, after } of step.changes) put(this.boxes, this.#idOf(id, before), after);
    for (const { id, after } of step.fates) put(this.fates, id, after);
    this.#unsaved.push({ id: newId(), ...step });
    this.#saving ??= this.#save();
    this.#changed();
  }

  async #save() {
    do {
      try {
        await this.#sendFirst();
        this.failure = null;
      } catch (error) {
        this.failure = error.message;
        this.listener.changed();
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    } while (!this.isSaved && !this.isLate);
    this.#saving = null;
    this.listener.changed();
  }

  async #sendFirst() {
    const path = `images/${this.state.id}`;
    let reply;
    try {
      reply = await request(`${path}/changes`, { ...this.#unsaved[0], reopens: this.#reopened });
    } catch (error) {
      if (error.status === CONFLICT) {
        const state = await request(path);
        this.isLate = state.review !== null;
        return this.#adopt(state);
      }
      if (error.status !== INVALID) throw error;
      reply = { ...this.state, notices: [`Not saved. ${error.message}`] };
    }
    const { notices, ...state } = reply;
    this.#unsaved.shift();
    notices.forEach((text) => this.listener.noticed(text));
    this.#adopt(state);
  }
}
