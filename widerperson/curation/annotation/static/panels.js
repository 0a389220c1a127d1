// The header, the lists of images and of boxes, and the bar of suggestions. Users' text goes in as text.

import { CLASS_NAMES } from "./boxes.js";
import { showEach } from "./lists.js";

const LISTED_IMAGES = 300; // round the open one, of perhaps 50,000
const STATUS_NAMES = { todo: "to do", draft: "draft", finished: "in review", accepted: "accepted", returned: "sent back" };

export const $ = (selector) => document.querySelector(selector);

export function element(tag, className = "", ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** Each row has an `id`, a `text` and a `note`, and may have a class for the whole and for the note. */
function fill(list, rows, currentId) {
  const before = list.querySelector("[aria-current=true]")?.dataset.id;
  showEach(list, rows.map((row) => ({ ...row, isCurrent: row.id === currentId })), (row) => {
    const item = element("li", row.className, element("span", "", element("bdi", "", row.text)), element("span", row.noteClass, row.note));
    item.dataset.id = row.id;
    item.title = row.text;
    item.setAttribute("aria-current", row.isCurrent);
    return item;
  });
  if (before !== String(currentId)) list.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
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
  const start = Math.max(0, listed.findLastIndex(({ id }) => id <= currentId) - LISTED_IMAGES / 2);
  const row = ({ id, file, status }) => ({ id, text: file, note: STATUS_NAMES[status], noteClass: `status ${status}` });
  fill($("#images"), listed.slice(start, start + LISTED_IMAGES).map(row), currentId);
  $("#image-count").textContent = `${listed.length.toLocaleString()} of ${images.length.toLocaleString()}`;
}

export function showBoxes(boxes, selectedId) {
  const row = ([id, [kind, ...corners]]) =>
    ({ id, text: CLASS_NAMES[kind], note: corners.map(Math.round).join(" "), className: `class-${kind}` });
  fill($("#boxes"), [...boxes].map(row), selectedId);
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
