// Runs before the page's own scripts. It hands the network and the clock to the test, and works the page through its events.

const [wire, timers] = [[], []];
let requestsSeen = 0;

window.fetch = (url, { body, headers }) => new Promise((resolve, reject) => wire.push({ url, body, headers, resolve, reject }));
window.setTimeout = (callback) => timers.push(callback);

addEventListener("DOMContentLoaded", () => (document.body.style.opacity = 0)); // painting would take most of the time

const find = (selector) => document.querySelector(selector);
const findAll = (selector) => [...document.querySelectorAll(selector)];
const cornerOf = (row) => row.lastChild.textContent.split(" ").slice(0, 2).map(Number);

function point(type, x, y, target = find("#viewport")) {
  const area = find("#stage").getBoundingClientRect();
  const zoom = area.width / find("#stage img").naturalWidth;
  target.dispatchEvent(new PointerEvent(type, { bubbles: true, pointerId: 1, clientX: area.x + x * zoom, clientY: area.y + y * zoom }));
}

const moves = {
  look() {},
  wait: () => timers.splice(0).forEach((callback) => callback()),
  answer: (number, status, reply) => wire[number].resolve({ status, ok: status < 400, json: async () => reply }),
  lose: (number) => wire[number].reject(new TypeError("Failed to fetch")),
  press: (action) => find(`[data-do=${action}]`).dispatchEvent(new MouseEvent("click", { bubbles: true })),
  key: (key, ctrlKey = false) => document.body.dispatchEvent(new KeyboardEvent("keydown", { key, ctrlKey, bubbles: true })),
  select: (corner) => findAll("#boxes li").find((row) => String(cornerOf(row)) === String(corner)).click(),
  grab: (x, y) => point("pointerdown", x, y, find("#handles circle")),
  begin: (x, y) => point("pointerdown", x, y, find("#stage")),
  release: (x, y) => point("pointerup", x, y),
};

/** Makes a move, lets the page react, and says what it then shows and has asked of the server. */
window.play = async ([move, ...given]) => {
  moves[move](...given);
  await scheduler.postTask(() => {});
  const requests = wire.map(({ url, body, headers }, number) => ({ number, url, body, headers })).slice(requestsSeen);
  requestsSeen = wire.length;
  const notices = findAll("#notices button").map((notice) => (notice.remove(), notice.textContent));
  const boxes = findAll("#boxes li").map(cornerOf);
  return JSON.stringify({ requests, notices, boxes, saving: find("#saving").textContent, isLocked: !find("[data-do=reopen]").hidden });
};
