// All concepts in one table.
const ROWS_AT_ONCE = 100;
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const hasTruth = "map" in page.figures;
const columns = [
  { name: "Concept", of: (one) => one.name, show: link, isText: true },
  hasTruth && { name: "Average precision", of: (one) => one.ap, show: (one) => [decimal(one.ap), bar(one.ap)] },
  { name: "Rests on", of: (one) => one.rests_on.join(", "), show: (one) => one.rests_on.join(", "), isText: true },
  { name: "Matches", of: (one) => one.matches, show: (one) => count(one.matches) },
  { name: "Tags right", of: (one) => one.tag_precision?.[1], show: (one) => [shares(one.tag_precision), bar(one.tag_precision?.[1])] },
  { name: "Share found", of: (one) => one.share_found?.[1], show: (one) => shares(one.share_found) },
  { name: "Verdict", of: (one) => one.verdict, show: (one) => one.verdict && badge(one.verdict), isText: true },
  { name: "P@10 by your marks", of: (one) => reviewedPrecision(one, 10), show: (one) => percent(reviewedPrecision(one, 10)) },
].filter(Boolean);
const table = { search: "", column: columns[hasTruth ? 1 : 2], descending: true, rows: ROWS_AT_ONCE };

const isFound = (name) => plain(name).includes(plain(table.search.trim()));

function listed() {
  const { column, descending } = table;
  const compare = column.isText ? byName : (a, b) => a - b;
  return page.concepts
    .filter((one) => isFound(one.name))
    .map((one) => [column.of(one), one])
    .sort(([a], [b]) => (a == null || b == null ? (a == null) - (b == null) : compare(a, b) * (descending ? -1 : 1)))
    .map(([, one]) => one);
}

function overview() {
  const place = h("div");
  const draw = () => place.replaceChildren(...conceptTable(draw), ...skippedTable());
  const search = h("input", { id: "search", type: "search", placeholder: "Search concepts  ( / )", "aria-label": "Search concepts", value: table.search });
  search.oninput = () => {
    Object.assign(table, { search: search.value, rows: ROWS_AT_ONCE });
    draw();
  };
  search.onkeydown = (event) => {
    if (event.key === "Enter") place.querySelector("td a")?.click();
  };
  draw();
  const reviewed = page.concepts.map((one) => reviewedPrecision(one, 10)).filter((value) => value != null);
  return [
    h("div", { class: "row" }, h("h1", {}, "Detectors"), search),
    h("div", { class: "figures" },
      figure(count(page.concepts.length), `detectors (method: ${page.method})`),
      figure(count(page.figures.items), "items scored"),
      hasTruth && figure(decimal(page.figures.map), "mean average precision"),
      hasTruth && figure(percent(page.figures.p_at_10), "P@10"),
      page.concepts.some((one) => one.verdict) && figure(count(page.concepts.filter((one) => one.verdict === "good").length), "judged good"),
      reviewed.length && figure(percent(mean(reviewed)), `P@10 by your marks, ${count(reviewed.length)} reviewed`)),
    place,
    ...(page.notes.length ? [h("h2", {}, "Notes"), ...page.notes.map((note) => hint(...withCode(note)))] : []),
  ];
}

function conceptTable(draw) {
  const concepts = listed();
  const heading = (column) => {
    const order = column === table.column ? (table.descending ? "descending" : "ascending") : null;
    const sort = () => {
      Object.assign(table, { column, descending: order ? !table.descending : !column.isText });
      draw();
      document.querySelector("th[aria-sort] button").focus();
    };
    return h("th", { "aria-sort": order, class: column.isText ? null : "number" }, h("button", { onclick: sort }, column.name));
  };
  const row = (one) =>
    h("tr", {},
      columns.map((column) => h("td", { class: column.isText ? null : "number" }, column.show(one))),
      page.pictures.length && h("td", { class: "strip" }, (one.cards.top ?? []).slice(0, 6).map(picture)));
  const more = () => {
    table.rows *= 3;
    draw();
  };
  if (!concepts.length) return [hint("No detector has that in its name.")];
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
  const rows = skipped.slice(0, table.rows).map(([name, reason]) => h("tr", {}, h("td", {}, name), h("td", {}, reason)));
  return [
    h("h2", {}, `Skipped: ${count(skipped.length)}`),
    skipped.length > rows.length ? hint(`The first ${rows.length}. Search for the others.`) : "",
    h("table", { id: "skipped" }, h("thead", {}, h("tr", {}, h("th", {}, "Concept"), h("th", {}, "Why"))), h("tbody", {}, rows)),
  ];
}
