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
const hint = (...children) => h("p", { class: "quiet" }, ...children);
const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));
const figure = (value, name) => h("div", { class: "figure" }, h("b", {}, value), h("span", { class: "quiet" }, name));
const bar = (share) => share != null && h("span", { class: "bar", style: `--share: ${100 * share}%` });
const webp = (base64) => `data:image/webp;base64,${base64}`;
const key = (name) => h("kbd", {}, name);
const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
const judgedText = ([model, answers, belief]) => `${counted(answers, "model-labelled answer")} by ${model}, believed ${percent(belief)}`;
const interval = ({ low, high }) => (low == null ? "unknown" : `${low.toFixed(2)} to ${high.toFixed(2)}`);
const shares = (range) => (range ? `${Math.round(100 * range[0])} to ${Math.round(100 * range[2])}%` : "unknown");
const badge = (verdict) => h("span", { class: "badge", "data-verdict": verdict }, verdict);
const verdictView = ({ verdict }) => h("p", { class: "verdict" }, badge(verdict), " ", ...withCode(page.remedies[verdict]));

function clock(seconds) {
  const [minutes, two] = [Math.floor(seconds / 60), (value) => String(Math.floor(value % 60)).padStart(2, "0")];
  return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes)}`}:${two(seconds)}`;
}
const span = ({ start, end }) => (end > start ? `${clock(start)}–${clock(Math.ceil(end))}` : clock(start));

// A video's length as a bar, with its occurrences. A click on it calls `seek` with an occurrence, or with the time there.
function timeline(moments, length, seek) {
  const share = (seconds) => `${(100 * seconds) / (length || 1)}%`;
  const marks = moments.map((one) => h("i", { title: span(one), style: `left: ${share(one.start)}; width: ${share(one.end - one.start)}` }));
  const node = h("div", { class: "timeline", role: "img", "aria-label": `Occurs at ${moments.map(span).join(", ") || "no time"}` }, marks);
  if (seek) node.onclick = (event) => seek(moments[marks.indexOf(event.target)], (length * event.offsetX) / node.clientWidth);
  return node;
}

// The thumbnail at once, and the original in its place if that loads.
function sharpened(thumbnail, original, onFailure) {
  const shown = h("img", { src: thumbnail, alt: "" });
  if (original) h("img", { onload: () => (shown.src = original), onerror: onFailure, src: original });
  return shown;
}

function enlarge(thumbnail, original, caption) {
  const dialog = h("dialog", { "aria-label": caption, onclick: () => dialog.close(), onclose: () => dialog.remove() },
    h("div", { class: "row" }, h("b", {}, caption), h("button", {}, "Close")),
    sharpened(thumbnail, original));
  document.body.append(dialog);
  dialog.showModal();
}
const isForPage = (event) =>
  !(event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select") || document.querySelector("dialog[open]"));
