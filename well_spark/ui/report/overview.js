// All concepts in one table.
const ROWS_AT_ONCE = 100;
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const link = (concept, text = concept.name) => h("a", { href: `#${encodeURIComponent(concept.name)}` }, text);
const thumbnailOf = (card) => card.picture != null && pictureUrl(page.pictures[card.picture]);
const restsOn = (concept) => concept.rests_on.map((one) => ({ trusted: "human labels", judge: "model-labelled answers" })[one] ?? one).join(", ");
const hasTruth = "map" in page.figures;
const isMeasured = "f1" in page.figures;
const rightOf = ({ measured, tag_precision }) => (measured ? (measured.tags ? measured.precision : null) : tag_precision?.[1]);
const foundOf = ({ measured, share_found }) => measured?.recall ?? share_found?.[1];
const rightText = (one) => (!one.measured ? shares(one.tag_precision) : one.measured.tags ? percent(one.measured.precision) : "no tags");
const foundText = (one) => (one.measured ? percent(one.measured.recall) : shares(one.share_found));
const tagsText = ({ tags }) => (tags == null ? "–" : `${page.has_all_scores ? "" : "≥ "}${count(tags)}`);
const caveats = () => page.caveats.map((text) => fill(hint(...withCode(text)), { class: "quiet caveat" }, []));

// A concept named `footwear > heels` is a child of one named `footwear`. Where that is not listed, the next above it stands in.
const pathOf = ({ name }) => name.split(">").map((part) => part.trim());
const pathKey = (parts) => parts.join(">").replace(/\s+/g, " ").normalize().toLowerCase();
const byPath = new Map(page.concepts.map((one) => [pathKey(pathOf(one)), one]));
const parentOf = (one) => pathOf(one).map((_, at, parts) => byPath.get(pathKey(parts.slice(0, at)))).findLast(Boolean);
const depthOf = (one) => (one ? 1 + depthOf(parentOf(one)) : -1);
const ownPart = (one) => pathOf(one).slice(pathOf(parentOf(one)).length).join(" > ");
const hasTree = page.concepts.some(parentOf);
const isTree = () => hasTree && table.isTree && !table.search.trim();
const nameView = (one) => (isTree() && parentOf(one) ? h("span", { class: "branch", style: `--depth: ${depthOf(one)}`, title: one.name }, link(one, ownPart(one))) : link(one));

const columns = [
  { name: "Concept", of: (one) => one.name, show: nameView, isText: true },
  page.concepts.some((one) => one.group) && { name: "Group", of: (one) => one.group, show: (one) => one.group, isText: true },
  hasTruth && { name: "Average precision", of: (one) => one.ap, show: (one) => [decimal(one.ap), bar(one.ap)] },
  { name: "Rests on", of: restsOn, show: restsOn, isText: true },
  { name: "Matches", of: (one) => one.matches, show: (one) => count(one.matches) },
  { name: "Tags", of: (one) => one.tags, show: tagsText },
  { name: "Tags right", of: rightOf, show: (one) => [rightText(one), bar(rightOf(one))] },
  { name: "Share found", of: foundOf, show: foundText },
  { name: "Verdict", of: (one) => one.verdict, show: (one) => one.verdict && [badge(one.verdict), isMeasured && !one.measured && " (estimate)"], isText: true },
].filter(Boolean);
// It is kept with the tab's history, and so outlasts a reload.
const table = { search: "", column: hasTruth ? "Average precision" : "Matches", descending: true, isTree: true, rows: ROWS_AT_ONCE, scroll: 0, ...history.state?.table };
const rememberTable = () => history.replaceState({ ...history.state, table }, "");
const sortedBy = () => columns.find((one) => one.name === table.column) ?? columns[0];
const aliases = new Map(Object.entries(page.aliases));

const spellings = ({ name, plain }) => [name, plain, ...(aliases.get(name) ?? [])].filter(Boolean);
const isFound = (one) => !table.search || [...spellings(one), one.group ?? ""].some((text) => isInName(text, table.search));

// The concept that the filter names, or else the first that it finds.
function bestFound() {
  const [found, is] = [listed(), (text) => isNamed(text, table.search)];
  return found.find((one) => is(one.name)) ?? found.find((one) => [pathOf(one).at(-1), ...spellings(one)].some(is)) ?? found[0];
}

