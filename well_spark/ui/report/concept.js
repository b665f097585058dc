// One concept: what its detector finds, and how it learned.
const isGraded = (cards) => cards.some((card) => card.value !== cards[0].value);
// Each gives its title and its caption, which must hold for these very cards.
const SECTIONS = {
  top: (cards, concept) => ["Top results", `The highest scores. ${thresholdText(cards, concept)}${concept.marks ? " An item that you labelled is 0% or 100% likely, whatever its score." : ""}`],
  questions: () => ["Questions", "Your labels on these would help most. Give them with `well-spark review`."],
  distrusted: () => ["Web labels that it distrusts", "Their text names the concept, but their weight in training, or their probability of being right, is under a half."],
  missing: () => ["Labels that seem to be missing", "Training items that reach the detector's threshold, though no term matched their text."],
  ladder: (cards) => isGraded(cards)
    ? ["From easy to hard", "Matches, from the one that had the most weight in training to those that had less."]
    : ["Matches that it learned from", "These all had the same weight in training."],
};
const thresholdText = (cards, { least }) => [
  least != null && cards.every((card) => card.reaches) ? `All of these reach the threshold of ${percent(least)}.` : "",
  cards.some((card) => card.reaches !== card.is_tag) ? "An item's own words and human labels also decide whether it is a tag." : "",
].join(" ").trim();
const CURVES = {
  validation_ap: ["Validation AP", "How well it ranks the labels that validate it."],
  positives_kept: ["Weight of the positives", "Their mean, where 1 is full belief."],
  negatives_kept: ["Weight of the negatives", "Their mean, where 1 is full belief."],
  objective: ["Objective", "Each iteration's own. It changes with the age and with C, so it may rise."],
  mean_loss: ["Mean loss", "Over all labels, also the distrusted ones."],
  age: ["Age", "The higher it is, the harder the labels that training believes."],
};

function conceptView(concept) {
  const order = listed().includes(concept) ? listed() : page.concepts;
  const [previous, next] = [-1, 1].map((step) => order[order.indexOf(concept) + step]);
  const sections = Object.entries(SECTIONS).flatMap(([kind, describe]) => {
    const cards = concept.cards[kind] ?? [];
    if (!cards.length) return [];
    const [title, caption] = describe(cards, concept);
    const [views, below] = [cards.map((card) => cardView(card, kind, cards)), cards.findIndex((card) => card.reaches === false)];
    if (below >= 0) views.splice(below, 0, h("p", { class: "threshold quiet" }, `Below the threshold of ${percent(concept.least)}`));
    return h("section", { id: kind }, h("h2", {}, title), hint(...withCode(caption)), h("div", { class: "cards" }, views));
  });
  return [
    h("div", { class: "row" }, h("h1", {}, concept.name), h("nav", {},
      previous && fill(link(previous, "← Previous"), { id: "previous", title: "Or press [" }, []),
      h("a", { href: "#", title: "Or press Esc" }, "All concepts"),
      next && fill(link(next, "Next →"), { id: "next", title: "Or press ]" }, []))),
    concept.group && fill(hint(`In the group “${concept.group}”, of which an item shows at most one.`), { id: "group" }, []),
    parentOf(concept) && hint("A kind of ", link(parentOf(concept)), "."),
    aliases.has(concept.name) && hint(`Also: ${aliases.get(concept.name).join(", ")}`),
    concept.verdict && verdictView(concept),
    h("div", { class: "figures" }, conceptFigures(concept)),
    ...(concept.measured ? caveats() : []),
    concept.judged && fill(hint(`It also learned from ${judgedText(concept.judged)}.`), { id: "judged" }, []),
    ...sections,
    ...termsView(concept.terms),
    ...curvesView(concept),
  ].filter(Boolean);
}

function conceptFigures(concept) {
  const { measured } = concept;
  const isEstimated = concept.verdict && !measured;
  return [
    concept.ap != null && figure(decimal(concept.ap), "average precision"),
    measured && figure(rightText(concept), measured.tags ? `of its ${counted(measured.tags, "tag")} right (measured)` : "on the evaluated items"),
    measured && figure(foundText(concept), `of its ${counted(measured.positives, "true item")} found (measured)`),
    isEstimated && figure(shares(concept.tag_precision), "of its tags right (estimate)"),
    isEstimated && figure(shares(concept.share_found), "of its items found (estimate)"),
    isEstimated && figure(interval(concept), "average precision (estimate)"),
    concept.tags != null && figure(tagsText(concept), `tags among the ${counted(page.figures.items, "item")} scored`),
    figure(count(concept.matches), "matches to learn from"),
    concept.precision != null && figure(percent(concept.precision), "of the matches right (estimate)"),
    concept.marks && figure(count(concept.marks), "of your labels learned from"),
  ];
}

function valuesOf(card, kind) {
  const isLabel = kind === "distrusted" || kind === "ladder";
  return [
    card.value != null && (isLabel ? `weight ${card.value.toFixed(2)}` : `${percent(card.value)} likely`),
    card.plausibility != null && `${percent(card.plausibility)} likely right`,
  ].filter(Boolean);
}

