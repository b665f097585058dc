// Which view is shown, and the keyboard.
function show() {
  const concept = page.concepts.find((one) => `#${encodeURIComponent(one.name)}` === location.hash);
  document.title = `${concept?.name ?? "Detectors"} · well-spark`;
  document.getElementById("view").replaceChildren(...(concept ? conceptView(concept) : overview()));
  document.querySelector("dialog")?.close();
  scrollTo(0, 0);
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
addEventListener("hashchange", show);
show();
