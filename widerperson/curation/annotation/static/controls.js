// Which action each key and each click stands for.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEYS = {
  a: "previousImage", d: "nextImage", PageUp: "previousImage", PageDown: "nextImage", q: "previousBox", e: "nextBox",
  "+": "zoomIn", "=": "zoomIn", "-": "zoomOut", 0: "fit", h: "toggleBoxes", c: "reclass", t: "takeSelected",
  Delete: "remove", Backspace: "remove", Escape: "deselect", f: "finish", r: "reopen", y: "voteRight", n: "voteWrong",
};
// These hand something in, or give way to another button. A double click or a held key does them once.
const SINGLE = new Set(["finish", "reopen", "voteRight", "voteWrong", "exportAll", "keepLate", "discardLate"]);

/** The action's name and its arguments, if the key has one. */
function commandFor({ key, ctrlKey, metaKey, altKey, shiftKey, repeat }, hasBox) {
  const letter = key.length === 1 ? key.toLowerCase() : key;
  if (ctrlKey || metaKey) return [{ z: shiftKey ? "redo" : "undo", y: "redo" }[letter]];
  if (key in ARROWS && hasBox) return [altKey ? "resize" : "nudge", ...ARROWS[key].map((step) => step * (shiftKey ? 10 : 1))];
  if (key === " ") return ["pan", true];
  if (/^[1-5]$/.test(key)) return ["choose", Number(key)];
  return altKey || (repeat && SINGLE.has(KEYS[letter])) ? [] : [KEYS[letter]];
}

/** `page` has `run(action, ...arguments)`, which never rejects, `hasBox()` and `isDragging()`. */
export function listenToControls(page) {
  const running = new Set();

  async function run(action, ...given) {
    if (running.has(action)) return;
    if (SINGLE.has(action)) running.add(action);
    await page.run(action, ...given);
    running.delete(action);
  }

  document.onkeydown = (event) => {
    const { target, key } = event;
    if (target.closest("input:not([type=range]), select, dialog, #ballot")) {
      if (key === "Escape" && !event.isComposing && !target.closest("dialog")) target.blur();
      return;
    }
    const [action, ...given] = page.isDragging() && key !== "Escape" ? [] : commandFor(event, page.hasBox());
    if (!action) return;
    event.preventDefault();
    run(action, ...given);
  };
  document.onkeyup = ({ key }) => key === " " && run("pan", false);
  window.onblur = () => run("pan", false);

  document.onclick = (event) => {
    const { do: action, class: chosen, id } = event.target.closest("button, li")?.dataset ?? {};
    const isPressed = SINGLE.has(action) || (event.detail && event.target.closest("button:not(dialog *)"));
    if (isPressed) document.activeElement.blur(); // or Enter would press it again
    if (SINGLE.has(action) && event.detail > 1) return;
    if (action) run(action);
    else if (chosen) run("choose", Number(chosen));
    else if (id) run(event.target.closest("#images") ? "openImage" : "revealBox", id);
  };

  // After a choice with the mouse, the keys are shortcuts again. After one with the keys, more may follow.
  const filter = document.querySelector("#filter");
  let isTypedIn = false;
  filter.onpointerdown = () => (isTypedIn = false);
  filter.onkeydown = () => (isTypedIn = true);
  filter.onchange = () => {
    if (!isTypedIn) filter.blur();
    run("refresh");
  };
}
