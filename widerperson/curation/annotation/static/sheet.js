// One image's boxes: as the server last gave them, with the changes that are still on their way.

import { Refusal, request } from "./server.js";

const RETRY_MS = 1500;
const same = (a, b) => String(a) === String(b);

export function newId() {
  return crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
}

export class Sheet {
  failure = null; // why the server is not taking the changes
  isReopened = false;
  #unsent = new Map(); // by id: {id, before, after}
  #sending = [];
  #saving = null;
  #done = []; // for undo, lists of changes
  #undone = [];

  /** `listener` has `changed()`, `noticed(text)` and `renamed(ids)`. */
  constructor(state, listener) {
    this.listener = listener;
    this.#adopt(state);
  }

  get isSaved() {
    return !this.#saving;
  }

  /** A finished image takes no change by a slip, as that would cancel its review. */
  get isLocked() {
    return !this.isReopened && this.isSaved && ["finished", "accepted"].includes(this.state.status);
  }

  get canUndo() {
    return !this.isLocked && this.#done.length > 0;
  }

  get canRedo() {
    return !this.isLocked && this.#undone.length > 0;
  }

  /** Sets each id's box, as one step to undo. A box of null deletes it. */
  edit(boxesById) {
    const changes = boxesById
      .map(([id, after]) => ({ id, before: this.boxes.get(id) ?? null, after }))
      .filter((change) => !same(change.before, change.after));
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

  /** Resolves once nothing is left to save. */
  async saved() {
    await this.#saving;
  }

  /** Takes in what others have done. */
  async refresh() {
    const asked = this.state;
    const state = await request(`images/${asked.id}`);
    if (this.isSaved && this.state === asked && JSON.stringify(state) !== JSON.stringify(asked)) {
      this.#adopt(state);
      this.listener.changed();
    }
  }

  /** Finishes or votes, on the revision that the person sees. */
  async post(action, fields = {}) {
    await this.saved();
    const { id, revision } = this.state;
    this.#adopt(await request(`images/${id}/${action}`, { revision, ...fields }));
    this.isReopened = false;
    this.listener.changed();
  }

  #adopt(state) {
    this.state = state;
    this.boxes = new Map(state.boxes);
    this.#show([...this.#sending, ...this.#unsent.values()]);
  }

  #show(changes) {
    for (const { id, after } of changes) {
      if (after) this.boxes.set(id, after);
      else this.boxes.delete(id);
    }
  }

  #reverse(from, to) {
    if (!from.length || this.isLocked) return;
    const changes = from.pop().map(({ id, before, after }) => ({ id, before: after, after: before }));
    to.push(changes);
    this.#queue(changes);
  }

  #queue(changes) {
    for (const change of changes) {
      const { before } = this.#unsent.get(change.id) ?? change;
      this.#unsent.set(change.id, { ...change, before });
    }
    this.#show(changes);
    this.#saving ??= this.#save();
    this.listener.changed();
  }

  async #save() {
    while (this.#unsent.size) {
      this.#sending = [...this.#unsent.values()];
      this.#unsent.clear();
      const { notices, renamed, ...state } = await this.#send();
      this.#sending = [];
      this.#rename(renamed);
      this.#adopt(state);
      notices.forEach((text) => this.listener.noticed(text));
    }
    this.#saving = null;
    this.listener.changed();
  }

  /** Until the server answers. It takes the same changes twice as once. */
  async #send() {
    for (;;) {
      try {
        const reply = await request(`images/${this.state.id}/changes`, { changes: this.#sending });
        this.failure = null;
        return reply;
      } catch (error) {
        this.failure = error instanceof Refusal ? null : error.message;
        if (!this.failure) return { ...this.state, notices: [`Not saved. ${error.message}`], renamed: {} };
        this.listener.changed();
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
  }

  /** After a clash, this person's version of a box has a new id. */
  #rename(ids) {
    const unsent = [...this.#unsent.values()];
    for (const change of [...unsent, ...this.#done.flat(), ...this.#undone.flat()]) {
      if (Object.hasOwn(ids, change.id)) change.id = ids[change.id];
    }
    this.#unsent = new Map(unsent.map((change) => [change.id, change]));
    this.listener.renamed(ids);
  }
}
