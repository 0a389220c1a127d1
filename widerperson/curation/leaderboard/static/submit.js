// Sends the form once, and says how far it has come. A refusal leaves the form as it is, with its file.

const form = document.querySelector("form");
const [input, button] = ["input[type=file]", "button"].map((selector) => form.querySelector(selector));
const progress = document.querySelector("#progress");
const LABEL = button.textContent;

function show(text, { isBusy = false, isError = false } = {}) {
  Object.assign(progress, { textContent: text, className: isError ? "message error" : "message" });
  Object.assign(button, { disabled: isBusy, textContent: isBusy ? "Scoring…" : LABEL });
  progress.scrollIntoView({ block: "nearest" });
}

// The server cuts an oversized upload off, which a browser reports only as a broken connection.
input.onchange = () => {
  const limit = Number(input.dataset.maxBytes);
  const isOver = input.files[0]?.size > limit;
  input.setCustomValidity(isOver ? `This is past the limit of ${limit / 2 ** 20} MiB.` : "");
  input.reportValidity();
};

async function whyUnanswered(status) {
  if (status) return `The server answered with status ${status}, and gave no reason. Tell its host.`;
  try {
    await input.files[0].slice(0, 1).arrayBuffer(); // a browser reads no file that changed after it was chosen
    return "The server did not answer. Try again: the same submission never counts twice.";
  } catch {
    input.value = "";
    return "The file has been changed or moved since you chose it, so nothing was sent. Choose it again.";
  }
}

form.onsubmit = (event) => {
  event.preventDefault();
  const request = Object.assign(new XMLHttpRequest(), { responseType: "json" }); // fetch cannot tell an upload's progress
  request.upload.onprogress = ({ loaded, total }) => show(`Uploading: ${Math.floor((100 * loaded) / total)}%.`, { isBusy: true });
  request.upload.onload = () => show("Scoring your submission. A large one can take a minute.", { isBusy: true });
  request.onloadend = async () => {
    const { entry, error } = request.response ?? {};
    if (entry) location.assign(`./?entry=${entry}${request.status === 200 ? "&again" : ""}`);
    else show(error ?? (await whyUnanswered(request.status)), { isError: true });
  };
  request.open("POST", "api/entries");
  request.send(new FormData(form));
  show("Uploading.", { isBusy: true });
};

window.onpageshow = ({ persisted }) => persisted && show("");
