// How the review page is drawn from its state. `draw` makes new cards, and `paint` brings all else up to date.
const [MOST_LISTED, MOST_SUGGESTED] = [200, 50];
const part = (id) => document.getElementById(id);
const show = (id, ...children) => part(id).replaceChildren(...children.flat().filter(Boolean));
const questionsOf = (concept) => ({ kind: "questions", concept });
const hashOf = ({ kind, ...rest }) => `#${kind}?${new URLSearchParams(Object.entries(rest).filter(([, value]) => value))}`;
const link = (view, ...children) => h("a", { href: hashOf(view) }, ...children);
const clearButton = (name, onclick) => h("button", { type: "button", class: "clear", "aria-label": name, title: name, onclick });
const noticeView = (text, dismiss) => h("p", { class: dismiss ? "notice failing" : "notice" }, h("span", {}, withCode(text)), dismiss && clearButton("Dismiss", dismiss));

// Shows at most one notice of each kind. It goes after `seconds`, or else when its cause does or it is dismissed.
function notify(kind, text = null, seconds = null) {
  const earlier = state.notices.get(kind);
  if (text && !seconds && earlier?.text === text) return; // a retry does not bring back what was dismissed
  if (earlier) paint(() => earlier.node.remove());
  if (!text) return void state.notices.delete(kind);
  const remove = () => paint(() => node.remove());
  const node = fill(noticeView(text, !seconds && remove), { onclick: seconds && remove }, []);
  state.notices.set(kind, { text, node });
  paint(() => part("notices").append(node));
  if (seconds) setTimeout(remove, 1000 * seconds);
}

// A field for a concept's name. Unlike a list, it chooses nothing until Enter or its button is pressed.
function chooser(prompt, names, choose) {
  const suggestions = h("datalist", { id: crypto.randomUUID() });
  const input = h("input", { list: suggestions.id, placeholder: prompt, "aria-label": prompt, autocapitalize: "off", autocomplete: "off", required: "" });
  input.onfocus = input.oninput = (event) => {
    if (event.type === "focus") input.select();
    input.setCustomValidity("");
    const found = names.filter((name) => event.type === "focus" || isInName(name, input.value));
    suggestions.replaceChildren(...found.slice(0, MOST_SUGGESTED).map((value) => h("option", { value })));
  };
  const onsubmit = (event) => {
    event.preventDefault();
    const found = names.includes(input.value) ? [input.value] : names.filter((name) => isNamed(name, input.value));
    if (found.length !== 1) return input.setCustomValidity("Type a whole name from the list."), input.reportValidity();
    input.value = "";
    document.activeElement.blur();
    choose(found[0], event);
  };
  return h("form", { class: "chooser", onsubmit }, input, h("button", { tabindex: -1, onmousedown: (event) => event.preventDefault() }, "OK"));
}

function draw() {
  const [{ view, cards, card }, { isLarge }] = [state.screen, state];
  const tool = (id, text, onclick, name) => h("button", { id, onclick, "aria-label": name }, text);
  // Or the rest of what is being typed into a card's field would run as shortcuts.
  if (isTakingKeys(document.activeElement) && part("items").contains(document.activeElement)) part("query").focus();
  document.title = `${{ checks: "Spot checks", search: "Search" }[view.kind] ?? view.concept} · well-spark review`;
  drawNav();
  stopPlayers();
  for (const one of cards) one.node = null;
  show("heading", heading());
  part("target").hidden = view.kind !== "search";
  if (!part("target").contains(document.activeElement)) part("target").querySelector("input").value = view.concept ?? "";
  part("about").className = view.kind === "questions" ? "last" : "";
  show("tools", tool("undo", "Undo", undo), card && [
    tool("toggle", isLarge ? "Grid" : "One at a time", toggle),
    ...(isLarge ? [tool("back", "←", () => move(-1), "Previous item"), tool("forward", "→", () => move(1), "Next item")] : []),
    isLarge ? h("span", { class: "quiet", id: "place" }, `${cards.indexOf(card) + 1} of ${cards.length}`) : view.kind !== "search" && tool("rest", "Skip the rest", skipRest),
  ], tool("unskip", "Show the skipped again", unskip));
  show("items", !card ? hint(...withCode(nothingLeft())) : isLarge ? cardView(card) : h("div", { class: "cards" }, cards.map(cardView)));
  show("keys", card && keysView(card));
  paint();
}

// `change` may alter the page's layout in other ways.
function paint(change = null) {
  const { unsent, saved, isFailing, loading, screen } = state;
  const cards = screen?.cards.filter((card) => card.node?.isConnected) ?? [];
  const place = ({ node }) => (node.querySelector("footer") ?? node).getBoundingClientRect().top;
  const before = cards.map(place);
  change?.();
  show("status", !unsent.length ? saved != null && `${count(saved)} saved` : isFailing ? `${count(unsent.length)} unsent` : "Saving…");
  document.body.setAttribute("aria-busy", Boolean(loading));
  if (!screen) return;
  const text = h("div", {}, about());
  if (text.innerHTML !== part("about").innerHTML) show("about", [...text.childNodes]);
  part("undo").disabled = !state.done.length;
  part("unskip").hidden = !(state.skipped.length && (isCheck() || !screen.card));
  cards.forEach(paintCard);
  part("items").style.setProperty("--top", `${part("items").getBoundingClientRect().top + scrollY}px`);
  // Buttons that have moved may now be under a finger that was meant for others.
  cards.filter((card, at) => Math.abs(place(card) - before[at]) > 1).forEach(arriving);
}

