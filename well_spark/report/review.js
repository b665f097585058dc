// One concept's questions, or a search's results, to judge by keyboard or mouse.
const link = (concept) => h("a", { href: `#${encodeURIComponent(concept.name)}` }, concept.name);
const MOST_LISTED = 200;
const undoKey = `well-spark undo ${page.output}`;
const undoable = () => JSON.parse(sessionStorage.getItem(undoKey) ?? "[]");
const state = { concept: null, cards: [], at: 0, large: sessionStorage.getItem("large") === "true", query: null };
let loads = 0;

async function load(name, first = null, query = null) {
  const own = ++loads;
  if (!(await send()) && state.concept) return draw();
  try {
    const found = await call("concept", { name, ...(query && { query }), ...(first && { first }) });
    if (own !== loads) return;
    Object.assign(state, { concept: found.concept, cards: found.cards, at: 0, query });
    page.concepts = page.concepts.map((one) => (one.name === name ? found.concept : one));
    history.replaceState(null, "", `#${encodeURIComponent(name)}`);
    draw();
  } catch (error) {
    say(error.message, true);
  }
}

function mark(at, label) {
  const card = state.cards[at];
  if (!card || card.label === label) return move(1);
  const step = { id: card.id, concept: state.concept.name, label: card.label };
  sessionStorage.setItem(undoKey, JSON.stringify([...undoable().slice(-999), step]));
  card.label = label;
  send({ ...step, label });
  const open = [...state.cards.keys()].filter((place) => state.cards[place].label == null);
  state.at = open.find((place) => place > at) ?? open[0] ?? at;
  draw();
  if (!open.length && !state.query) load(state.concept.name);
}

function undo() {
  const steps = undoable();
  const step = steps.pop();
  if (!step) return;
  sessionStorage.setItem(undoKey, JSON.stringify(steps));
  send(step);
  const at = step.concept === state.concept.name ? state.cards.findIndex((card) => card.id === step.id) : -1;
  if (at < 0) return load(step.concept, step.id);
  loads++; // the round is open again, so a next one that is on its way must not replace it
  state.cards[at].label = step.label;
  state.at = at;
  draw();
}

function move(step) {
  state.at = Math.max(0, Math.min(state.cards.length - 1, state.at + step));
  draw();
}

function toggle() {
  sessionStorage.setItem("large", (state.large = !state.large));
  draw();
}

const byNeed = () => [...page.concepts].sort((a, b) => a.need - b.need);

function other(step) {
  const order = byNeed();
  const next = order[order.findIndex((one) => one.name === state.concept.name) + step];
  if (next) load(next.name);
}

function shown(card, large) {
  const thumbnail = card.thumbnail && `data:image/webp;base64,${card.thumbnail}`;
  if (!thumbnail) return null;
  if (!large) return h("img", { src: thumbnail, alt: "" });
  const src = address("file", { id: card.id });
  if (card.time == null) return h("img", { src, alt: "", onerror: (event) => (event.target.src = thumbnail) });
  return Object.assign(h("video", { src: `${src}#t=${card.start},${card.end > card.start ? card.end : ""}`, poster: thumbnail, controls: "", autoplay: "" }), { muted: true });
}

function cardView(card, at) {
  const button = (text, label) =>
    h("button", { tabindex: -1, "aria-pressed": card.label === label, onclick: () => mark(at, label) }, text);
  const enlarge = (event) => {
    if (state.large || !event.target.matches("img")) return;
    state.at = at;
    toggle();
  };
  return h("div", { class: state.large ? "card large" : "card", tabindex: 0, "data-id": card.id, "data-mark": card.label, onclick: enlarge, onfocus: () => (state.at = at) },
    shown(card, state.large),
    card.time != null && h("span", { class: "time" }, span(card)),
    h("div", { class: "words" }, h("b", {}, card.title ?? card.id), card.text && h("span", { class: "quiet" }, card.text)),
    h("footer", {}, button("Yes", 1), button("No", 0)));
}

function advice(concept) {
  const next = byNeed().find((one) => one.name !== concept.name && !one.settled && one.verdict !== "good");
  if (concept.settled) return hint("More marks no longer change much here. ", next && "Next: ", next && link(next));
  return concept.verdict === "needs review" ? hint(badge(concept.verdict), " Answer a few rounds of questions.") : verdictView(concept);
}

function draw() {
  const { concept, cards, at, large, query } = state;
  document.title = `${concept.name} · well-spark review`;
  document.getElementById("concepts").replaceChildren(
    hint("Most in need first"),
    ...byNeed().slice(0, MOST_LISTED).map((one) =>
      h("a", { href: `#${encodeURIComponent(one.name)}`, "aria-current": one.name === concept.name || null }, h("b", {}, one.name), badge(one.verdict))));
  const views = cards.map(cardView);
  document.getElementById("view").replaceChildren(
    h("div", { class: "row" }, h("h1", {}, concept.name), h("div", { class: "tools" },
      h("button", { id: "undo", onclick: undo, disabled: undoable().length ? null : "" }, "Undo"),
      h("button", { id: "toggle", onclick: toggle }, large ? "Grid" : "One at a time"),
      query && h("button", { onclick: () => load(concept.name) }, "Back to the questions"))),
    advice(concept),
    hint(h("span", { id: "figures" }, `Tags right: ${shares(concept.tag_precision)} · share found: ${shares(concept.share_found)} · ${count(concept.matches)} matches · learned from ${count(concept.marks)} marks`)),
    h("h2", {}, query ? `Results for “${query}”. Yes and No mark ${concept.name}` : `Does it show ${concept.name}?`, large && cards.length && ` (${at + 1} of ${cards.length})`),
    cards.length ? h("div", { class: large ? null : "cards" }, large ? views[at] : views) : hint("Every item is marked."),
    h("p", { class: "quiet", id: "keys" }, key("Y"), " yes  ·  ", key("N"), " no  ·  ", key("U"), " undo  ·  ", key("←"), " ", key("→"), " move  ·  ",
      key("G"), " grid or one  ·  ", key("Enter"), " next questions  ·  ", key("["), " ", key("]"), " other concepts"));
  if (!document.activeElement.matches("input")) views[at]?.focus(); // an answer may come while a search is typed
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input") || !state.concept) return;
  if (event.key === "Enter" && event.target.matches("a, button")) return;
  const action = {
    y: () => mark(state.at, 1),
    n: () => mark(state.at, 0),
    u: undo,
    g: toggle,
    enter: () => load(state.concept.name),
    arrowright: () => move(1),
    arrowleft: () => move(-1),
    "[": () => other(-1),
    "]": () => other(1),
    "/": () => document.getElementById("search").focus(),
  }[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  if (!(event.repeat && "yn".includes(event.key.toLowerCase()))) action(); // a held key must not mark a whole round
});
document.getElementById("find").onsubmit = (event) => {
  event.preventDefault();
  const query = document.getElementById("search").value.trim();
  const named = page.concepts.find((one) => one.name.toLowerCase() === query.toLowerCase());
  document.getElementById("search").blur();
  load((named ?? state.concept ?? byNeed()[0]).name, null, query || null);
};
const open = () => load((page.concepts.find((one) => `#${encodeURIComponent(one.name)}` === location.hash) ?? byNeed()[0]).name);
addEventListener("hashchange", open);
setInterval(send, 5000);
open();
