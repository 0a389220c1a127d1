// Which image is open, what each action does, and keeping the page up to date.

import { listenToControls } from "./controls.js";
import { Editor } from "./editor.js";
import { clearNotices, notice, noticeCount } from "./notices.js";
import { $, filtered, showBoxes, showImages, showSaving, showSuggesting } from "./panels.js";
import { project, refreshProject } from "./project.js";
import { newsOf, reopeningWarning, showReview } from "./review.js";
import { Refusal, logIn, request } from "./server.js";
import { Sheet, leftUnsaved } from "./sheet.js";
import { Stage } from "./stage.js";

const REFRESH_MS = 4000;
const GLANCE_MS = 400; // a verdict sooner than this was meant for what was shown before

let sheet; // of the open image
let editor;
let wantedId; // the image that was last asked for
let kind = 1;
let areHidden = false;

const stage = new Stage({
  kind: () => kind,
  clicked: (point) => attempt(() => (areHidden ? editor.select(null) : editor.selectAt(point))),
  drew: (box) => attempt(() => shown(() => editor.draw(box))),
  reshaped: (box, before) => attempt(() => editor.reshape(box, before)),
  zoomed: () => ($("[data-do=fit]").textContent = `${Math.round(100 * stage.zoom)}%`),
  failed: () => attempt(() => request(`images/${sheet.state.id}/picture`)),
});

const listener = {
  changed: render,
  noticed: notice,
  renamed: (newIdOf) => (editor.selectedId = newIdOf(editor.selectedId)),
  overtaken(before) {
    const news = before.id === sheet.state.id && newsOf(before, sheet.state);
    if (news) notice(news);
  },
};

function render() {
  const { id, status, may_vote } = sheet.state;
  const { offers, selectedBox, selectedSuggestion } = editor;
  Object.assign(project.images.find((image) => image.id === id) ?? {}, { status, may_vote });
  const selection = { box: selectedBox ?? selectedSuggestion?.box, hasHandles: Boolean(selectedBox) && editor.hasHandles && !sheet.isLocked };
  stage.show([...sheet.boxes.values()], offers.open.map(({ box }) => box), selection, areHidden);
  showImages(project.images, sheet.state);
  showBoxes(sheet.boxes, editor.selectedId);
  showSuggesting(editor.isSuggesting, offers, selectedSuggestion, kind);
  showReview(sheet.state);
  showSaving(sheet);
  $("[data-do=changePerson]").textContent = project.person;
  $("[data-do=exportAll]").hidden = project.tokens;
  $("[data-do=toggleBoxes]").textContent = areHidden ? "Show" : "Hide";
  for (const button of document.querySelectorAll("[data-class]")) {
    button.setAttribute("aria-pressed", Number(button.dataset.class) === kind);
  }
}

/** The open image stays if saving it gives something to read. */
async function open(id) {
  wantedId = id;
  const count = noticeCount;
  try {
    const [state, found] = await Promise.all([request(`images/${id}`), request(`images/${id}/suggestions`)]);
    while (sheet && !sheet.isSaved) await sheet.saved(); // so that no change is left behind
    if (id !== wantedId || noticeCount !== count) return;
    if (id === sheet?.state.id) return await sheet.refresh();
    sheet = new Sheet(state, listener);
    editor = new Editor(sheet, found, () => $("#min-score").valueAsNumber);
    $("#comment").value = "";
    areHidden = false;
    clearNotices();
    render();
    stage.open(state);
  } finally {
    if (id === wantedId && sheet) history.replaceState(null, "", `#${(wantedId = sheet.state.id)}`);
  }
}

function neighbour(step) {
  const listed = filtered(project.images);
  return step > 0 ? listed.find(({ id }) => id > wantedId) : listed.findLast(({ id }) => id < wantedId);
}

const stepImage = (step) => neighbour(step) && open(neighbour(step).id);

/** Makes boxes, and shows them. */
function shown(make) {
  areHidden = false;
  make();
}

/** Selects, and scrolls there. */
function revealed(select) {
  select();
  render();
  stage.reveal();
}