function keysView(card) {
  const choices = choicesOf(card).length;
  return [
    ["Y", "yes"], ["N", "no"], choices && [choices > 1 ? `1–${choices}` : "1", "a choice"], choices && ["0", "none"],
    choices && choices < membersOf(card.concept).length && ["A", "another"],
    ["S", "skip"], ["U", "undo"], ["M", "more like this"], ["← →", "move"], ["G", "grid or one"], ["[ ]", "other concepts"], ["/", "search"],
  ].filter(Boolean).flatMap(([name, meaning], at) => [at && " · ", key(name), ` ${meaning}`]);
}

const exampleName = (like) => like.split("/").at(-1).replace(/#t=([\d.]+),([\d.]+)$/, (_, start, end) => ` at ${span({ start: +start, end: +end })}`);

function heading() {
  const { kind, concept, query, like, where } = state.screen.view;
  const question = membersOf(concept).length ? `Which ${state.concepts.get(concept).group} is it?` : `Does it show ${concept}?`;
  if (kind !== "search") return { checks: "Spot checks", judged: `Model-labelled answers on ${concept}` }[kind] ?? question;
  const parts = { query: query && `for “${query}”`, like: like && `like ${exampleName(like)}`, where: where && `where ${where}` };
  return ["Results", ...Object.entries(parts).flatMap(([name, text]) =>
    (text ? [" ", h("span", { class: "part", "data-part": name }, text, clearButton(`Clear: ${text}`, () => clearPart(name)))] : []))];
}

function nothingLeft() {
  const { kind } = state.screen.view;
  if (kind === "search") return "Nothing is found.";
  if (kind === "checks" && !state.checks.drawn) return "There are none. Add `export: {precision: 0.9}` to the config, and run again.";
  return kind === "judged" ? "There are none that you have not labelled or skipped." : "Every item is labelled or skipped.";
}

// The list itself is never replaced, so it keeps the keys while a name is typed into it.
function drawNav() {
  const { kind, concept } = state.screen.view;
  const [checks, current] = [{ kind: "checks" }, kind === "checks" ? "#checks?" : kind === "search" ? "" : hashOf(questionsOf(concept))];
  const entry = (view, ...children) => fill(link(view, ...children), { "aria-current": hashOf(view) === current || null }, []);
  const option = (value, text) => h("option", { value, selected: value === current ? "" : null }, text);
  const listed = [...state.concepts.values()].filter((one, at) => at < MOST_LISTED || one.name === concept);
  show("links", entry(checks, h("b", {}, "Spot checks")), hint("Questions, most in need first"),
    listed.map((one) => entry(questionsOf(one.name), h("b", {}, one.name), badge(one.verdict))),
    listed.length < state.concepts.size && hint(`Search for any of the other ${count(state.concepts.size - listed.length)} by its name.`));
  show("views", kind === "search" && option("", "Search results"), option(hashOf(checks), "Spot checks"),
    listed.map((one) => option(hashOf(questionsOf(one.name)), `${one.name} (${one.verdict})`)));
}

function about() {
  const { kind, concept } = state.screen.view;
  return ({ checks: aboutChecks, search: aboutSearch, judged: aboutJudged }[kind] ?? aboutConcept)(state.concepts.get(concept));
}

function aboutConcept(concept) {
  const next = [...state.concepts.values()].find((one) => one !== concept && !one.settled && one.verdict !== "good");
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

const aboutJudged = (concept) => [hint(`${page.judge} gave these. Your label overrules its answer. Its answers to spot checks come last, and each shows only after yours. `, link(questionsOf(concept.name), "Back to the questions"))];

const aboutSearch = (concept) => [concept && hint(link(questionsOf(concept.name), `The questions on ${concept.name}`))];

function aboutChecks() {
  const { drawn, answered, first_open, fewest, gaps, people, with_judge } = state.checks;
  const waiting = answered - (people?.answers ?? 0);
  const detail = ({ right, answers, interval }) => `(${count(right)} of ${count(answers)} right; 80% interval ${shares(interval)})`;
  return [
    drawn && h("p", { id: "precision" }, h("b", {}, people ? `Precision so far: ${percent(people.interval[1])}` : answered ? "No answer counts yet" : "No person has answered yet"), " ",
      people && h("span", { class: "quiet" }, detail(people))),
    (waiting || gaps.length) && fill(hint(waiting && `${counted(waiting, "answer is", "answers are")} saved, but not counted yet. `,
      ...withCode(gaps.join(" ") || `Answers count only in the order drawn, and spot check ${first_open} has none.`)), { id: "gaps" }, []),
    with_judge && fill(hint(`${people ? "With" : "Only by"} ${counted(with_judge.judged, "model-labelled answer")} by ${page.judge}: ${percent(with_judge.interval[1])} ${detail(with_judge)}`), { id: "judged" }, []),
    hint(`A random sample of ${drawn ? `${count(drawn)} of ` : ""}the tags. Answers measure them, and train nothing. Skip none: if you cannot tell, answer no. `,
      ...withCode(`From ${fewest} on, \`export\` can say that its precision is measured.`)),
  ];
}
