// The picture with its boxes: zooming, panning, and turning drags into boxes.

import { area, dragged, ends, isInPhoto, middle, moved, resized } from "./boxes.js";
import { showEach } from "./lists.js";

const SLIP_PX = 6; // on the screen; a shorter drag is a click
const MIN_HEIGHT_PX = { screen: 8, photo: 4 }; // and so is one that would draw a lower box
const HANDLE_PX = { min: 2.5, max: 5 }; // the radius, which is less on a small box
const MARGIN_PX = 24;
const MAX_ZOOM = 32;

const viewport = document.querySelector("#viewport");
const stage = document.querySelector("#stage");
const [picture, overlay] = stage.children;
const [suggested, drawn, handles] = overlay.children;

function shape(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function rectangle([kind, x1, y1, x2, y2]) {
  return shape("rect", { x: x1, y: y1, width: x2 - x1, height: y2 - y1, class: `class-${kind}` });
}

export class Stage {
  zoom = 1;
  #size = { width: 1, height: 1 };
  #selected = null; // a box
  #hasHandles = false;
  #isFitted = true;
  shownSince = null; // in the page's time; null until the picture has come
  #drag = null;

  /** `listener` has `kind()`, `clicked(point)`, `drew(box)`, `reshaped(box, before)`, `zoomed()` and `failed()`. */
  constructor(listener) {
    this.listener = listener;
    this.#setReady(false);
    picture.onload = () => this.#setReady(true);
    picture.onerror = () => listener.failed();
    viewport.onpointerdown = (event) => this.#press(event);
    viewport.onpointermove = (event) => this.#move(event);
    viewport.onpointerup = (event) => this.#release(event);
    viewport.onpointercancel = () => this.cancel();
    viewport.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    new ResizeObserver(() => this.#isFitted && !this.#drag && this.fit()).observe(viewport, { box: "border-box" });
  }

  get isDragging() {
    return this.#drag !== null;
  }

  open({ id, width, height }) {
    this.cancel();
    this.#size = { width, height };
    this.#setReady(false);
    picture.src = `api/images/${id}/picture`;
    overlay.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.fit();
  }

  show(boxes, suggestions, { box: selected, hasHandles }, areHidden) {
    showEach(drawn, boxes, rectangle);
    showEach(suggested, suggestions, rectangle);
    stage.classList.toggle("bare", areHidden);
    [this.#selected, this.#hasHandles] = [selected, hasHandles];
    if (!this.#drag) this.#highlight(selected);
  }

  fit() {
    const { width, height } = this.#size;
    const room = viewport.getBoundingClientRect();
    this.zoomBy(Math.min((room.width - MARGIN_PX) / width, (room.height - MARGIN_PX) / height) / this.zoom);
    this.#isFitted = true;
  }

  /** What is at `anchor` on the screen stays there: by default the selected box, or the middle. */
  zoomBy(factor, anchor = this.#anchor()) {
    const fixed = this.#pointAt(anchor);
    this.#isFitted = false;
    this.zoom = Math.min(MAX_ZOOM, Math.max(0.02, this.zoom * factor));
    stage.style.width = `${this.#size.width * this.zoom}px`;
    stage.style.height = `${this.#size.height * this.zoom}px`;
    stage.classList.toggle("close", this.zoom >= 4);
    const now = this.#onScreen(fixed);
    viewport.scrollBy(now.clientX - anchor.clientX, now.clientY - anchor.clientY);
    this.#highlight(this.#selected);
    this.listener.zoomed();
  }

  /** Scrolls to the selected box. */
  reveal() {
    handles.firstChild?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  setPanning(isPanning) {
    stage.classList.toggle("panning", isPanning);
  }

  cancel() {
    this.#drag = null;
    this.#highlight(this.#selected);
  }

  #setReady(isReady) {
    this.shownSince = isReady ? performance.now() : null;
    stage.style.visibility = isReady ? "" : "hidden";
  }

  #anchor() {
    const { x, y, width, height } = viewport.getBoundingClientRect();
    if (this.#selected) return this.#onScreen(middle(this.#selected));
    return { clientX: x + width / 2, clientY: y + height / 2 };
  }

  #pointAt({ clientX, clientY }) {
    const { x, y } = stage.getBoundingClientRect();
    const within = (value, end) => Math.min(end, Math.max(0, value / this.zoom));
    return { x: within(clientX - x, this.#size.width), y: within(clientY - y, this.#size.height) };
  }

  #onScreen(point) {
    const { x, y } = stage.getBoundingClientRect();
    return { clientX: x + point.x * this.zoom, clientY: y + point.y * this.zoom };
  }

  #highlight(box, ...more) {
    const grips = box && this.#hasHandles && !this.#drag ? [middle(box), ...ends(box)] : [];
    const radius = box && Math.max(HANDLE_PX.min, Math.min(HANDLE_PX.max, ((box[4] - box[2]) * this.zoom) / 8));
    const circles = grips.map(({ x, y }) => shape("circle", { cx: x, cy: y, r: radius / this.zoom }));
    handles.replaceChildren(...(box ? [rectangle(box)] : []), ...circles, ...more);
  }

  /** A drag from a handle reshapes the selected box. Any other draws, even over boxes. */
  #press(event) {
    const isOnScrollbar = event.target === viewport && (event.offsetX >= viewport.clientWidth || event.offsetY >= viewport.clientHeight);
    if (this.shownSince === null || isOnScrollbar || event.button > 1) return;
    const [from, box] = [this.#pointAt(event), this.#selected];
    const grip = event.target.tagName === "circle" ? [...handles.children].indexOf(event.target) - 2 : null;
    const steps = (to) => [Math.round(to.x - from.x), Math.round(to.y - from.y)];
    this.#drag = { start: event, from, before: box, isNew: grip === null };
    if (event.button === 1 || stage.classList.contains("panning")) {
      this.#drag.scroll = { left: viewport.scrollLeft, top: viewport.scrollTop };
    } else if (grip === null) {
      this.#drag.boxTo = (to) => dragged(this.listener.kind(), from, to);
    } else if (grip < 0) {
      this.#drag.boxTo = (to) => moved(box, ...steps(to), this.#size);
    } else {
      this.#drag.boxTo = (to) => resized(box, grip, ...steps(to), this.#size) ?? box;
    }
    viewport.setPointerCapture(event.pointerId);
    document.activeElement.blur();
    event.preventDefault();
  }

  #move(event) {
    if (!this.#drag) return;
    const { start, from, scroll, boxTo, isNew } = this.#drag;
    const [dx, dy] = [event.clientX - start.clientX, event.clientY - start.clientY];
    if (scroll) {
      viewport.scrollTo(scroll.left - dx, scroll.top - dy);
    } else if (this.#drag.box || Math.hypot(dx, dy) >= SLIP_PX) {
      const to = this.#pointAt(event);
      const box = (this.#drag.box = boxTo(to));
      const line = shape("line", { x1: from.x, y1: from.y, x2: to.x, y2: to.y, class: `class-${box[0]}` });
      this.#highlight(box, ...(isNew && ends(box).length === 2 ? [line] : []));
    }
  }

  #release(event) {
    if (!this.#drag) return;
    this.#move(event);
    const { from, scroll, before, box, isNew } = this.#drag;
    this.cancel();
    if (scroll) return;
    const isClick = !box || (isNew && box[4] - box[2] < Math.max(MIN_HEIGHT_PX.photo, MIN_HEIGHT_PX.screen / this.zoom));
    if (isClick) this.listener.clicked(from);
    else if (area(box) && isInPhoto(box, this.#size)) this.listener[isNew ? "drew" : "reshaped"](box, before);
  }

  #wheel(event) {
    if (!(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    this.zoomBy(Math.exp(-event.deltaY / 400), event);
  }
}
