// Messages about the open image. They lie beside the photo, and neither cover nor move it.

const notices = document.querySelector("#notices");

/** How many have been given, to tell whether there is a new one to read. */
export let noticeCount = 0;

/** It stays until it is clicked, or another image is opened. */
export function notice(text) {
  noticeCount += 1;
  [...notices.children].find((shown) => shown.textContent === text)?.remove();
  const button = Object.assign(document.createElement("button"), { textContent: text, onclick: () => button.remove() });
  notices.append(button);
  button.scrollIntoView({ block: "nearest" });
}

export const clearNotices = () => notices.replaceChildren();
