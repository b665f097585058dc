// How the review page is drawn. What its controls do is in review.js.
const MOST_LISTED = 200;
const MOST_CHOICES = 9; // a larger group is a list
const concepts = new Map(page.concepts.sort((a, b) => a.need - b.need).map((one) => [one.name, one]));
const groups = new Map();
for (const { name, group } of [...concepts.values()].sort((a, b) => a.name.localeCompare(b.name))) {
  if (group != null) (groups.get(group) ?? groups.set(group, []).get(group)).push(name);
}
const membersOf = (name) => groups.get(concepts.get(name)?.group) ?? [];
const questionsOf = (concept) => ({ kind: "questions", concept });
const hashOf = ({ kind, ...rest }) => `#${kind}?${new URLSearchParams(Object.entries(rest).filter(([, value]) => value))}`;
const link = (view, ...children) => h("a", { href: hashOf(view) }, ...children);
const question = (name) => (membersOf(name).length ? `Which ${concepts.get(name).group} is it?` : `Does it show ${name}?`);

function draw() {
  const { view, cards, at, large } = state;
  const tool = (id, text, onclick) => h("button", { id, onclick }, text);
  const isRound = view.kind !== "search";
  document.title = `${{ checks: "Spot checks", search: "Search" }[view.kind] ?? view.concept} · well-spark review`;
  drawNav();
  stopPlayers();
  for (const card of cards) card.node = null;
  document.getElementById("view").replaceChildren(...[
    h("h1", {}, heading()),
    h("div", { id: "about", class: view.kind === "questions" ? "last" : null }, about()),
    h("div", { class: "tools" },
      tool("undo", "Undo", undo),
      cards.length && tool("toggle", large ? "Grid" : "One at a time", toggle),
      large && cards.length && [["back", "←", "Previous", -1], ["forward", "→", "Next", 1]].map(([id, sign, name, step]) =>
        fill(tool(id, sign, () => move(step)), { "aria-label": `${name} item` }, [])),
      isRound && !large && cards.length && tool("rest", "Skip the rest", skipRest),
      large && cards.length && h("span", { class: "quiet", id: "place" }, `${at + 1} of ${cards.length}`)),
    cards.length ? (large ? cardView(cards[at]) : h("div", { class: "cards" }, cards.map(cardView))) : hint(...withCode(nothingLeft())),
    cards.length && h("p", { class: "quiet", id: "keys" }, key("Y"), " yes · ", key("N"), " no · ",
      ...(cards.some((card) => membersOf(card.concept).length) ? [key("1"), "–", key("9"), " a choice · ", key("0"), " none · "] : []),
      key("S"), " skip · ", key("U"), " undo · ", key("M"), " more like this · ", key("←"), " ", key("→"), " move · ",
      key("G"), " grid or one · ", key("["), " ", key("]"), " other concepts · ", key("/"), " search"),
  ].filter(Boolean));
  paint();
}

