// All that the review page knows is in `state`. Labels are never edited there: they follow from the stored rows and the unsent actions.
const MOST_UNDONE = 100;
const MOST_CHOICES = 9; // of a larger group, a member is chosen by typing its name

function attempt(action, otherwise = null) {
  try {
    return action();
  } catch {
    return otherwise; // the browser's storage is full, or forbidden
  }
}

const [tabEntry, unsentPrefix] = [`well-spark review ${page.output}`, `well-spark unsent steps ${page.output} `];
const kept = attempt(() => JSON.parse(sessionStorage.getItem(tabEntry))) ?? {};
const state = {
  // These outlast a reload.
  author: kept.author ?? crypto.randomUUID().slice(-12), // each tab is one
  isLarge: kept.isLarge ?? innerWidth <= 800,
  done: kept.done ?? [], // what Undo can take back, the latest last
  rows: new Map(kept.rows), // each item's rows in the file
  // This outlasts the tab. Each action has an entry of its own, so that tabs never write over each other's.
  unsent: attempt(() => Object.keys(localStorage).filter((name) => name.startsWith(unsentPrefix)).sort()
    .map((name) => JSON.parse(localStorage.getItem(name))).filter(Boolean), []),
  lastTime: kept.lastTime ?? 0,

  concepts: new Map(page.concepts.sort((a, b) => a.need - b.need).map((one) => [one.name, one])),
  screen: null, // the `view`, its `cards`, and the current `card`
  skipped: [], // pairs of an id and a concept
  saved: null,
  checks: null,
  notices: new Map(), // by kind

  loading: null, // the view that is on its way
  sending: null,
  isFailing: false,
  isRoundOver: false,
  lastPress: {},
  overruling: null, // an answer that waits for a second press
};

function keep() {
  const { author, isLarge, lastTime } = state;
  const done = state.done.map((one) => ({ ...one, screen: { view: one.screen.view, cards: [{ ...one.card, node: null }] }, card: null }));
  const rows = state.done.map(({ card }) => [card.id, state.rows.get(card.id)]);
  attempt(() => sessionStorage.setItem(tabEntry, JSON.stringify({ author, isLarge, lastTime, done, rows })));
}
for (const one of state.done) one.card = one.screen.cards[0];

const groups = Map.groupBy([...state.concepts.keys()].sort((a, b) => a.localeCompare(b)), (name) => state.concepts.get(name).group);
groups.delete(null);
const membersOf = (name) => groups.get(state.concepts.get(name)?.group) ?? [];
const isCheck = () => state.screen.view.kind === "checks";
// The members that have a button and a digit. A spot check asks about one concept, even in a group.
const choicesOf = ({ concept }) => (isCheck() ? [] : membersOf(concept).length > MOST_CHOICES ? [concept] : membersOf(concept));
const isSame = (one, other) => one.id === other.id && one.concept === other.concept;

// An item's rows, as they will be once all is sent.
function rowsOf(id) {
  return state.unsent.filter((action) => action.id === id).reduce((rows, { key, labels, precedence }) => {
    const author = key.split(" ").at(-1);
    const added = Object.entries(labels).map(([concept, label]) => ({ concept, label, author, precedence: precedence?.[concept] ?? Infinity }));
    return [...rows.filter((row) => !(row.author === author && Object.hasOwn(labels, row.concept))), ...added.filter((row) => row.label != null)];
  }, state.rows.get(id) ?? []);
}

// Each concept's deciding row: that with the highest precedence, and among equals a no.
const deciding = (rows) => new Map(rows.toSorted((a, b) => a.precedence - b.precedence || b.label - a.label).map((row) => [row.concept, row]));
const labelsIn = (rows) => new Map([...deciding(rows)].map(([concept, row]) => [concept, row.label]));
const isOwn = (row) => row.author === state.author;
const labelsOf = (card) => labelsIn(rowsOf(card.id));
const othersLabelsOf = (card) => labelsIn(rowsOf(card.id).filter((row) => !isOwn(row)));
const isSkipped = (card) => !labelsOf(card).has(card.concept) && state.skipped.some(([id, concept]) => isSame(card, { id, concept }));
const isOpen = (card) => !labelsOf(card).has(card.concept) && !isSkipped(card);
const labelText = ([concept, label]) => (label ? concept : `not ${concept}`);

// The labels that an answer changes. It is "no", "none", or "yes" with the concept that is chosen.
function changesBy(card, answer, chosen) {
  const [labels, members] = [labelsOf(card), membersOf(card.concept)];
  const wanted = {
    yes: [...members.filter((name) => name === card.concept || labels.get(name)).map((name) => [name, 0]), [chosen, 1]],
    none: members.map((name) => [name, 0]),
    no: [[card.concept, 0]],
  }[answer];
  const changes = [...new Map(wanted)].filter(([name, label]) => labels.get(name) !== label);
  if (answer !== "no") return changes;
  // "Not this one" also takes back the choice that was made on this card.
  const [earlier, own] = [state.done.findLast((one) => one.undo && isSame(one.card, card)), labelsIn(rowsOf(card.id).filter(isOwn))];
  const takenBack = Object.keys(earlier?.undo.labels ?? {}).filter((name) => name !== card.concept && own.has(name));
  return [...changes, ...(isCheck() ? [] : takenBack.map((name) => [name, null]))];
}

// The labels that these changes would overrule: those of others, and one's own that this card has no button for.
function overruledBy(card, changes) {
  const [labels, others] = [labelsOf(card), othersLabelsOf(card)];
  const isHidden = (name) => isCheck() && name !== card.concept;
  return changes.filter(([name, label]) => label != null && labels.has(name) && (others.get(name) === labels.get(name) || isHidden(name)))
    .map(([name]) => [name, labels.get(name)]);
}

// The action that makes these changes, and the one that takes them back.
function actionsFor(card, changes) {
  const [own, was] = [deciding(rowsOf(card.id).filter(isOwn)), Object.fromEntries(othersLabelsOf(card))];
  const each = (value) => Object.fromEntries(changes.map(([name, label]) => [name, value(own.get(name), label) ?? null]));
  return [
    { id: card.id, was, labels: each((_, label) => label), precedence: each(() => null) },
    { id: card.id, was, labels: each((row) => row?.label), precedence: each((row) => row?.precedence) },
  ];
}
