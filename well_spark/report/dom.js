// The data, and small helpers. Text enters the page through text nodes and attributes alone.
const page = JSON.parse(document.getElementById("data").textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}
const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const count = (value) => value.toLocaleString("en");
const percent = (value) => (value == null ? "–" : `${Math.round(100 * value)}%`);
const decimal = (value) => (value == null ? "–" : value.toFixed(3));
const mean = (values) => (values.length ? values.reduce((a, b) => a + b) / values.length : null);
const link = (concept, text = concept.name) => h("a", { href: `#${encodeURIComponent(concept.name)}` }, text);
const hint = (...children) => h("p", { class: "quiet" }, ...children);
const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));
const figure = (value, name) => h("div", { class: "figure" }, h("b", {}, value), h("span", { class: "quiet" }, name));
const bar = (share) => share != null && h("span", { class: "bar", style: `--share: ${100 * share}%` });
const picture = (card) =>
  card.picture != null && h("img", { src: `data:image/webp;base64,${page.pictures[card.picture]}`, alt: "" });
const interval = ({ low, high }) => (low == null ? "unknown" : `${low.toFixed(2)} to ${high.toFixed(2)}`);
const shares = (range) => (range ? `${Math.round(100 * range[0])} to ${Math.round(100 * range[2])}%` : "unknown");
const badge = (verdict) => h("span", { class: "badge", "data-verdict": verdict }, verdict);
const verdictView = ({ verdict }) => h("p", { class: "verdict" }, badge(verdict), " ", ...withCode(page.remedies[verdict]));

function clock(seconds) {
  const [minutes, two] = [Math.floor(seconds / 60), (value) => String(Math.floor(value % 60)).padStart(2, "0")];
  return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes)}`}:${two(seconds)}`;
}
const span = ({ start, end }) => (end > start ? `${clock(start)}–${clock(Math.ceil(end))}` : clock(start));
