// Calls to the server, and labels on their way to it. The browser keeps each until the server has stored it.
const token = new URLSearchParams(location.search).get("token");
const address = (path, query = {}) => `${path}?${new URLSearchParams({ ...query, token })}`;
const notices = new Map();

// Shows at most one notice of each kind. It disappears when its cause does, or after `seconds`.
function notify(kind, text = null, seconds = null) {
  notices.get(kind)?.remove();
  if (!text) return notices.delete(kind);
  const line = h("p", { class: seconds ? null : "failing" }, ...withCode(text));
  notices.set(kind, document.getElementById("notices").appendChild(line));
  if (seconds) setTimeout(() => line.remove(), 1000 * seconds);
}

// If the server does not answer, the error has `isDown` set.
async function fetched(path, query, body) {
  const headers = body instanceof Blob ? {} : { "Content-Type": "application/json" };
  const options = body && { method: "POST", headers, body: body instanceof Blob ? body : JSON.stringify(body) };
  const answer = await fetch(address(path, query), options).catch(() => {
    throw Object.assign(new Error("The server does not answer. If it has stopped, start it again, and open its new link"), { isDown: true });
  });
  if (!answer.ok) throw new Error((await answer.json().catch(() => null))?.error ?? `The server failed with status ${answer.status}`);
  return answer;
}
const call = async (path, body, query) => (await fetched(path, query, body)).json();

function attempt(action, otherwise = null) {
  try {
    return action();
  } catch {
    return otherwise; // the browser's storage is full, or forbidden
  }
}

// Each step has an entry of its own, so that tabs never write over each other's.
const unsentPrefix = `well-spark unsent steps ${page.output} `;
const unsent = attempt(() => Object.keys(localStorage).filter((name) => name.startsWith(unsentPrefix)).sort()
  .map((name) => JSON.parse(localStorage.getItem(name))).filter(Boolean), []);
let sending = Promise.resolve(true);
let lastTime = 0;

function post(id, labels, was) {
  lastTime = Math.max(Date.now(), lastTime + 1);
  const step = { key: `${lastTime} ${crypto.randomUUID()}`, id, labels, was };
  unsent.push(step);
  attempt(() => localStorage.setItem(unsentPrefix + step.key, JSON.stringify(step)));
  document.getElementById("status").textContent = "Saving…";
  send();
  return step;
}

// Resolves to true once all steps are stored.
function send(evenNone = false) {
  return (sending = sending.then(async () => {
    const steps = [...unsent];
    if (!(steps.length || evenNone)) return true;
    try {
      const stored = await call("marks", steps);
      unsent.splice(0, steps.length);
      for (const step of steps) attempt(() => localStorage.removeItem(unsentPrefix + step.key));
      notify("server");
      onStored(steps, stored);
      return true;
    } catch (error) {
      notify("server", `${error.message}.${unsent.length ? ` This browser keeps ${count(unsent.length)} unsent.` : ""}`);
      if (unsent.length) document.getElementById("status").textContent = `${count(unsent.length)} unsent`;
      return false;
    }
  }));
}

setInterval(() => notices.has("server") && send(true), 2000);
addEventListener("beforeunload", (event) => {
  if (unsent.some((step) => !attempt(() => localStorage.getItem(unsentPrefix + step.key))) && notices.has("server")) event.preventDefault();
});
