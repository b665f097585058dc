// How one card of the review page is drawn. Each of its controls names this card, whichever is current by then.
const SEEN_MS = 400; // longer than a double tap, and shorter than a look
const nameOf = ({ id, title }) => (title ? `“${title.length > 40 ? `${title.slice(0, 40)}…` : title}” (${id})` : id);

function cardView(card) {
  const [choices, members] = [choicesOf(card), membersOf(card.concept)];
  const button = (text, kind, chosen) =>
    h("button", { tabindex: -1, "data-answer": kind, value: chosen, onclick: (event) => (event.target.blur(), answer(card, kind, chosen, event)) }, text);
  const buttons = !choices.length ? [button("Yes", "yes", card.concept), button("No", "no")] : [
    ...choices.map((name, at) => fill(button(name, "yes", name), { title: `Or press ${at + 1}` }, [])),
    button("None of these", "none"),
    button(`Not ${card.concept}`, "no"),
    choices.length < members.length && chooser("Another…", members, (name, event) => answer(card, "yes", name, event)),
  ];
  card.node = h("div", { class: state.isLarge ? "card large" : "card", "data-id": card.id, "data-concept": card.concept, onpointerdown: () => select(card) },
    isCheck() && h("div", { class: "asked" }, "Does it show ", h("b", {}, card.concept), "?"),
    card.thumbnail ? mediaView(card) : h("p", { class: "missing quiet" }, withCode(state.screen.noPicture ?? "No picture.")),
    card.time != null && h("span", { class: card.thumbnail ? "time" : "time alone", style: isCheck() ? "top: 40px" : null }, span(card)),
    card.time != null && timeline(card.moments, card.length, (moment, time) => seek(card, moment, time)),
    h("div", { class: "words" }, h("b", {}, card.title ?? card.id), card.text && h("span", { class: "quiet" }, card.text),
      card.title && h("span", { class: "source quiet", title: card.id }, card.id)),
    h("div", { class: "said quiet" }),
    card.concept != null && h("footer", {}, buttons),
    h("div", { class: "aside" },
      h("button", { tabindex: -1, class: "like", onclick: () => moreLike(card) }, "More like this"),
      // The detector's reasons must not sway a spot check.
      card.concept != null && !card.rank && h("button", { tabindex: -1, class: "reason", onclick: (event) => toggleReasons(card, event.target) }, "Why?"),
      card.concept != null && button("Skip", "skip")));
  arriving(card);
  return card.node;
}

async function toggleReasons({ id, concept, node }, button) {
  button.blur();
  if (node.querySelector(".reasons")) return node.querySelector(".reasons").remove();
  const shown = node.appendChild(h("div", { class: "reasons quiet" }, "Looking it up…"));
  await fetched("why", { id, concept }).then((reply) => reply.json())
    .then((why) => shown.replaceWith(reasonsView(why)), (error) => (shown.textContent = error.message));
}

function mediaView(card) {
  const thumbnail = pictureUrl(card.thumbnail);
  if (!state.isLarge) return pictureButton(thumbnail, () => (select(card), toggle()));
  if (card.time != null) return player(card);
  const [original, why] = [card.has_file && address("picture", { id: card.id }), h("p", { class: "why quiet" })];
  const explain = () => fetched("picture", { id: card.id }).then(() => "this browser cannot show its format.", (error) => error.message)
    .then((reason) => (why.textContent = `This is its thumbnail: ${reason}`));
  return h("div", { class: "media" }, pictureButton(sharpened(thumbnail, original, explain), () => enlarge([{ ...card, thumbnail, original }])), why);
}

// A card takes answers only SEEN_MS after its picture is drawn.
function arriving(card) {
  const [{ node }, arrival] = [card, (card.arrival = Symbol())];
  card.seenAt = Infinity;
  node.removeAttribute("data-ready");
  const drawn = card.thumbnail ? h("img", { src: pictureUrl(card.thumbnail) }).decode().catch(() => {}) : Promise.resolve();
  drawn.then(() => requestAnimationFrame(() => {
    if (card.arrival !== arrival) return;
    card.seenAt = performance.now() + SEEN_MS;
    setTimeout(() => card.arrival === arrival && node.setAttribute("data-ready", ""), SEEN_MS);
  }));
}

function paintCard(card) {
  const [labels, members, { node }] = [labelsOf(card), membersOf(card.concept), card];
  const [own, choice] = [labels.get(card.concept), members.find((name) => labels.get(name))];
  const isNone = !isCheck() && members.length > 0 && members.every((name) => labels.get(name) === 0);
  const pressed = { none: isNone, skip: isSkipped(card), no: own === 0 && !isNone && (isCheck() || choice == null) };
  if (card === state.screen.card && !state.isLarge) node.setAttribute("aria-current", true);
  else node.removeAttribute("aria-current");
  for (const button of node.querySelectorAll("[data-answer]")) {
    button.setAttribute("aria-pressed", pressed[button.dataset.answer] ?? labels.get(button.value) === 1);
  }
  const hasNoButton = choice != null && choice !== card.concept && !choicesOf(card).includes(choice);
  node.querySelector(".said").textContent = [hasNoButton && `Labelled as ${choice}.`, ...remarksOn(card, own)].filter(Boolean).join(" ");
}

// Who else has answered, and why an answer here would not train the detector.
function remarksOn(card, label) {
  const other = othersLabelsOf(card).get(card.concept);
  const overruled = (answer) => (label != null && label !== Number(answer) ? ", overruled" : "");
  // A spot check corrects the judge, so its answer must not sway the person's.
  const byModel = label == null && card.rank ? "A model's answer shows after yours."
    : `Model-labelled ${labelText([card.concept, card.judged])}${overruled(card.judged)} (${page.judge})`;
  return [
    other != null && `Earlier answer: ${labelText([card.concept, other])}${overruled(other)}.`,
    card.rank ? !isCheck() && `Spot check ${count(card.rank)}: it trains nothing.` : card.is_test && card.concept != null && "A test item: it trains nothing.",
    card.judged != null && byModel,
  ];
}