const fileOf = ({ id, name }) => name?.replace(/\.[^.]*$/, "") !== id && name !== id && name;

function slideOf(card, kind) {
  const item = page.items[card.item];
  const details = [fileOf(item), card.time != null && span(card), ...valuesOf(card, kind), item.text].filter(Boolean).join(" · ");
  return { ...item, thumbnail: thumbnailOf(card), original: item.file, details };
}

// The one place where a card of the report is drawn. Enlarged, it steps through the others of its section.
function cardView(card, kind, section) {
  const [item, thumbnail, values] = [page.items[card.item], thumbnailOf(card), valuesOf(card, kind)];
  const open = () => {
    const shown = section.filter(thumbnailOf);
    enlarge(shown.map((one) => slideOf(one, kind)), shown.indexOf(card));
  };
  return h("div", { class: "card", "data-id": item.id, title: [item.id, item.name, item.title, item.text].filter(Boolean).join("\n") },
    thumbnail && h("button", { class: "picture", "aria-label": "Enlarge", onclick: open }, h("img", { src: thumbnail, alt: "" })),
    card.time != null && h("span", { class: thumbnail ? "time" : "time alone" }, span(card)),
    card.moments && timeline(card.moments.map(([start, end]) => ({ start, end })), card.length),
    h("div", { class: "words" }, h("b", {}, item.title ?? item.id), item.text && h("span", { class: "quiet" }, item.text),
      [item.title && item.id, fileOf(item)].map((text) => text && h("span", { class: "source quiet" }, text))),
    values.length && h("footer", { class: "quiet", title: card.term && `Matched “${card.term}”` }, card.is_tag && h("span", { class: "badge tag" }, "tag"), values.join(" · ")),
    card.why && h("details", {}, h("summary", {}, "Why?"), reasonsView(card.why)));
}

function termsView(terms) {
  if (!terms.length) return [];
  const number = { class: "number" };
  return [
    h("h2", {}, "Terms that matched"),
    hint("The commonest, and the mean weight that their labels had in training."),
    h("table", { id: "terms" },
      h("tr", {}, h("th", {}, "Term"), h("th", {}, "Matched as"), h("th", number, "Labels"), h("th", number, "Mean weight")),
      terms.map((one) => h("tr", {},
        h("td", {}, one.term), h("td", {}, one.matcher), h("td", number, count(one.labels)),
        h("td", number, one.weight.toFixed(2), bar(one.weight))))),
  ];
}

function curvesView({ curves, stopped_at }) {
  if (!(curves.iteration?.length > 1)) return [];
  const charts = Object.entries(CURVES).map(([name, caption]) => {
    const points = curves.iteration.map((at, place) => [at, curves[name][place]]).filter(([, value]) => value != null);
    return points.length && chart(caption, points, stopped_at, /_ap|_kept/.test(name));
  });
  const sample = (shape) => svg("svg", { viewBox: "0 0 24 10", "aria-hidden": true }, shape);
  const legend = h("p", { class: "legend quiet" },
    h("span", {}, sample(svg("polyline", { points: "0,5 24,5" })), "the detector after each iteration"),
    curves.iteration.includes(stopped_at) && h("span", {}, sample(svg("circle", { cx: 12, cy: 5, r: 4 })), `the one that was kept: iteration ${stopped_at}`));
  return [h("h2", {}, "Learning curves"), legend, h("div", { class: "charts" }, charts)];
}

function chart([title, meaning], points, chosen, isShare) {
  const values = points.map(([, value]) => value);
  // From zero, so that a tiny change does not look like a cliff.
  const [low, high, last] = [Math.min(0, ...values), isShare ? 1 : Math.max(...values) || 1, points.at(-1)[0] || 1];
  const x = (at) => 44 + (246 * at) / last;
  const y = (value) => 88 - (78 * (value - low)) / (high - low || 1);
  const kept = points.find(([at]) => at === chosen);
  return h("figure", { class: "chart" }, h("figcaption", {}, h("b", {}, title), " ", h("span", { class: "quiet" }, meaning)), svg("svg", { viewBox: "0 0 300 104", role: "img", "aria-label": title },
    [low, high].flatMap((value) => [
      svg("line", { x1: 44, x2: 290, y1: y(value), y2: y(value) }),
      svg("text", { x: 38, y: y(value) + 3, "text-anchor": "end" }, String(Number(value.toPrecision(3)))),
    ]),
    [0, last].map((at) => svg("text", { x: x(at), y: 101, "text-anchor": "middle" }, String(at))),
    svg("text", { x: x(last / 2), y: 101, "text-anchor": "middle" }, "iteration"),
    svg("polyline", { points: points.map(([at, value]) => `${x(at)},${y(value)}`).join(" ") }),
    kept && svg("circle", { cx: x(kept[0]), cy: y(kept[1]), r: 4 })));
}
