// What is open and selected, and what each button and key does.

import { area, asClass, holds, iou, moved, resized, touches } from "./boxes.js";
import { $, filtered, notice, showBoxes, showImages, showState } from "./panels.js";
import { Refusal, assumed, logIn, request } from "./server.js";
import { Sheet, newId } from "./sheet.js";
import { Stage } from "./stage.js";

const REFRESH_MS = 4000;
const GLANCE_MS = 400; // a verdict sooner than this is a double click, meant for the last image
const SAME_PERSON_IOU = 0.5;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEYS = {
  a: "previousImage", d: "nextImage", PageUp: "previousImage", PageDown: "nextImage", q: "previousBox", e: "nextBox",
  "+": "zoomIn", "=": "zoomIn", "-": "zoomOut", 0: "fit", h: "toggleBoxes", c: "reclass",
  Delete: "remove", Backspace: "remove", Escape: "deselect", f: "finish", r: "reopen", y: "voteRight", n: "voteWrong",
};

let project; // {id, person, tokens, images}
let sheet; // of the open image
let wantedId; // the image that was last asked for
let detections = []; // rows of x1 y1 x2 y2 score
let selectedId = null;
let kind = 1;
let areHidden = false;

const selected = () => sheet.boxes.get(selectedId) ?? null;

const stage = new Stage({
  kind: () => kind,
  clicked,
  drew: (box) => add([box]),
  reshaped: (box) => change(() => box),
  zoomed: () => ($("[data-do=fit]").textContent = `${Math.round(100 * stage.zoom)}%`),
  failed: () => attempt(() => request(`images/${sheet.state.id}/picture`)),
});

const listener = {
  changed: render,
  noticed: notice,
  renamed: (ids) => (selectedId = ids[selectedId] ?? selectedId),
};

/** The detections above the chosen score that no box has yet. */
function suggestions() {
  const [boxes, minScore] = [[...sheet.boxes.values()], $("#min-score").valueAsNumber];
  const hasTaken = (box, found) =>
    touches(box, found) && Math.max(iou(box, found), iou(box, asClass(box[0], found))) >= SAME_PERSON_IOU;
  const isFree = (found) => !boxes.some((box) => hasTaken(box, found));
  return detections.filter((row) => row[4] >= minScore).map((row) => [0, ...row.slice(0, 4)]).filter(isFree);
}

function render() {
  const { id, status, may_vote } = sheet.state;
  Object.assign(project.images.find((image) => image.id === id) ?? {}, { status, may_vote });
  stage.show([...sheet.boxes.values()], suggestions(), selected(), areHidden);
  showImages(project.images, id);
  showBoxes(sheet.boxes, selectedId);
  showState(sheet.state);
  $("#saving").textContent = sheet.failure ? `Not saved, and still trying. ${sheet.failure}` : sheet.isSaved ? "Saved" : "Saving";
  $("#saving").classList.toggle("failing", Boolean(sheet.failure));
  $("#suggesting output").textContent = $("#min-score").value;
  $("[data-do=toggleBoxes]").textContent = areHidden ? "Show" : "Hide";
  $("[data-do=undo]").disabled = !sheet.canUndo;
  $("[data-do=redo]").disabled = !sheet.canRedo;
  $("[data-do=finish]").hidden = sheet.isLocked;
  $("[data-do=reopen]").hidden = !sheet.isLocked;
  for (const button of document.querySelectorAll("[data-class]")) {
    button.setAttribute("aria-pressed", Number(button.dataset.class) === kind);
  }
}

async function open(id) {
  wantedId = id;
  const [state, found] = await Promise.all([request(`images/${id}`), request(`images/${id}/suggestions`)]);
  while (sheet && !sheet.isSaved) await sheet.saved(); // so that no change is left behind
  if (id !== wantedId) return;
  if (id === sheet?.state.id) return sheet.refresh();
  [sheet, detections, selectedId] = [new Sheet(state, listener), found, null];
  history.replaceState(null, "", `#${id}`);
  $("#suggesting").hidden = !found.length;
  $("#comment").value = "";
  render();
  stage.open(state);
}

async function loadProject() {
  project = await request("images");
  Object.assign(assumed, { project: project.id, person: project.person });
  $("[data-do=changePerson]").textContent = project.person;
  $("[data-do=exportAll]").hidden = project.tokens;
}

function select(id) {
  selectedId = id;
  render();
}

function add(boxes) {
  const named = boxes.map((box) => [newId(), box]);
  selectedId = named.length === 1 ? named[0][0] : null;
  areHidden = false;
  sheet.edit(named);
}

function change(newBox) {
  const box = selected() && newBox(selected());
  if (box && area(box)) sheet.edit([[selectedId, box]]);
}

/** The smallest thing there is meant first, and each further click means the next. */
function clicked(point) {
  const things = areHidden ? [] : [...sheet.boxes, ...suggestions().map((box) => [null, box])];
  const there = things.filter(([, box]) => holds(box, point)).sort((a, b) => area(a[1]) - area(b[1]));
  const next = there.findIndex(([id]) => id !== null && id === selectedId) + 1;
  const [id, box] = there[next % there.length] ?? [null, null];
  if (box && id === null) add([asClass(kind, box)]);
  else select(id);
}