/** Finishes or votes, and goes on unless there is something new to read first. */
async function conclude(action, fields) {
  if (stage.shownSince === null || performance.now() - stage.shownSince < GLANCE_MS) return;
  if (action === "finish" && !sheet.boxes.size && !sheet.isLocked && !confirm("Is there nobody in this image?")) return;
  const [own, count] = [sheet, noticeCount];
  try {
    await own.post(action, fields);
  } catch (error) {
    await own.refresh();
    throw error;
  }
  if (own !== sheet) return;
  $("#comment").value = "";
  if (noticeCount !== count) return;
  clearNotices();
  if (neighbour(1)) await stepImage(1);
  else notice("That was the last image in the list.");
}

const vote = (isCorrect) => sheet.state.may_vote && conclude("votes", { is_correct: isCorrect, comment: $("#comment").value.trim() });

const actions = {
  openImage: (id) => open(Number(id)),
  previousImage: () => stepImage(-1),
  nextImage: () => stepImage(1),
  revealBox: (id) => revealed(() => editor.select(id)),
  previousBox: () => revealed(() => editor.selectNext(-1)),
  nextBox: () => revealed(() => editor.selectNext(1)),
  zoomIn: () => stage.zoomBy(1.5),
  zoomOut: () => stage.zoomBy(1 / 1.5),
  fit: () => stage.fit(),
  pan: (isPanning) => stage.setPanning(isPanning),
  toggleBoxes: () => (areHidden = !areHidden),
  choose: (chosen) => (kind = chosen),
  undo: () => sheet.undo(),
  redo: () => sheet.redo(),
  nudge: (dx, dy) => editor.nudge(dx, dy),
  resize: (dx, dy) => editor.resize(dx, dy),
  reclass: () => editor.reclass(kind),
  remove: () => editor.remove(),
  takeSelected: () => editor.selectedSuggestion && shown(() => editor.take([editor.selectedSuggestion], kind)),
  takeSuggestions: () => shown(() => editor.take(editor.offers.open, kind)),
  restoreDismissed: () => shown(() => editor.restoreDismissed()),
  finish: () => conclude("finish"),
  voteRight: () => vote(true),
  voteWrong: () => vote(false),
  refresh: () => Promise.all([refreshProject(), sheet.refresh()]),
  keepLate: () => actions.reopen(),
  discardLate() {
    clearNotices();
    sheet.discardLate();
  },
  reopen() {
    if (!sheet.isLocked) return;
    clearNotices();
    if (!sheet.isLate && sheet.state.votes_cast) notice(reopeningWarning(sheet.state));
    sheet.reopen();
  },
  deselect() {
    stage.cancel();
    editor.select(null);
  },
  async exportAll() {
    const button = $("[data-do=exportAll]");
    Object.assign(button, { disabled: true, textContent: "Exporting…" });
    try {
      await sheet.saved();
      notice((await request("export", {}, true)).message);
    } finally {
      Object.assign(button, { disabled: false, textContent: "Export" });
    }
  },
  async changePerson() {
    await sheet.saved();
    await logIn(project.tokens, true);
    await actions.refresh();
  },
};

async function attempt(action) {
  try {
    await action();
  } catch (error) {
    notice(error instanceof Refusal ? error.message : `That failed (${error.message}). Is the server running?`);
  }
  if (sheet) render();
}

/** A failure is passed over: the page says so as soon as it has something to save. */
async function keepRefreshing() {
  await Promise.allSettled([refreshProject(), sheet.refresh()]);
  render();
  setTimeout(keepRefreshing, REFRESH_MS);
}

attempt(async () => {
  await refreshProject();
  const asked = leftUnsaved()?.image ?? Number(location.hash.slice(1));
  const { images } = project;
  await open((images.find(({ id }) => id === asked) ?? images.find(({ status }) => status === "todo") ?? images[0]).id);
  listenToControls({
    run: (action, ...given) => attempt(() => actions[action](...given)),
    hasBox: () => Boolean(editor.selectedBox),
    isDragging: () => stage.isDragging,
  });
  window.onhashchange = () => /^#\d+$/.test(location.hash) && attempt(() => open(Number(location.hash.slice(1))));
  window.onbeforeunload = (event) => void (sheet.isSaved || event.preventDefault());
  $("#search").oninput = $("#min-score").oninput = $("#images").onscroll = $("#boxes").onscroll = render;
  setTimeout(keepRefreshing, REFRESH_MS);
});
