// The header, the lists of images and of boxes, and the bar of suggestions. Users' text goes in as text.

import { CLASS_NAMES, clamp } from "./boxes.js";
import { showEach } from "./lists.js";

const ROW_PX = 21; // as in the style sheet
const BLOCK_ROWS = 200; // of perhaps 50,000 rows, only the block in view and its neighbours are elements
const STATUS_NAMES = { todo: "to do", draft: "draft", finished: "in review", accepted: "accepted", returned: "sent back" };

export const $ = (selector) => document.querySelector(selector);

export function element(tag, className = "", ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** `rowOf(item)` gives an `id`, a `text` and a `note`, and may give a class for the whole and for the note. */
function fill(list, items, current, rowOf) {
  list.style.setProperty("--height", `${items.length * ROW_PX}px`);
  const currentId = current < 0 ? "" : String(rowOf(items[current]).id);
  if (currentId && currentId !== list.dataset.current) {
    list.scrollTop = clamp(list.scrollTop, (current + 1) * ROW_PX - list.clientHeight, current * ROW_PX);
  }
  list.dataset.current = currentId;
  const start = Math.max(0, Math.floor(list.scrollTop / ROW_PX / BLOCK_ROWS) - 1) * BLOCK_ROWS;
  const rows = items.slice(start, start + 3 * BLOCK_ROWS).map((item, at) => ({ ...rowOf(item), at: start + at, isCurrent: start + at === current }));
  showEach(list, rows, (row) => {
    const item = element("li", row.className, element("span", "", element("bdi", "", row.text)), element("span", row.noteClass, row.note));
    item.dataset.id = row.id;
    item.title = row.text;
    item.style.top = `${row.at * ROW_PX}px`;
    item.setAttribute("aria-current", row.isCurrent);
    return item;
  });
}

/** Those that the filter and the search let through. */
export function filtered(images) {
  const [wanted, text] = [$("#filter").value, $("#search").value.trim().toLowerCase()];
  const fits = (image) => (wanted === "vote" ? image.may_vote : !wanted || wanted.includes(image.status));
  return images.filter((image) => fits(image) && (!text || image.file.toLowerCase().includes(text)));
}

/** The list, and in the header the open one. */
export function showImages(images, { id: currentId, file, split, status }) {
  $("#file").textContent = $("#file").title = document.title = `${file} (${split})`;
  Object.assign($("#status"), { className: `status ${status}`, textContent: STATUS_NAMES[status] });
  const listed = filtered(images);
  const row = ({ id, file, status }) => ({ id, text: file, note: STATUS_NAMES[status], noteClass: `status ${status}` });
  fill($("#images"), listed, listed.findIndex(({ id }) => id === currentId), row);
  $("#image-count").textContent = `${listed.length.toLocaleString()} of ${images.length.toLocaleString()}`;
}

export function showBoxes(boxes, selectedId) {
  const row = ([id, [kind, ...corners]]) =>
    ({ id, text: CLASS_NAMES[kind], note: corners.map(Math.round).join(" "), className: `class-${kind}` });
  fill($("#boxes"), [...boxes], [...boxes.keys()].indexOf(selectedId), row);
  $("#box-count").textContent = boxes.size;
}

export function showSuggesting(isShown, { open, dismissed }, selected, kind) {
  $("#suggesting").hidden = !isShown;
  $("#suggesting output").textContent = $("#min-score").valueAsNumber.toFixed(2);
  $("#advice").textContent = selected
    ? `Score ${selected.score.toFixed(2)}. T takes it, and Delete dismisses it.`
    : `${open.length} left. Click one to select it.`;
  $("#taken-as").textContent = `as ${CLASS_NAMES[kind]}`;
  $("[data-do=takeSelected]").disabled = $("#suggesting [data-do=remove]").disabled = !selected;
  $("[data-do=takeSuggestions]").disabled = !open.length;
  $("[data-do=restoreDismissed]").disabled = !dismissed.length;
}

export function showSaving({ failure, isLate, isSaved, isLocked, canUndo, canRedo, state }) {
  const progress = isSaved ? "Saved" : "Saving";
  const problem = isLate ? "Not saved" : failure && `Not saved, and still trying. ${failure}`;
  $("#saving").textContent = $("#saving").title = problem || progress;
  $("#saving").classList.toggle("failing", Boolean(problem));
  $("#late").hidden = !isLate;
  $("#late-cost").textContent = state.votes_cast ? ` and cancels its votes (${state.votes_cast})` : "";
  $("[data-do=undo]").disabled = !canUndo;
  $("[data-do=redo]").disabled = !canRedo;
  $("[data-do=finish]").hidden = isLocked;
  $("[data-do=reopen]").hidden = !isLocked;
}
