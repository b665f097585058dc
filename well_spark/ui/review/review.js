// What the review page does. A label always goes to the card that was pressed, and only after that card has been seen.
const SEEN_MS = 400; // longer than a double tap, and shorter than a look
const GLANCE_SECONDS = 5;
const remembered = (name, otherwise) => attempt(() => JSON.parse(sessionStorage.getItem(`well-spark ${name} ${page.output}`))) ?? otherwise;
const remember = (name, value) => attempt(() => sessionStorage.setItem(`well-spark ${name} ${page.output}`, JSON.stringify(value)));
const state = { view: null, cards: [], at: 0, checks: null, large: remembered("large", innerWidth <= 800), busy: 0, refusals: 0 };
const field = (id) => document.getElementById(id);
const labelOf = (card, name) => (Object.hasOwn(card.marks, name) ? card.marks[name] : null);
const isOpen = (card) => labelOf(card, card.concept) == null && !card.isSkipped;
const cardsOf = (id, name) => state.cards.filter((card) => card.id === id && (card.concept === name || membersOf(name).includes(card.concept)));
const skipped = []; // until a reload
let steps = remembered("steps", []); // to undo
let loads = 0;

async function whileBusy(action) {
  document.body.setAttribute("aria-busy", ++state.busy > 0);
  try {
    return await action();
  } finally {
    document.body.setAttribute("aria-busy", --state.busy > 0);
  }
}

// True if the view is then shown. Otherwise the earlier one stays, with its address.
const load = (view, first = null) => whileBusy(async () => {
  const [own, isAddressed] = [++loads, !state.view || location.hash !== hashOf(state.view)];
  try {
    if (!(await send()) && state.view) return false;
    const found = await call("cards", { ...view, like: view.like ? [view.like] : [], first, skipped });
    if (own !== loads) return false;
    view = { ...view, concept: found.concept?.name };
    if (found.concept) concepts.set(view.concept, found.concept);
    const at = first ? found.cards.findIndex((card) => card.id === first[0] && card.concept === first[1]) : 0;
    Object.assign(state, { view, cards: found.cards, at: Math.max(at, 0) });
    if (location.hash !== hashOf(view)) history[isAddressed ? "replaceState" : "pushState"](null, "", hashOf(view));
    for (const name of ["query", "like", "where"]) if (!document.activeElement.closest("#find")) field(name).value = view[name] ?? "";
    notify("view");
    if (!unsent.length) notify("server");
    showStanding(found);
    draw();
    scrollTo(0, 0);
    reveal();
    return true;
  } catch (error) {
    if (own === loads) notify(error.isDown ? "server" : "view", `${error.message}.`);
    return false;
  } finally {
    if (own === loads && state.view && state.view !== view) {
      history.replaceState(null, "", hashOf(state.view));
      drawNav();
      drawAbout();
    }
  }
});

function asked() {
  const [kind, query] = location.hash.slice(1).split("?");
  const view = { kind, ...Object.fromEntries(new URLSearchParams(query)) };
  const isKnown = ["checks", "search"].includes(kind) || (["questions", "judged"].includes(kind) && concepts.has(view.concept));
  return isKnown ? view : questionsOf(page.concepts[0].name);
}

function showStanding({ saved, checks }) {
  state.checks = checks;
  if (!unsent.length) field("status").textContent = `${count(saved)} saved`;
}

function onStored(sent, stored) {
  for (const step of sent) {
    const { refusal, marks } = stored.outcomes[step.key];
    const cards = cardsOf(step.id, Object.keys(step.labels)[0]);
    if (!unsent.some((later) => later.id === step.id)) for (const card of cards) card.marks = marks;
    if (!refusal) continue;
    state.refusals++;
    remember("steps", (steps = steps.filter((one) => one.key !== step.key)));
    notify("refusal", `${cards[0]?.title ?? "Item"} (${step.id}): ${refusal}.`, 12);
  }
  showStanding(stored);
  if (!state.view) return;
  if (state.view.kind === "checks") drawAbout();
  paint();
}

