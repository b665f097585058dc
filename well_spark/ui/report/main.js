// Which view is shown, and the keyboard.
let isOverview = false;

function show() {
  const concept = page.concepts.find((one) => `#${encodeURIComponent(one.name)}` === location.hash);
  if (isOverview) table.scroll = scrollY;
  isOverview = !concept;
  document.title = `${concept?.name ?? "Detectors"} · well-spark`;
  document.getElementById("view").replaceChildren(...(concept ? conceptView(concept) : overview()));
  scrollTo(0, concept ? 0 : table.scroll);
  rememberTable();
}

addEventListener("keydown", (event) => {
  const action = {
    "[": () => document.getElementById("previous")?.click(),
    "]": () => document.getElementById("next")?.click(),
    "/": () => document.getElementById("search")?.focus(),
    Escape: () => (location.hash = ""),
  }[event.key];
  if (!(action && isForPage(event))) return;
  event.preventDefault();
  action();
});
document.getElementById("output").textContent = page.output.split("/").slice(-2).join("/");
history.scrollRestoration = "manual";
addEventListener("scrollend", () => isOverview && ((table.scroll = scrollY), rememberTable()));
addEventListener("hashchange", show);
show();
