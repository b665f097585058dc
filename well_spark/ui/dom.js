// The data, and small helpers. Text enters the page through text nodes and attributes alone.
const page = JSON.parse(document.getElementById("data").textContent);
const DOUBLE_TAP_MS = 350;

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
// A browser goes by the bytes, so this shows WebP too.
const pictureUrl = (base64) => `data:image/jpeg;base64,${base64}`;
const key = (name) => h("kbd", {}, name);
const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
const judgedText = ([model, answers, belief]) => `${counted(answers, "model-labelled answer")} by ${model}, believed ${percent(belief)}`;
const interval = ({ low, high }) => (low == null ? "unknown" : `${low.toFixed(2)} to ${high.toFixed(2)}`);
const shares = (range) => (range ? `${Math.round(100 * range[0])} to ${Math.round(100 * range[2])}%` : "unknown");
const badge = (verdict) => h("span", { class: "badge", "data-verdict": verdict }, verdict);
const verdictView = ({ verdict }) => h("p", { class: "verdict" }, badge(verdict), " ", ...withCode(page.remedies[verdict]));

// As the matcher does, names ignore letter case, accents, spaces, hyphens and the plural.
const letters = (text) => text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f\p{P}\s]/gu, "");
const numberless = (text) => letters(text).replace(/(?<=..)(ies?|ys?|(?<=[sxzo]|[cs]h)es?|(?<!s)s)$/, "");
const isNamed = (name, typed) => numberless(name) === numberless(typed);
const isInName = (name, typed) => letters(name).includes(letters(typed)) || numberless(name).endsWith(numberless(typed));

function clock(seconds) {
  const [minutes, two] = [Math.floor(seconds / 60), (value) => String(Math.floor(value % 60)).padStart(2, "0")];
  return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes)}`}:${two(seconds)}`;
}
const span = ({ start, end }) => (end > start ? `${clock(start)}–${clock(Math.ceil(end))}` : clock(start));

// A video's length as a bar, with its occurrences. A click on it calls `seek` with an occurrence, or with the time there.
function timeline(moments, length, seek) {
  const share = (seconds) => `${(100 * seconds) / (length || 1)}%`;
  const bars = moments.map((one) => h("i", { title: span(one), style: `left: ${share(one.start)}; width: ${share(one.end - one.start)}` }));
  const node = h("div", { class: "timeline", role: "img", "aria-label": `Occurs at ${moments.map(span).join(", ") || "no time"}` }, bars);
  if (seek) node.onclick = (event) => seek(moments[bars.indexOf(event.target)], (length * (event.clientX - node.getBoundingClientRect().left)) / node.clientWidth);
  return node;
}

// The thumbnail at once, and the original in its place if that loads.
function sharpened(thumbnail, original, onFailure) {
  const shown = h("img", { src: thumbnail, alt: "" });
  if (original) h("img", { onload: () => (shown.src = original), onerror: onFailure, src: original });
  return shown;
}

// Shows a picture over the page. Each slide has an `id`, a `thumbnail`, and perhaps a `title`, `details` and an `original`.
function enlarge(slides, at = 0) {
  const [title, details, frame, opened] = [h("b"), h("div", { class: "quiet" }), h("div", { class: "frame" }), performance.now()];
  const button = (name, text, action) => h("button", { "aria-label": name, onclick: (event) => event.timeStamp > opened + DOUBLE_TAP_MS && action() }, text);
  const [previous, next] = [button("Previous", "←", () => step(-1)), button("Next", "→", () => step(1))];
  const step = (by) => {
    const slide = slides[(at = Math.max(0, Math.min(slides.length - 1, at + by)))];
    title.textContent = slide.title ?? slide.id;
    details.textContent = [slides.length > 1 && `${at + 1} of ${slides.length}`, slide.title && slide.id, slide.details].filter(Boolean).join(" · ");
    frame.replaceChildren(sharpened(slide.thumbnail, slide.original));
  };
  const dialog = h("dialog", { "aria-label": "Enlarged picture" },
    h("div", { class: "row" }, h("div", { class: "caption" }, title, details), button("Close", "Close", () => dialog.close())),
    frame, slides.length > 1 && h("nav", {}, previous, next));
  let touched = 0;
  frame.addEventListener("touchstart", (event) => (touched = event.touches.length === 1 ? event.touches[0].clientX : NaN), { passive: true });
  frame.addEventListener("touchend", (event) => {
    const distance = touched - event.changedTouches[0].clientX;
    if (Math.abs(distance) > 60 && visualViewport.scale === 1) step(Math.sign(distance));
  });
  dialog.onkeydown = ({ key }) => {
    if (key === "ArrowLeft" || key === "ArrowRight") step(key === "ArrowLeft" ? -1 : 1);
  };
  // It has an entry in the history, so that Back closes it and stays on the page.
  dialog.onclose = () => (dialog.remove(), history.state?.isEnlarged && history.back());
  history.pushState({ ...history.state, isEnlarged: true }, "");
  step(0);
  document.body.appendChild(dialog).showModal();
}
const forgetEnlarged = () => history.state?.isEnlarged && history.replaceState({ ...history.state, isEnlarged: false }, "");
addEventListener("popstate", () => (forgetEnlarged(), document.querySelector("dialog")?.close()));
forgetEnlarged();

// A key that is typed into a field, a list or a player is never a shortcut.
const isTakingKeys = (node) => node.matches("input, select, video");
const isForPage = (event) => !(event.ctrlKey || event.metaKey || event.altKey || isTakingKeys(event.target) || document.querySelector("dialog[open]"));

// Why an item has its probability: what each part adds to the log odds, the term that matched, and similar training items.
const PARTS = { base: "an average item", pictures: "pictures", motion: "motion", sound: "sound", text: "text", other_concepts: "other concepts" };
function reasonsView(why) {
  const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(1)}`;
  const row = (name, value) => h("tr", {}, h("td", {}, name), h("td", { class: "number" }, value));
  return h("div", { class: "reasons quiet" },
    h("table", {}, Object.entries(PARTS).map(([part, name]) => why[part] && row(name, signed(why[part]))),
      why.log_odds == null ? row("a human label", why.is_tag ? "yes" : "no") : row("log odds", signed(why.log_odds))),
    why.term && h("p", {}, `Its ${why.field ?? "text"} matches “${why.term}”.`),
    why.similar?.length && h("p", {}, "Most like it in training: ",
      why.similar.map((one) => `${one.title ? `“${one.title.slice(0, 40)}”` : one.id}${one.is_labelled ? " (labelled)" : ""}`).join(", ")));
}