function listed() {
  const [column, { descending }] = [sortedBy(), table];
  const compare = column.isText ? byName : (a, b) => a - b;
  const sorted = page.concepts
    .filter(isFound)
    .map((one) => [column.of(one), one])
    .sort(([a], [b]) => (a == null || b == null ? (a == null) - (b == null) : compare(a, b) * (descending ? -1 : 1)))
    .map(([, one]) => one);
  if (!isTree()) return sorted;
  const children = Map.groupBy(sorted, parentOf);
  const below = (parent) => (children.get(parent) ?? []).flatMap((one) => [one, ...below(one)]);
  return below(undefined);
}

function overview() {
  const place = h("div");
  const draw = () => {
    place.replaceChildren(...conceptTable(draw), ...skippedTable());
    rememberTable();
  };
  const search = h("input", { id: "search", type: "search", placeholder: "Filter by name, alias or group", "aria-label": "Filter", value: table.search });
  search.oninput = () => {
    Object.assign(table, { search: search.value, rows: ROWS_AT_ONCE });
    draw();
  };
  search.onkeydown = (event) => {
    if (event.key === "Enter" && bestFound()) location.href = link(bestFound()).href;
  };
  draw();
  const judges = new Set(page.concepts.flatMap((one) => one.judged?.[0] ?? []));
  return [
    h("div", { class: "row" }, h("h1", {}, "Detectors"), search),
    h("div", { class: "figures" },
      figure(count(page.concepts.length), `detectors (method: ${page.method})`),
      figure(count(page.figures.items), "items scored"),
      "items_with_pictures" in page.figures && figure(count(page.figures.items_with_pictures), "items have a picture"),
      hasTruth && figure(decimal(page.figures.map), "mean average precision"),
      hasTruth && figure(percent(page.figures.p_at_10), "P@10"),
      isMeasured && figure(percent(page.figures.precision), "of the tags right (precision)"),
      isMeasured && figure(percent(page.figures.recall), "of the true items found (recall)"),
      page.concepts.some((one) => one.verdict) && figure(count(page.concepts.filter((one) => one.verdict === "good" && (one.measured || !isMeasured)).length), "with the verdict “good”")),
    ...caveats(),
    hint(`“Tags” counts the scored items that reach the threshold${page.has_all_scores ? "" : ", as far as their scores were kept"}. `,
      isMeasured ? "“Tags right”, “Share found” and the verdicts are measured against the true labels. " : "“Tags right” and “Share found” are estimates, as 80% intervals. ",
      isMeasured && page.concepts.some((one) => !one.measured) && "A concept with no true item has estimates instead, as 80% intervals. ",
      judges.size && `The model-labelled answers are by ${[...judges].join(", ")}. `, ...withCode("To label items, run `well-spark review`.")),
    hasTree ? h("label", {}, h("input", { id: "tree", type: "checkbox", checked: table.isTree ? "" : null, onchange: ({ target }) => ((table.isTree = target.checked), draw()) }),
      " List each concept below its parent") : "",
    place,
    ...mistakesView(),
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
  const skipped = Object.entries(page.skipped).filter(([name]) => isFound({ name }));
  if (!skipped.length) return [];
  const rows = skipped.slice(0, table.rows).map(([name, reason]) => h("tr", {}, h("td", {}, name), h("td", {}, withCode(reason))));
  return [
    h("h2", {}, `Skipped: ${count(skipped.length)}`),
    skipped.length > rows.length ? hint(`The first ${rows.length}. Search for the others.`) : "",
    h("table", { id: "skipped" }, h("thead", {}, h("tr", {}, h("th", {}, "Concept"), h("th", {}, "Why"))), h("tbody", {}, rows)),
  ];
}

// What the truth says of the exported tags.
function mistakesView() {
  const table = (id, title, heads, cells) => page.mistakes[id]?.length && h("section", { id }, h("h2", {}, title),
    h("table", {}, h("tr", {}, heads.map((name) => h("th", {}, name))), page.mistakes[id].map((one) => h("tr", {}, cells(one).map((cell) => h("td", {}, cell))))));
  const ofItem = (one) => [one.id, link({ name: one.concept }), percent(one.probability)];
  return [
    table("confusions", "Confused most often", ["True concept", "Taken for", "Items", "Example"],
      (one) => [link({ name: one.concept }), link({ name: one.taken_for }), count(one.items), one.example]),
    table("false_positives", "The surest wrong tags", ["Item", "Tag", "Probability"], ofItem),
    table("misses", "The clearest misses", ["Item", "True concept", "Probability"], ofItem),
  ].filter(Boolean);
}