function stepImage(step) {
  const listed = filtered(project.images);
  const next = step > 0 ? listed.find(({ id }) => id > wantedId) : listed.findLast(({ id }) => id < wantedId);
  return next && open(next.id);
}

function stepBox(step) {
  const ids = [...sheet.boxes.keys()];
  select(ids.at((Math.max(ids.indexOf(selectedId), step > 0 ? -1 : 0) + step) % ids.length) ?? null);
  stage.reveal();
}

/** Finishes or votes, and goes on unless there is something to read first. */
async function conclude(action, fields) {
  if (stage.shownSince === null || performance.now() - stage.shownSince < GLANCE_MS) return;
  if (action === "finish" && !sheet.boxes.size && !sheet.isLocked && !confirm("Is there nobody in this image?")) return;
  const own = sheet;
  try {
    await own.post(action, fields);
  } catch (error) {
    await own.refresh();
    throw error;
  }
  if (own === sheet && !$("#notices").children.length) await stepImage(1);
}

const vote = (isCorrect) => sheet.state.may_vote && conclude("votes", { is_correct: isCorrect, comment: $("#comment").value });

const actions = {
  previousImage: () => stepImage(-1),
  nextImage: () => stepImage(1),
  previousBox: () => stepBox(-1),
  nextBox: () => stepBox(1),
  zoomIn: () => stage.zoomBy(1.5),
  zoomOut: () => stage.zoomBy(1 / 1.5),
  fit: () => stage.fit(),
  undo: () => sheet.undo(),
  redo: () => sheet.redo(),
  reclass: () => change((box) => asClass(kind, box)),
  remove: () => selected() && sheet.edit([[selectedId, null]]),
  takeSuggestions: () => add(suggestions().map((box) => asClass(kind, box)).filter(area)),
  finish: () => conclude("finish"),
  voteRight: () => vote(true),
  voteWrong: () => vote(false),
  reopen() {
    sheet.isReopened = true;
    $("#notices").replaceChildren();
    render();
  },
  deselect() {
    stage.cancel();
    select(null);
  },
  toggleBoxes() {
    areHidden = !areHidden;
    render();
  },
  async exportAll() {
    await sheet.saved();
    notice((await request("export", {})).message);
  },
  async changePerson() {
    await sheet.saved();
    await logIn(project.tokens, true);
    await loadProject();
    await sheet.refresh();
    render();
  },
};

async function attempt(action) {
  try {
    await action();
  } catch (error) {
    notice(error instanceof Refusal ? error.message : `That failed (${error.message}). Is the server running?`);
  }
}

function choose(chosen) {
  kind = chosen;
  render();
}

function actionFor({ key, ctrlKey, metaKey, altKey, shiftKey, repeat }) {
  const letter = key.length === 1 ? key.toLowerCase() : key;
  if (ctrlKey || metaKey) return actions[{ z: shiftKey ? "redo" : "undo", y: "redo" }[letter]];
  if (key in ARROWS && selected()) {
    const [dx, dy] = ARROWS[key].map((step) => step * (shiftKey ? 10 : 1));
    return () => change((box) => (altKey ? resized : moved)(box, dx, dy));
  }
  if (key === " ") return () => stage.setPanning(true);
  if (/^[1-5]$/.test(key)) return () => choose(Number(key));
  const isHeldVerdict = repeat && "fyn".includes(letter); // which would run through the images
  return altKey || isHeldVerdict ? undefined : actions[KEYS[letter]];
}

function listen() {
  document.onkeydown = (event) => {
    const isTyping = event.target.closest("input:not([type=range]), select, dialog");
    const action = !isTyping && (!stage.isDragging || event.key === "Escape") && actionFor(event);
    if (!action) return;
    event.preventDefault();
    attempt(action);
  };
  document.onkeyup = ({ key }) => key === " " && stage.setPanning(false);
  document.onclick = ({ target, detail }) => {
    const { do: action, class: chosen, id } = target.closest("button, li")?.dataset ?? {};
    if (detail && (action || chosen)) document.activeElement.blur(); // or Enter would press it again
    if (action) attempt(actions[action]);
    else if (chosen) choose(Number(chosen));
    else if (id && target.closest("#images")) attempt(() => open(Number(id)));
    else if (id) {
      select(id);
      stage.reveal();
    }
  };
  $("#comment").onkeydown = ({ key }) => key === "Enter" && attempt(() => vote(false)).then(() => $("#comment").blur());
  window.onhashchange = () => attempt(() => open(Number(location.hash.slice(1))));
  $("#search").oninput = $("#min-score").oninput = render;
  $("#filter").onchange = () => {
    $("#filter").blur();
    attempt(() => loadProject().then(render));
  };
  window.onbeforeunload = (event) => void (sheet.isSaved || event.preventDefault());
  setInterval(() => stage.isDragging || sheet.refresh().catch(() => {}), REFRESH_MS);
}

attempt(async () => {
  await loadProject();
  const asked = project.images.find(({ id }) => `#${id}` === location.hash);
  await open((asked ?? project.images.find(({ status }) => status === "todo") ?? project.images[0]).id);
  listen();
});
