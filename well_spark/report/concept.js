// One concept: what its detector finds, and how it learned.
const SECTIONS = {
  top: ["Top results", "The highest scores."],
  questions: ["Questions", "Items near the threshold. Marks on these help most."],
  distrusted: ["Web labels that it distrusts", "Their text names the concept, but they do not look like the other matches."],
  missing: ["Labels that seem to be missing", "Training items that look like the concept, though their text does not name it."],
  ladder: ["From easy to hard", "Training believes the easiest matches fully, and harder ones less and less."],
};
const CURVES = {
  validation_ap: "Validation AP",
  positives_kept: "Share of positives kept",
  negatives_kept: "Share of negatives kept",
  objective: "Objective",
  mean_loss: "Mean loss",
  age: "Age",
};

function conceptView(concept) {
  const order = listed();
  const [previous, next] = [-1, 1].map((step) => order[order.indexOf(concept) + step]);
  const figures = h("div", { class: "figures" });
  const painters = [() => figures.replaceChildren(...conceptFigures(concept))];
  const repaint = () => painters.forEach((paint) => paint());
  const sections = Object.entries(SECTIONS).flatMap(([kind, [title, meaning]]) => {
    const cards = concept.cards[kind] ?? [];
    const heldOut = cards.some((card) => page.items[card.item].is_test);
    return cards.length ? [
      h("h2", {}, title),
      hint(meaning, heldOut && " Your marks on test items give P@k; training does not use them."),
      h("div", { class: "cards", id: kind }, cards.map((card) => cardView(concept, card, kind, painters, repaint))),
    ] : [];
  });
  repaint();
  const key = (name) => h("kbd", {}, name);
  return [
    h("div", { class: "row" }, h("h1", {}, concept.name), h("nav", {},
      previous && fill(link(previous, "← Previous"), { id: "previous" }, []),
      h("a", { href: "#" }, "All concepts"),
      next && fill(link(next, "Next →"), { id: "next" }, []))),
    concept.verdict && verdictView(concept),
    figures,
    hint(key("Y"), " shows it   ·   ", key("N"), " does not   ·   ", key("U"), " unmark   ·   ", key("←"), " ", key("→"),
      " move   ·   ", key("["), " ", key("]"), " other concepts   ·   ", key("Esc"), " overview"),
    ...sections,
    ...termsView(concept.terms),
    ...curvesView(concept),
  ].filter(Boolean);
}

function conceptFigures(concept) {
  return [
    concept.ap != null && figure(decimal(concept.ap), "average precision"),
    concept.verdict && figure(shares(concept.tag_precision), "of its tags right (estimate)"),
    concept.verdict && figure(shares(concept.share_found), "of its items found (estimate)"),
    concept.verdict && figure(interval(concept), "estimated average precision"),
    figure(count(concept.matches), "matches to learn from"),
    figure(percent(concept.precision), "of them right (estimate)"),
    ...[3, 5, 10].map((k) => fill(figure(percent(reviewedPrecision(concept, k)), `P@${k} by your marks`), { id: `p${k}` }, [])),
  ].filter(Boolean);
}

function cardView(concept, card, kind, painters, repaint) {
  const item = page.items[card.item];
  const isLabel = kind === "distrusted" || kind === "ladder";
  const buttons = [["✗", "Does not show it"], ["✓", "Shows it"]].map(([sign, meaning], label) =>
    h("button", { tabindex: -1, title: meaning, "aria-label": meaning, onclick: () => {
      node.mark(markOf(concept, card) === label ? null : label);
      node.focus();
    } }, sign));
  const node = h("div", { class: "card", tabindex: 0, title: [item.id, item.title, item.text].filter(Boolean).join("\n") },
    picture(card),
    card.time != null && h("span", { class: "time" }, span(card)),
    h("div", { class: "words" }, h("b", {}, item.title ?? item.id), item.text && h("span", { class: "quiet" }, item.text)),
    h("footer", {},
      h("span", { class: "quiet", title: card.term && `Matched “${card.term}”` },
        isLabel ? `weight ${card.value.toFixed(2)}` : card.value != null && `${percent(card.value)} likely`),
      buttons[1], buttons[0]));
  node.mark = (label) => {
    setMark(concept, card, label);
    repaint(); // an item may stand in several sections
  };
  painters.push(() => {
    const label = markOf(concept, card);
    if (label == null) delete node.dataset.mark;
    else node.dataset.mark = label;
    buttons.forEach((button, own) => button.setAttribute("aria-pressed", own === label));
  });
  return node;
}

function termsView(terms) {
  if (!terms.length) return [];
  const number = { class: "number" };
  return [
    h("h2", {}, "Terms that matched"),
    hint("A related term with no weight was not confirmed by the pictures."),
    h("table", { id: "terms" },
      h("tr", {}, h("th", {}, "Term"), h("th", {}, "Matched as"), h("th", number, "Labels"), h("th", number, "Mean weight")),
      terms.map((one) => h("tr", {},
        h("td", {}, one.term), h("td", {}, one.matcher), h("td", number, count(one.labels)),
        h("td", number, one.weight.toFixed(2), bar(one.weight))))),
  ];
}

function curvesView({ curves, stopped_at }) {
  if (!(curves.iteration?.length > 1)) return [];
  const charts = Object.entries(CURVES).map(([name, title]) => {
    const points = curves.iteration.map((at, place) => [at, curves[name][place]]).filter(([, value]) => value != null);
    return points.length && chart(title, points, stopped_at, /_ap|_kept/.test(name));
  });
  return [h("h2", {}, "Learning curves"), hint("By iteration. The dot is the detector that was kept."), h("div", { class: "charts" }, charts)];
}

function chart(title, points, chosen, isShare) {
  const values = points.map(([, value]) => value);
  // From zero, so that a tiny change does not look like a cliff.
  const [low, high, last] = [Math.min(0, ...values), isShare ? 1 : Math.max(...values) || 1, points.at(-1)[0] || 1];
  const x = (at) => 44 + (246 * at) / last;
  const y = (value) => 88 - (78 * (value - low)) / (high - low || 1);
  const kept = points.find(([at]) => at === chosen);
  return h("figure", { class: "chart" }, h("figcaption", {}, title), svg("svg", { viewBox: "0 0 300 104", role: "img", "aria-label": title },
    [low, high].flatMap((value) => [
      svg("line", { x1: 44, x2: 290, y1: y(value), y2: y(value) }),
      svg("text", { x: 38, y: y(value) + 3, "text-anchor": "end" }, String(Number(value.toPrecision(3)))),
    ]),
    [0, last].map((at) => svg("text", { x: x(at), y: 101, "text-anchor": "middle" }, String(at))),
    svg("polyline", { points: points.map(([at, value]) => `${x(at)},${y(value)}`).join(" ") }),
    kept && svg("circle", { cx: x(kept[0]), cy: y(kept[1]), r: 4 })));
}