const exampleName = (like) => like.split("/").at(-1).replace(/#t=([\d.]+),([\d.]+)$/, (_, start, end) => ` at ${span({ start: +start, end: +end })}`);

function heading() {
  const { kind, concept, query, like, where } = state.view;
  if (kind === "search") return ["Results", query && `for “${query}”`, like && `like ${exampleName(like)}`, where && `where ${where}`].filter(Boolean).join(" ");
  return { checks: "Spot checks", judged: `Model-labelled answers on ${concept}` }[kind] ?? question(concept);
}

function nothingLeft() {
  if (state.view.kind === "search") return "Nothing is found.";
  if (state.view.kind === "checks" && !state.checks.drawn) return "There are none. Add `export: {precision: 0.9}` to the config, and run again.";
  return state.view.kind === "judged" ? "There are none that you have not labelled or skipped." : "Every item is labelled or skipped.";
}

function drawNav() {
  const { kind, concept } = state.view;
  const [checks, current] = [{ kind: "checks" }, kind === "checks" ? "#checks?" : kind === "search" ? "" : hashOf(questionsOf(concept))];
  const entry = (view, ...children) => fill(link(view, ...children), { "aria-current": hashOf(view) === current || null }, []);
  const option = (value, text) => h("option", { value, selected: value === current ? "" : null }, text);
  const listed = [...concepts.values()].filter((one, at) => at < MOST_LISTED || one.name === concept);
  document.getElementById("concepts").replaceChildren(
    entry(checks, h("b", {}, "Spot checks")),
    hint("Questions, most in need first"),
    ...listed.map((one) => entry(questionsOf(one.name), h("b", {}, one.name), badge(one.verdict))),
    listed.length < concepts.size ? hint(`Search for any of the other ${count(concepts.size - listed.length)} by its name.`) : "",
    h("select", { "aria-label": "What to review", onchange: (event) => (location.hash = event.target.value) },
      kind === "search" && option("", "Search results"), option(hashOf(checks), "Spot checks"),
      listed.map((one) => option(hashOf(questionsOf(one.name)), `${one.name} (${one.verdict})`))));
}

function about() {
  const { kind, concept } = state.view;
  return ({ checks: aboutChecks, search: aboutSearch, judged: aboutJudged }[kind] ?? aboutConcept)(concepts.get(concept)).filter(Boolean);
}

function drawAbout() {
  const place = document.getElementById("about");
  const height = place.offsetHeight;
  place.replaceChildren(...about());
  if (place.offsetHeight !== height) state.cards.filter((card) => card.node).forEach(arriving); // they have moved
}

function aboutConcept(concept) {
  const next = [...concepts.values()].find((one) => one !== concept && !one.settled && one.verdict !== "good");
  const advice = concept.settled ? ["More labels no longer change much here. ", next && "Next: ", next && link(questionsOf(next.name), next.name)]
    : concept.verdict === "needs review" ? ["Answer a few rounds of questions."] : withCode(page.remedies[concept.verdict].replace(" with `well-spark review`", ""));
  return [
    hint(h("b", {}, concept.name), " ", badge(concept.verdict), " ", ...advice),
    fill(hint(`Tags right: ${shares(concept.tag_precision)} · share found: ${shares(concept.share_found)} (estimates) · `,
      `${counted(concept.matches, "match", "matches")} · learned from ${counted(concept.marks, "human label")}`), { id: "figures" }, []),
    (concept.judged || page.judge) && fill(hint(concept.judged && `The stored detector also learned from ${judgedText(concept.judged)}. `,
      page.judge && link({ kind: "judged", concept: concept.name }, "Check the model's answers")), { id: "judged" }, []),
  ];
}

const aboutJudged = (concept) => [hint(`${page.judge} gave these. Your label overrules its answer. `, link(questionsOf(concept.name), "Back to the questions"))];

function aboutSearch(concept) {
  const choose = (event) => load({ ...state.view, concept: event.target.value });
  const option = (name, text = name) => h("option", { value: name, selected: name === (concept?.name ?? "") ? "" : null }, text);
  return [h("p", {},
    h("label", {}, "Label them for ", h("select", { id: "target", onchange: choose },
      !concept && option("", "choose a concept…"), [...concepts.keys()].sort().map((name) => option(name)))),
    " ", concept && link(questionsOf(concept.name), "Its questions"))];
}

function aboutChecks() {
  const { drawn, fewest, gaps, people, with_judge } = state.checks;
  const detail = ({ right, answers, interval }) => `(${count(right)} of ${count(answers)} right; 80% interval ${shares(interval)})`;
  return [
    drawn && h("p", { id: "precision" }, h("b", {}, people ? `Precision so far: ${percent(people.interval[1])}` : gaps.length ? "No answer counts yet" : "No person has answered yet"), " ",
      people && h("span", { class: "quiet" }, detail(people))),
    gaps.length && fill(hint(...withCode(gaps.join(" "))), { id: "gaps" }, []),
    with_judge && fill(hint(`${people ? "With" : "Only by"} ${counted(with_judge.judged, "model-labelled answer")} by ${page.judge}: ${percent(with_judge.interval[1])} ${detail(with_judge)}`), { id: "judged" }, []),
    hint(`A random sample of ${drawn ? `${count(drawn)} of ` : ""}the tags. Answers measure them, and train nothing. Skip none: if you cannot tell, answer no. `,
      ...withCode(`From ${fewest} on, \`export\` can say that its precision is measured.`)),
  ];
}

function cardView(card) {
  const { large, view } = state;
  const [members, isCheck] = [view.kind === "checks" ? [] : membersOf(card.concept), view.kind === "checks"];
  const button = (text, answer, choice) =>
    h("button", { tabindex: -1, "data-answer": answer, onclick: (event) => mark(card, answer, choice, event) }, text);
  const chosen = members.length > MOST_CHOICES ? [card.concept] : members;
  const list = (event) => (mark(card, "choice", event.target.value, event), event.target.blur(), paint());
  const choices = [
    ...chosen.map((name, at) => fill(button(name, "choice", name), { value: name, title: chosen === members ? `Or press ${at + 1}` : null }, [])),
    chosen !== members && h("select", { "aria-label": "Another", onchange: list },
      h("option", { value: "", hidden: "" }, "Another…"), members.map((name) => h("option", { value: name }, name))),
    button("None of these", "none"),
  ];
  const node = h("div", { class: large ? "card large" : "card", tabindex: -1, "data-id": card.id, "data-concept": card.concept },
    isCheck && h("div", { class: "asked" }, "Does it show ", h("b", {}, card.concept), "?"),
    card.thumbnail && mediaView(card),
    card.time != null && h("span", { class: "time", style: isCheck ? "top: 40px" : null }, span(card)),
    card.time != null && timeline(card.moments, card.length, (moment, time) => seek(card, moment, time)),
    h("div", { class: "words", title: card.id }, h("b", {}, card.title ?? card.id), card.text && h("span", { class: "quiet" }, card.text)),
    card.judged != null && h("div", { class: "said quiet" }),
    card.concept != null && h("footer", {}, members.length ? [...choices, button(`Not ${card.concept}`, "no")] : [button("Yes", "yes"), button("No", "no")]),
    h("div", { class: "aside" },
      h("button", { tabindex: -1, class: "like", onclick: () => moreLike(card) }, "More like this"),
      card.concept != null && button("Skip", "skip")));
  node.onpointerdown = () => select(card);
  return arriving(Object.assign(card, { node }));
}

function mediaView(card) {
  const thumbnail = webp(card.thumbnail);
  if (!state.large) return pictureButton(thumbnail, () => (select(card), toggle()));
  if (card.time != null) return player(card);
  const [original, why] = [address("picture", { id: card.id }), h("p", { class: "why quiet" })];
  const explain = () => fetched("picture", { id: card.id }).then(() => "this browser cannot show its format", (error) => error.message)
    .then((reason) => (why.textContent = `This is its thumbnail: ${reason}.`));
  return h("div", {}, pictureButton(sharpened(thumbnail, original, explain), () => enlarge(thumbnail, original, card.title ?? card.id)), why);
}

// Changes no card's place or size.
function paint() {
  document.getElementById("undo").disabled = !steps.length;
  state.cards.forEach((card, at) => {
    if (!card.node) return;
    const [own, members] = [labelOf(card, card.concept), membersOf(card.concept)];
    const [choice, isNone] = [members.find((name) => labelOf(card, name) === 1), members.length && members.every((name) => labelOf(card, name) === 0)];
    const pressed = { yes: own === 1, none: isNone, skip: card.isSkipped,
      no: card.node.querySelector("[data-answer=none]") ? own === 0 && !isNone && choice == null : own === 0 };
    if (at === state.at && !state.large) card.node.setAttribute("aria-current", true);
    else card.node.removeAttribute("aria-current");
    for (const button of card.node.querySelectorAll("[data-answer]")) {
      button.setAttribute("aria-pressed", Boolean(button.dataset.answer === "choice" ? button.value === choice : pressed[button.dataset.answer]));
    }
    for (const list of card.node.querySelectorAll("select")) list.value = choice ?? "";
    for (const said of card.node.querySelectorAll(".said")) said.textContent = modelSays(card, own);
  });
}

// A spot check corrects the judge, so its answer must not sway the person's.
function modelSays(card, own) {
  if (own == null && state.view.kind === "checks") return "A model's answer shows after yours.";
  const isOverruled = own != null && own !== Number(card.judged);
  return `Model-labelled ${card.judged ? "" : "not "}${card.concept}${isOverruled ? ", overruled" : ""} (${page.judge})`;
}
