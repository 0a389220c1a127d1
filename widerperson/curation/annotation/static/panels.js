// The lists of images and of boxes, the review bar and the notices. Users' text goes in as text.

import { CLASS_NAMES } from "./boxes.js";
import { showEach } from "./lists.js";

const LISTED_IMAGES = 300; // round the open one, of perhaps 50,000
const VOTERS = 3;
const STATUS_NAMES = { todo: "to do", draft: "draft", finished: "in review", accepted: "accepted", returned: "sent back" };

export const $ = (selector) => document.querySelector(selector);

function element(tag, className = "", ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** Each row has an `id`, a `text` and a `note`, and may have a class for the whole and for the note. */
function fill(list, rows, currentId) {
  const before = list.querySelector("[aria-current=true]")?.dataset.id;
  showEach(list, rows.map((row) => ({ ...row, isCurrent: row.id === currentId })), (row) => {
    const item = element("li", row.className, element("span", "", row.text), element("span", row.noteClass, row.note));
    item.dataset.id = row.id;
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

export function showImages(images, currentId) {
  const listed = filtered(images);
  const start = Math.max(0, listed.findIndex(({ id }) => id >= currentId) - LISTED_IMAGES / 2);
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

export function showState({ file, split, status, authors, votes, votes_cast, may_vote }) {
  $("#file").textContent = document.title = `${file} (${split})`;
  Object.assign($("#status"), { className: `status ${status}`, textContent: STATUS_NAMES[status] });
  const verdicts = votes.map((vote) => `${vote.person}: ${vote.is_correct ? "right" : "wrong"}${vote.comment && ` (${vote.comment})`}`);
  const progress = status === "finished" ? [`${votes_cast} of ${VOTERS} have voted`] : [];
  const by = authors.length ? [`By ${authors.join(", ")}`] : [];
  $("#votes").textContent = [...by, ...progress, ...verdicts].join(" · ");
  $("#ballot").hidden = !may_vote;
}

/** It stays until it is clicked. */
export function notice(text) {
  if ([...$("#notices").children].some((shown) => shown.textContent === text)) return;
  const button = element("button", "", text);
  button.onclick = () => button.remove();
  $("#notices").append(button);
}
