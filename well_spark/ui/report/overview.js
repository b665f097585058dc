// All concepts in one table.
const ROWS_AT_ONCE = 100;
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const link = (concept, text = concept.name) => h("a", { href: `#${encodeURIComponent(concept.name)}` }, text);
const thumbnailOf = (card) => card.picture != null && webp(page.pictures[card.picture]);
const restsOn = (concept) => concept.rests_on.map((one) => ({ trusted: "human labels", judge: "model-labelled answers" })[one] ?? one).join(", ");
const hasTruth = "map" in page.figures;
const isMeasured = "f1" in page.figures;
const rightOf = ({ measured, tag_precision }) => (measured ? (measured.tags ? measured.precision : null) : tag_precision?.[1]);
const foundOf = ({ measured, share_found }) => measured?.recall ?? share_found?.[1];
const rightText = (one) => (!one.measured ? shares(one.tag_precision) : one.measured.tags ? percent(one.measured.precision) : "no tags");
const foundText = (one) => (one.measured ? percent(one.measured.recall) : shares(one.share_found));
const columns = [
  { name: "Concept", of: (one) => one.name, show: link, isText: true },
  hasTruth && { name: "Average precision", of: (one) => one.ap, show: (one) => [decimal(one.ap), bar(one.ap)] },
  { name: "Rests on", of: restsOn, show: restsOn, isText: true },
  { name: "Matches", of: (one) => one.matches, show: (one) => count(one.matches) },
  { name: "Tags right", of: rightOf, show: (one) => [rightText(one), bar(rightOf(one))] },
  { name: "Share found", of: foundOf, show: foundText },
  { name: "Verdict", of: (one) => one.verdict, show: (one) => one.verdict && [badge(one.verdict), isMeasured && !one.measured && " (estimate)"], isText: true },
].filter(Boolean);
// It is kept with the tab's history, and so outlasts a reload.
const table = { search: "", column: columns[hasTruth ? 1 : 2].name, descending: true, rows: ROWS_AT_ONCE, ...history.state };
const rememberTable = () => history.replaceState(table, "");
const sortedBy = () => columns.find((one) => one.name === table.column) ?? columns[0];
const aliases = new Map(Object.entries(page.aliases));

const isFound = (name) => [name, ...(aliases.get(name) ?? [])].some((one) => plain(one).includes(plain(table.search.trim())));

function listed() {
  const [column, { descending }] = [sortedBy(), table];
  const compare = column.isText ? byName : (a, b) => a - b;
  return page.concepts
    .filter((one) => isFound(one.name))
    .map((one) => [column.of(one), one])
    .sort(([a], [b]) => (a == null || b == null ? (a == null) - (b == null) : compare(a, b) * (descending ? -1 : 1)))
    .map(([, one]) => one);
}

function overview() {
  const place = h("div");
  const draw = () => {
    place.replaceChildren(...conceptTable(draw), ...skippedTable());
    rememberTable();
  };
  const search = h("input", { id: "search", type: "search", placeholder: "Filter by name or alias", "aria-label": "Filter by name or alias", value: table.search });
  search.oninput = () => {
    Object.assign(table, { search: search.value, rows: ROWS_AT_ONCE });
    draw();
  };
  search.onkeydown = (event) => {
    if (event.key === "Enter") place.querySelector("td a")?.click();
  };
  draw();
  const judges = new Set(page.concepts.flatMap((one) => one.judged?.[0] ?? []));
  return [
    h("div", { class: "row" }, h("h1", {}, "Detectors"), search),
    h("div", { class: "figures" },
      figure(count(page.concepts.length), `detectors (method: ${page.method})`),
      figure(count(page.figures.items), "items scored"),
      hasTruth && figure(decimal(page.figures.map), "mean average precision"),
      hasTruth && figure(percent(page.figures.p_at_10), "P@10"),
      isMeasured && figure(percent(page.figures.precision), "of the tags right (precision)"),
      isMeasured && figure(percent(page.figures.recall), "of the true items found (recall)"),
      page.concepts.some((one) => one.verdict) && figure(count(page.concepts.filter((one) => one.verdict === "good" && (one.measured || !isMeasured)).length), "with the verdict “good”")),
    hint(isMeasured ? "“Tags right”, “Share found” and the verdicts are measured against the true labels. " : "“Tags right” and “Share found” are estimates, as 80% intervals. ",
      isMeasured && page.concepts.some((one) => !one.measured) && "A concept with no true item has estimates instead, as 80% intervals. ",
      judges.size && `The model-labelled answers are by ${[...judges].join(", ")}. `, ...withCode("To label items, run `well-spark review`.")),
    place,
    ...(page.notes.length ? [h("h2", {}, "Notes"), ...page.notes.map((note) => hint(...withCode(note)))] : []),
  ];
}

function conceptTable(draw) {
  const concepts = listed();
  const heading = (column) => {
    const order = column === sortedBy() ? (table.descending ? "descending" : "ascending") : null;
    const sort = () => {
      Object.assign(table, { column: column.name, descending: order ? !table.descending : !column.isText });
      draw();
      document.querySelector("th[aria-sort] button").focus();
    };
    return h("th", { "aria-sort": order, class: column.isText ? null : "number" }, h("button", { onclick: sort }, column.name));
  };
  const row = (one) =>
    h("tr", {},
      columns.map((column) => h("td", { class: column.isText ? null : "number", "data-name": column.name }, column.show(one))),
      page.pictures.length && h("td", { class: "strip" }, (one.cards.top ?? []).slice(0, 6).map(thumbnailOf).map((src) => src && h("img", { src, alt: "" }))));
  const more = () => {
    table.rows *= 3;
    draw();
  };
  if (!concepts.length) return [hint("No detector has that in its name or aliases.")];
  return [
    h("table", { id: "concepts" },
      h("thead", {}, h("tr", {}, columns.map(heading), page.pictures.length && h("th", { class: "strip" }, "Top results"))),
      h("tbody", {}, concepts.slice(0, table.rows).map(row))),
    concepts.length > table.rows ? h("button", { id: "more", onclick: more }, `Show more of ${count(concepts.length)}`) : "",
  ];
}

function skippedTable() {
  const skipped = Object.entries(page.skipped).filter(([name]) => isFound(name));
  if (!skipped.length) return [];
  const rows = skipped.slice(0, table.rows).map(([name, reason]) => h("tr", {}, h("td", {}, name), h("td", {}, withCode(reason))));
  return [
    h("h2", {}, `Skipped: ${count(skipped.length)}`),
    skipped.length > rows.length ? hint(`The first ${rows.length}. Search for the others.`) : "",
    h("table", { id: "skipped" }, h("thead", {}, h("tr", {}, h("th", {}, "Concept"), h("th", {}, "Why"))), h("tbody", {}, rows)),
  ];
}
