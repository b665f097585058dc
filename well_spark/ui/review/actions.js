// What a person can do on the review page.
const DOUBLED_MS = 250; // the same key or button again within this time is a slip
const GLANCE_SECONDS = 5;
const SEARCH_FIELDS = ["query", "like", "where"];
const tell = (text) => notify("hint", text, 5);

// Returns true if the view is then shown. Otherwise the earlier one stays, with its address.
async function load(wanted, { keepsPlace = false, onError = (error) => notify("view", error.message) } = {}) {
  const [view, isAddressed] = [{ ...wanted }, !state.screen || location.hash !== hashOf(state.screen.view)];
  state.loading = view;
  notify("view");
  paint();
  try {
    if (state.unsent.length && !(await send()) && state.screen) return false;
    const found = await call("cards", { ...view, like: view.like ? [view.like] : [], skipped: state.skipped });
    if (state.loading !== view) return false;
    if (found.concept) state.concepts.set((view.concept = found.concept.name), found.concept);
    learn(found);
    const earlier = keepsPlace && state.screen.card;
    const card = found.cards.find(({ id }) => id === earlier?.id);
    if (card && earlier.sought) Object.assign(card, earlier.sought, { sought: earlier.sought });
    Object.assign(state, { loading: null, isRoundOver: false });
    enter({ view, cards: found.cards, card: card ?? found.cards[0], noPicture: found.no_picture }, isAddressed);
    return true;
  } catch (error) {
    if (state.loading === view) (error.isDown ? fail : onError)(error);
    return false;
  } finally {
    if (state.loading === view) stopLoading();
  }
}

function stopLoading() {
  state.loading = null;
  paint();
  if (!state.screen) return;
  history.replaceState(history.state, "", hashOf(state.screen.view));
  drawNav();
}

function enter(screen, isAddressed) {
  state.screen = screen;
  if (location.hash !== hashOf(screen.view)) history[isAddressed ? "replaceState" : "pushState"](null, "", hashOf(screen.view));
  if (part("more").hidden && !part("find").contains(document.activeElement)) fillSearch();
  draw();
  scrollTo(0, 0);
  reveal();
}

function asked() {
  const [kind, query] = location.hash.slice(1).split("?");
  const view = { kind, ...Object.fromEntries(new URLSearchParams(query)) };
  const isKnown = ["checks", "search"].includes(kind) || (["questions", "judged"].includes(kind) && view.concept);
  return isKnown ? view : questionsOf(page.concepts[0].name);
}

// Goes on with whatever had to wait for the server.
async function resume() {
  if (state.loading) return;
  if (state.screen) return state.isRoundOver && !state.unsent.length && load(state.screen.view);
  await load(asked(), { onError: (error) => notify("address", error.message) });
  if (!(state.screen || state.loading || state.isFailing)) load(questionsOf(page.concepts[0].name), { onError: fail });
}

// Scrolls to the current card. One that was out of sight has not been seen yet.
function reveal() {
  const { card } = state.screen;
  if (!card) return;
  const { top, bottom } = (card.node.querySelector("img, video") ?? card.node).getBoundingClientRect();
  const isHidden = Math.min(bottom, innerHeight) - Math.max(top, 56) < Math.min(bottom - top, innerHeight - 56) / 2;
  if (isHidden) arriving(card);
  if (!state.isLarge || isHidden) card.node.scrollIntoView({ block: "nearest" });
}

function isDoubled(name, { timeStamp }) {
  const last = state.lastPress;
  state.lastPress = { name, timeStamp };
  return last.name === name && timeStamp - last.timeStamp < DOUBLED_MS;
}

// True if the card was on the screen when the event was made. A slow page may handle an event long after that.
function isMeantFor(card, name, event) {
  const isKey = event.type === "keydown";
  if (isKey) reveal();
  if (isDoubled(isKey ? event.key : `${name} ${card.id}`, event)) {
    arriving(card); // keys that follow at once were meant for later cards
    tell("A doubled press counts once.");
  } else if (state.loading || event.timeStamp < card.seenAt) tell("Not labelled: that came before the item was on the screen.");
  else return true;
  return false;
}