// A card accepts labels only SEEN_MS after its picture is drawn.
function arriving(card) {
  const { node } = card;
  const arrival = (card.arrival = Symbol());
  card.seenAt = Infinity;
  node.removeAttribute("data-ready");
  const drawn = card.thumbnail ? h("img", { src: webp(card.thumbnail) }).decode().catch(() => {}) : Promise.resolve();
  drawn.then(() => requestAnimationFrame(() => {
    if (card.arrival !== arrival) return;
    card.seenAt = performance.now() + SEEN_MS;
    setTimeout(() => card.arrival === arrival && node.setAttribute("data-ready", ""), SEEN_MS);
  }));
  return node;
}

// Scrolls to the current card. One that was out of sight has not been seen yet.
function reveal() {
  const card = state.cards[state.at];
  if (!card?.node) return;
  const { top, bottom } = (card.node.querySelector("img, video") ?? card.node).getBoundingClientRect();
  const [visible, wanted] = [Math.min(bottom, innerHeight) - Math.max(top, 56), Math.min(bottom - top, innerHeight - 56) / 2];
  if (visible < wanted) arriving(card);
  if (!state.large || visible < wanted) card.node.scrollIntoView({ block: "nearest" });
}

function mark(card, answer, choice, event) {
  const isKey = event.type === "keydown";
  if (card.concept == null) return notify("hint", "First choose the concept that these labels go to.", 4);
  if (isKey) reveal();
  // By the event's own time: a slow page may handle it long after it was made.
  if (state.busy || event.timeStamp < card.seenAt) return notify("hint", "Not labelled: that came before the item was on the screen.", 2);
  notify("hint");
  const members = membersOf(card.concept);
  const yes = { yes: card.concept, choice }[answer];
  const wanted = answer === "skip" ? [] : answer === "none" ? members.map((name) => [name, 0]) : yes == null ? [[card.concept, 0]]
    : [...members.filter((name) => name !== yes && (name === card.concept || labelOf(card, name) === 1)).map((name) => [name, 0]), [yes, 1]];
  const changed = wanted.filter(([name, label]) => labelOf(card, name) !== label);
  if (answer === "skip") skip(card);
  if (changed.length) {
    card.isSkipped = false;
    const step = change(card.id, Object.fromEntries(changed), card.marks);
    remember("steps", (steps = [...steps.slice(-499), { ...step, view: state.view, concept: card.concept }]));
  }
  advance(card, isKey);
}

function change(id, labels, was) {
  const marks = Object.fromEntries(Object.entries({ ...was, ...labels }).filter(([, label]) => label != null));
  for (const card of cardsOf(id, Object.keys(labels)[0])) card.marks = marks;
  return post(id, labels, was);
}

function skip(card) {
  if (!isOpen(card)) return;
  card.isSkipped = true;
  skipped.push([card.id, card.concept]);
}

// Only a key scrolls the grid: after a tap, nothing may move under the finger.
async function advance(from, isKey) {
  const [{ cards, view, refusals }, at] = [state, state.cards.indexOf(from)];
  const next = cards.slice(at + 1).find(isOpen) ?? cards.find(isOpen);
  select(next ?? from);
  if (isKey) reveal();
  if (next || view.kind === "search") return;
  const own = loads;
  if ((await whileBusy(send)) && refusals === state.refusals && own === loads) load(view);
}

function select(card) {
  const [before, at] = [state.at, state.cards.indexOf(card)];
  state.at = at;
  if (state.large && at !== before) draw();
  else paint();
}

function move(step) {
  if (!state.cards.length) return;
  select(state.cards[Math.max(0, Math.min(state.cards.length - 1, state.at + step))]);
  reveal();
}

function toggle() {
  remember("large", (state.large = !state.large));
  draw();
  reveal();
}

function skipRest() {
  if (state.busy || state.view.kind === "search") return;
  state.cards.forEach(skip);
  paint();
  load(state.view);
}

