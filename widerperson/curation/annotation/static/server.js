// Requests to the server, and asking who the person is whenever it wants to know.

/** The server has answered, and will give the same answer again. */
export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

const TIMEOUT_MS = 30_000; // after which a reply is taken for lost
const dialog = document.querySelector("#login");
let loggingIn = null;

/** What this page takes to be so. The server refuses its requests once that is untrue. */
export const assumed = {}; // {project, person}

function send(path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  if (assumed.project) Object.assign(headers, { "X-Project": assumed.project, "X-Person": encodeURIComponent(assumed.person) });
  return fetch(`api/${path}`, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
}

/** The reply's JSON. With a body it is a POST. */
export async function request(path, body, isSlow = false) {
  const response = await send(path, body, isSlow ? null : AbortSignal.timeout(TIMEOUT_MS));
  const reply = await response.json();
  if (response.status === 401) {
    await logIn(reply.tokens);
    return request(path, body, isSlow);
  }
  if (!response.ok) throw response.status < 500 ? new Refusal(reply.error, response.status) : new Error(reply.error);
  return reply;
}

/** Resolves once the server knows the person, or if `isOptional` once they decline. */
export function logIn(needsToken, isOptional = false) {
  loggingIn ??= new Promise((resolve) => {
    const [label, input, problem] = ["span", "input", "p"].map((tag) => dialog.querySelector(tag));
    label.textContent = needsToken ? "Your token" : "Your name";
    input.type = needsToken ? "password" : "text";
    input.value = problem.textContent = "";
    dialog.onclose = () => {
      if (!isOptional && dialog.returnValue !== "known") return dialog.showModal();
      loggingIn = null;
      resolve();
    };
    dialog.returnValue = "";
    dialog.onsubmit = async (event) => {
      event.preventDefault();
      const response = await send("login", { secret: input.value }).catch(() => null);
      if (!response?.ok) {
        problem.textContent = response ? (await response.json()).error : "The server cannot be reached.";
        return;
      }
      assumed.person = (await response.json()).person;
      dialog.close("known");
    };
    dialog.showModal();
  });
  return loggingIn;
}