function answer(card, kind, chosen, event) {
  if (card.concept == null) return tell("First choose the concept that these labels go to.");
  const text = { yes: chosen, no: `not ${card.concept}`, none: "none of these", skip: "skip" }[kind];
  if (!isMeantFor(card, `${kind} ${text}`, event)) return;
  const [changes, waiting] = [kind === "skip" ? [] : changesBy(card, kind, chosen), state.overruling];
  const overruled = overruledBy(card, changes);
  state.overruling = null;
  if (overruled.length && !(waiting?.card === card && waiting.text === text && event.timeStamp < waiting.until)) {
    state.overruling = { card, text, until: event.timeStamp + 10000 };
    arriving(card);
    return notify("hint", `It was labelled as ${overruled.slice(0, 3).map(labelText).join(", ")} before. Answer the same again to overrule that.`, 10);
  }
  notify("hint");
  notify(`refusal ${card.id}`);
  const [action, undo] = changes.length ? actionsFor(card, changes) : [];
  const [skips, last] = [kind === "skip" && isOpen(card) ? [card] : [], state.done.at(-1)];
  const isRepeat = !action && !skips.length && last?.card === card && last.text === text;
  if (!isRepeat) record({ card, text, undo, key: action && post(action) }, skips);
  const { cards } = state.screen;
  const next = cards.slice(cards.indexOf(card) + 1).find(isOpen) ?? cards.find(isOpen);
  select(next ?? card);
  if (event.type === "keydown") reveal(); // after a tap, nothing may move under the finger
  if (!next) endRound();
}

function record(done, cards) {
  const skips = cards.map(({ id, concept }) => [id, concept]);
  state.skipped.push(...skips);
  state.done = [...state.done.slice(1 - MOST_UNDONE), { ...done, skips, screen: state.screen }];
  keep();
}

function endRound() {
  state.isRoundOver = state.screen.view.kind !== "search";
  if (state.isRoundOver && state.isFailing) tell("This round is done. The next one comes when the server answers.");
  resume();
}

function skipRest(event) {
  const { view, cards, card } = state.screen;
  if (!card || view.kind === "search" || !isMeantFor(card, "rest", event)) return;
  const open = cards.filter(isOpen);
  if (open.length) record({ card: open[0], text: open.length > 1 ? `skip, with ${counted(open.length - 1, "other")}` : "skip" }, open);
  paint();
  endRound();
}

function unskip() {
  state.skipped = [];
  load(state.screen.view);
}

// Takes back this tab's last action, and brings its card back. It needs no server.
function undo(event) {
  if (isDoubled("undo", event)) return;
  const done = state.done.pop();
  if (!done) return tell("There is nothing to undo.");
  Object.assign(state, { isRoundOver: false, overruling: null, skipped: state.skipped.filter((pair) => !done.skips.includes(pair)) });
  if (done.undo) post(done.undo);
  keep();
  stopLoading();
  const screen = state.screen.cards.some((card) => isSame(card, done.card)) ? state.screen : done.screen;
  screen.card = screen.cards.find((card) => isSame(card, done.card));
  if (screen !== state.screen) enter(screen, false);
  else if (state.isLarge) draw();
  else paint();
  reveal();
  tell(`Undone: “${done.text}” for ${nameOf(done.card)}${done.undo || done.skips.length ? "" : ", which had changed nothing"}.`);
}

function select(card) {
  const isOther = state.screen.card !== card;
  state.screen.card = card;
  if (state.isLarge && isOther) draw();
  else paint();
}

function move(step) {
  const { cards, card } = state.screen;
  select(cards[cards.indexOf(card) + step] ?? card);
  reveal();
}

function toggle() {
  state.isLarge = !state.isLarge;
  keep();
  draw();
  reveal();
}

// Makes an occurrence, or else the few seconds from that time on, the card's moment, and plays it.
function seek(card, moment, time) {
  const from = Math.max(0, Math.floor(10 * Math.min(time, card.length - 0.1)) / 10);
  const { start, end, time: keyframe } = moment ?? { time: from, start: from, end: Math.min(from + GLANCE_SECONDS, card.length) };
  Object.assign(card, (card.sought = { time: keyframe, start, end }));
  select(card);
  if (state.isLarge) draw();
  else toggle();
}