// Undo first brings the item back onto the screen, and so needs the server.
async function undo() {
  if (state.busy || !steps.length) return;
  const step = steps.at(-1);
  const place = () => state.cards.find((card) => card.id === step.id && card.concept === step.concept);
  const isShown = await whileBusy(async () =>
    (await send(true)) && steps.at(-1) === step && (place() || ((await load(step.view, [step.id, step.concept])) && place())));
  if (!isShown) return notify("hint", "Nothing was undone.", 4);
  remember("steps", (steps = steps.slice(0, -1)));
  const before = Object.keys(step.labels).map((name) => [name, labelOf({ marks: step.was }, name)]);
  change(step.id, Object.fromEntries(before), { ...step.was, ...step.labels });
  select(place());
  reveal();
}

// Makes an occurrence, or else the few seconds from that time on, the card's moment, and plays it.
function seek(card, moment, time) {
  const start = Math.floor(10 * time) / 10;
  const chosen = moment ?? { time: start, start, end: Math.min(start + GLANCE_SECONDS, card.length) };
  Object.assign(card, { time: chosen.time, start: chosen.start, end: chosen.end });
  select(card);
  if (state.large) draw();
  else toggle();
}

const exampleOf = ({ id, start, end }) => (end > start && start >= 0 ? `${id}#t=${start},${end}` : id);
const moreLike = (card) => state.busy || load({ kind: "search", like: exampleOf(card), where: state.view.where, concept: card.concept });

function other(step) {
  const names = [...concepts.keys()];
  const name = names[names.indexOf(state.view.concept) + step];
  if (name) load(questionsOf(name));
}

addEventListener("keydown", (event) => {
  if (!(isForPage(event) && state.view) || (event.key === "Enter" && event.target.matches("a, button:not([tabindex])"))) return;
  if (event.target.matches("video") && event.key.startsWith("Arrow")) return;
  const [name, card] = [event.key.toLowerCase(), state.cards[state.at]];
  const members = card && state.view.kind !== "checks" ? membersOf(card.concept) : [];
  const choices = members.length > MOST_CHOICES ? [] : members.map((member, at) => [at + 1, () => mark(card, "choice", member, event)]);
  const action = {
    ...(card && { y: () => mark(card, "yes", null, event), n: () => mark(card, "no", null, event), s: () => mark(card, "skip", null, event), m: () => moreLike(card) }),
    ...(members.length && { 0: () => mark(card, "none", null, event), ...Object.fromEntries(choices) }),
    u: undo,
    g: toggle,
    enter: skipRest,
    arrowright: () => move(1),
    arrowleft: () => move(-1),
    "[": () => other(-1),
    "]": () => other(1),
    "/": () => field("query").select(),
  }[name];
  if (!action) return;
  event.preventDefault();
  if (name === "/") field("query").focus();
  if (!event.repeat || name.startsWith("arrow")) action(); // a held key must not label or undo a whole round
});

function showOptions(isShown) {
  field("more").hidden = !isShown;
  field("options").setAttribute("aria-expanded", isShown);
}

// A new search has no concept, unless it names one: the one that was open before has nothing to do with it.
async function search() {
  if (field("more").hidden && field("query").value.trim()) field("like").value = ""; // an unseen example must not narrow it
  const [query, like, where] = ["query", "like", "where"].map((id) => field(id).value.trim());
  if (!(query || like || where)) return;
  document.activeElement.blur();
  showOptions(false);
  await load({ kind: "search", query: query || (like ? "" : state.view?.concept), like, where });
}

field("options").onclick = () => showOptions(field("more").hidden);
field("find").onsubmit = (event) => (event.preventDefault(), search());
field("upload").onchange = ({ target }) => whileBusy(async () => {
  try {
    field("like").value = (await call("example", target.files[0], { name: target.files[0].name })).like;
    await search();
  } catch (error) {
    notify("view", `${error.message}.`);
  }
  target.value = "";
});
addEventListener("hashchange", () => load(asked()));
load(asked()).then((isShown) => isShown || state.view || load(questionsOf(page.concepts[0].name)));
