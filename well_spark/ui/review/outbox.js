// Calls to the server, and actions on their way to it. The browser keeps each until the server has stored it.
const [SLOW_MS, GIVE_UP_MS, RETRY_MS] = [3000, 30000, 2000];
const token = new URLSearchParams(location.search).get("token");
const address = (path, query = {}) => `${path}?${new URLSearchParams({ ...query, token })}`;

// If the server does not answer, the error has `isDown` set.
async function fetched(path, query, body, signal) {
  const headers = body instanceof Blob ? {} : { "Content-Type": "application/json" };
  const options = body && { method: "POST", headers, signal, body: body instanceof Blob ? body : JSON.stringify(body) };
  const reply = await fetch(address(path, query), options).catch(down);
  if (!reply.ok) throw new Error((reply.headers.get("Content-Type")?.startsWith("text/plain") && (await reply.text())) || `The server failed with status ${reply.status}.`);
  return reply;
}

function down() {
  throw Object.assign(new Error("The server does not answer. If it has stopped, start it again, and open its new link."), { isDown: true });
}

async function call(path, body, { query, signal } = {}) {
  const kind = Symbol();
  const timer = setTimeout(() => notify(kind, "The server is slow. The page is still waiting for it."), SLOW_MS);
  try {
    return await (await fetched(path, query, body, signal)).json().catch(down);
  } finally {
    clearTimeout(timer);
    notify(kind);
  }
}

function post(action) {
  state.lastTime = Math.max(Date.now(), state.lastTime + 1);
  const key = `${state.lastTime} ${state.author}`;
  state.unsent.push({ ...action, key });
  attempt(() => localStorage.setItem(unsentPrefix + key, JSON.stringify(state.unsent.at(-1))));
  send();
  return key;
}

// Resolves to true once all actions are stored.
const send = () => (state.sending ??= sendAll().finally(() => (state.sending = null)));

async function sendAll() {
  try {
    do {
      const actions = [...state.unsent];
      const reply = await call("labels", actions, { signal: AbortSignal.timeout(GIVE_UP_MS) });
      state.unsent.splice(0, actions.length);
      for (const { key } of actions) attempt(() => localStorage.removeItem(unsentPrefix + key));
      for (const { key, id } of actions) if (reply.refusals[key]) refuse(key, id, reply.refusals[key]);
      learn(reply);
    } while (state.unsent.length);
    resume();
    return true;
  } catch (error) {
    fail(error);
    return false;
  }
}

function learn({ rows, saved, checks }) {
  for (const [id, some] of Object.entries(rows)) state.rows.set(id, some);
  Object.assign(state, { saved, checks, isFailing: state.isFailing && state.unsent.length > 0 });
  keep();
  if (!state.isFailing) notify("server");
  paint();
}

function refuse(key, id, reason) {
  const done = state.done.find((one) => one.key === key);
  if (done) done.undo = null;
  state.isRoundOver = false;
  notify(`refusal ${id}`, `Not stored for ${done ? nameOf(done.card) : id}: ${reason}.`);
}

function fail(error) {
  state.isFailing = true;
  notify("server", `${error.message}${state.unsent.length ? " This browser keeps the unsent answers." : ""}`);
  paint();
}

setInterval(() => state.isFailing && send(), RETRY_MS);
addEventListener("beforeunload", (event) => {
  if (state.unsent.some(({ key }) => !attempt(() => localStorage.getItem(unsentPrefix + key)))) event.preventDefault();
});