const exampleOf = ({ id, start, end }) => (end > start && start >= 0 ? `${id}#t=${start},${end}` : id);
const moreLike = (card) => state.loading || load({ kind: "search", like: exampleOf(card), where: state.screen.view.where, concept: card.concept });

function otherConcept(step) {
  const names = [...state.concepts.keys()];
  const name = names[names.indexOf(state.screen.view.concept) + step];
  if (name) load(questionsOf(name));
}

const typedSearch = () => SEARCH_FIELDS.map((id) => part(id).value.trim());
const fillSearch = () => SEARCH_FIELDS.forEach((id) => (part(id).value = state.screen.view[id] ?? ""));

function showOptions(isShown, error = null) {
  part("more").hidden = !isShown;
  part("options").setAttribute("aria-expanded", isShown);
  show("problem", error && noticeView(error.message, () => show("problem")));
}

// A new query starts afresh, except for the filter. Any other change keeps the concept and the place.
async function search() {
  const earlier = state.screen?.view ?? {};
  const isNew = !["", earlier.query].includes(part("query").value.trim());
  if (isNew && part("more").hidden) part("like").value = "";
  const typed = typedSearch();
  const [query, like, where] = typed;
  if (!(query || like || where)) return;
  const view = { kind: "search", query: query || (like ? "" : earlier.concept), like, where, concept: isNew ? null : earlier.concept };
  const keepsPlace = !isNew && like === (earlier.like ?? "") && earlier.kind === "search";
  // The field keeps the keys until the results are there, and also if the person has typed on.
  if (!(await load(view, { keepsPlace, onError: (error) => showOptions(true, error) })) || String(typed) !== String(typedSearch())) return;
  document.activeElement.blur();
  showOptions(false);
  fillSearch();
}

function clearPart(name) {
  const view = { ...state.screen.view, [name]: "" };
  const concept = view.concept ?? page.concepts[0].name;
  showOptions(false);
  load(view.query || view.like ? view : view.where && name === "like" ? { ...view, query: concept } : questionsOf(concept), { keepsPlace: true });
}

function dismiss() {
  document.activeElement.blur();
  showOptions(false);
  paint(() => show("notices"));
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !document.querySelector("dialog[open]")) return dismiss();
  if (!(isForPage(event) && state.screen) || (event.key === "Enter" && event.target.matches("a, button:not([tabindex])"))) return;
  const [name, { card }] = [event.key.toLowerCase(), state.screen];
  const [choices, answering] = [card ? choicesOf(card) : [], (kind, chosen) => () => answer(card, kind, chosen, event)];
  const action = {
    ...(card && { y: answering("yes", card.concept), n: answering("no"), s: answering("skip"), m: () => moreLike(card) }),
    ...(card && { a: () => card.node.querySelector("input")?.focus(), arrowright: () => move(1), arrowleft: () => move(-1) }),
    ...(choices.length && { 0: answering("none"), ...Object.fromEntries(choices.map((member, at) => [at + 1, answering("yes", member)])) }),
    u: () => undo(event),
    g: toggle,
    enter: () => skipRest(event),
    "[": () => otherConcept(-1),
    "]": () => otherConcept(1),
    "/": () => (part("query").focus(), part("query").select()),
  }[name];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || name.startsWith("arrow")) action(); // a held key must not label or undo a whole round
});

show("target", "Label them for", chooser("a concept…", [...state.concepts.keys()].sort(), (concept) => load({ ...state.screen.view, concept }, { keepsPlace: true })));
// What the field shows must be where the labels go, also after a name that was typed and not confirmed.
part("target").addEventListener("focusout", ({ currentTarget, relatedTarget }) => {
  if (!currentTarget.contains(relatedTarget)) currentTarget.querySelector("input").value = state.screen.view.concept ?? "";
});
part("views").onchange = ({ target }) => void (location.hash = target.value);
part("options").onclick = () => showOptions(part("more").hidden);
part("find").onsubmit = (event) => (event.preventDefault(), search());
part("upload").onchange = async ({ target }) => {
  try {
    part("like").value = (await call("example", target.files[0], { query: { name: target.files[0].name } })).like;
    await search();
  } catch (error) {
    showOptions(true, error);
  }
  target.value = "";
};
addEventListener("hashchange", () => load(asked()));
addEventListener("resize", () => paint());
resume();
