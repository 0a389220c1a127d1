// Requests to the server, and asking who the person is whenever it wants to know.

/** The server has answered, and will give the same answer again. */
export class Refusal extends Error {}

const dialog = document.querySelector("#login");
let loggingIn = null;

function send(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return fetch(`api/${path}`, body ? post : {});
}

/** The reply's JSON. With a body it is a POST. */
export async function request(path, body) {
  const response = await send(path, body);
  const reply = await response.json();
  if (response.status === 401) {
    await logIn(reply.tokens);
    return request(path, body);
  }
  if (!response.ok) throw new (response.status < 500 ? Refusal : Error)(reply.error);
  return reply;
}

/** Resolves once the server knows the person. */
export function logIn(needsToken) {
  loggingIn ??= new Promise((resolve) => {
    const [label, input, problem] = ["span", "input", "p"].map((tag) => dialog.querySelector(tag));
    label.textContent = needsToken ? "Your token" : "Your name";
    input.type = needsToken ? "password" : "text";
    input.value = problem.textContent = "";
    dialog.onclose = () => loggingIn && dialog.showModal(); // Escape does not get past it
    dialog.onsubmit = async (event) => {
      event.preventDefault();
      const response = await send("login", { secret: input.value }).catch(() => null);
      if (!response?.ok) {
        problem.textContent = response ? (await response.json()).error : "The server cannot be reached.";
        return;
      }
      loggingIn = null;
      dialog.close();
      resolve();
    };
    dialog.showModal();
  });
  return loggingIn;
}
