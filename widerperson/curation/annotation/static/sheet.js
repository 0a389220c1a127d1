// One image's boxes and the fates of its suggestions: as the server last gave them, with the changes
// that are still on their way. A change is {of: "boxes" or "fates", id, before, after}.

import { Refusal, request } from "./server.js";

const RETRY_MS = 1500;
const CONFLICT = 409;
const same = (a, b) => String(a) === String(b);
const keyOf = ({ of, id }) => `${of} ${id}`;

export function newId() {
  return crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
}

export class Sheet {
  failure = null; // why the server is not taking the changes
  isLate = false; // the image was finished before the changes arrived, and they wait for a decision
  #reopened = null; // the state's `review` when Reopen was pressed
  #unsent = new Map();
  #sending = [];
  #saving = null;
  #done = []; // for undo, lists of changes
  #undone = [];

  /** `listener` has `changed()`, `overtaken(before)`, `noticed(text)`, `renamed(ids)` and `isDragging()`. */
  constructor(state, listener) {
    this.listener = listener;
    this.#adopt(state);
  }

  get isSaved() {
    return !this.#saving && !this.isLate;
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

  /** Sets each id's box and each suggestion's fate, as one step to undo. Null removes either. */
  edit(boxesById, fatesById = []) {
    const listed = (of, pairs) => pairs.map(([id, after]) => ({ of, id, before: this[of].get(id) ?? null, after }));
    const changes = [...listed("boxes", boxesById), ...listed("fates", fatesById)].filter((change) => !same(change.before, change.after));
    if (!changes.length) return;
    if (this.isLocked) return this.listener.noticed("This image is finished. To change it, press Reopen.");
    this.#done.push(changes);
    this.#undone = [];
    this.#queue(changes);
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
    this.#queue([]);
  }

  discardLate() {
    if (!this.isLate) return;
    this.#unsent.clear();
    [this.#done, this.#undone, this.isLate] = [[], [], false];
    this.#adopt(this.state);
    this.listener.changed();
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
    if (this.#saving || this.listener.isDragging() || this.state !== asked) return;
    if (JSON.stringify(state) === JSON.stringify(asked)) return;
    this.#adopt(state);
    if (this.isLate && !state.review) this.reopen(); // there is no longer a review to cancel
    this.listener.overtaken(asked);
    this.listener.changed();
  }

  /** Finishes or votes, on the revision that the person sees. */
  async post(action, fields = {}) {
    await this.saved();
    const { id, revision } = this.state;
    this.#adopt(await request(`images/${id}/${action}`, { revision, ...fields }));
    this.#reopened = null;
    this.listener.changed();
  }

  #adopt(state) {
    this.state = state;
    this.boxes = new Map(state.boxes);
    this.fates = new Map(Object.entries(state.fates));
    this.#show([...this.#sending, ...this.#unsent.values()]);
  }

  #show(changes) {
    for (const { of, id, after } of changes) {
      if (after) this[of].set(id, after);
      else this[of].delete(id);
    }
  }

  #reverse(from, to) {
    if (!from.length || this.isLocked) return;
    const changes = from.pop().map((change) => ({ ...change, before: change.after, after: change.before }));
    to.push(changes);
    this.#queue(changes);
  }

  #queue(changes) {
    this.#addUnsent(changes);
    this.#show(changes);
    if (this.#unsent.size) this.#saving ??= this.#save();
    this.listener.changed();
  }

  #addUnsent(changes) {
    for (const change of changes) {
      const { before } = this.#unsent.get(keyOf(change)) ?? change;
      this.#unsent.set(keyOf(change), { ...change, before });
    }
  }

  #takeUnsent() {
    const changes = [...this.#unsent.values()];
    this.#unsent.clear();
    return changes;
  }

  async #save() {
    while (this.#unsent.size && !this.isLate) {
      const sent = (this.#sending = this.#takeUnsent());
      const { notices = [], renamed = {}, skipped = [], isRefusedAsLate, ...state } = await this.#send();
      this.#sending = [];
      if (isRefusedAsLate) this.#addUnsent([...sent, ...this.#takeUnsent()]);
      this.isLate = Boolean(isRefusedAsLate && state.review);
      this.#rename(renamed);
      this.#forget(new Set(skipped), new Map(state.boxes));
      this.#adopt(state);
      notices.forEach((text) => this.listener.noticed(text));
    }
    this.#saving = null;
    this.listener.changed();
  }

  /** Until the server answers. It takes the same changes twice as once. */
  async #send() {
    const path = `images/${this.state.id}`;
    const [changes, fates] = ["boxes", "fates"].map((of) => this.#sending.filter((change) => change.of === of));
    for (;;) {
      try {
        const reply = await request(`${path}/changes`, { changes, fates, reopens: this.#reopened }).catch(async (error) => {
          if (error.status !== CONFLICT) throw error;
          return { ...(await request(path)), isRefusedAsLate: true };
        });
        this.failure = null;
        return reply;
      } catch (error) {
        this.failure = error instanceof Refusal ? null : error.message;
        if (!this.failure) return { ...this.state, notices: [`Not saved. ${error.message}`] };
        this.listener.changed();
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
  }

  /** After a clash, this person's version of a box has a new id. */
  #rename(ids) {
    const unsent = this.#takeUnsent();
    for (const change of [...unsent, ...this.#done.flat(), ...this.#undone.flat()]) {
      if (change.of === "boxes" && Object.hasOwn(ids, change.id)) change.id = ids[change.id];
    }
    this.#addUnsent(unsent);
    this.listener.renamed(ids);
  }

  /** Someone else settled these suggestions first, so their boxes are not this person's to undo. */
  #forget(ids, savedBoxes) {
    const without = (steps) => steps.map((step) => step.filter(({ id }) => !ids.has(id))).filter((step) => step.length);
    [this.#done, this.#undone] = [without(this.#done), without(this.#undone)];
    const isCorrection = ({ of, id, before, after }) => of === "boxes" && after && same(before, savedBoxes.get(id));
    this.#addUnsent(this.#takeUnsent().filter((change) => !ids.has(change.id) || isCorrection(change)));
  }
}
