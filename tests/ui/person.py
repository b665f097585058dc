"""A person who acts at random on the review page, and checks it against a model of what they meant."""

import time

from tests.browsers import RIGHT, until
from tests.reviewing import ready, rows_in
from tests.ui.shop import COLOURS

DECK = [*["key"] * 4, *["tap"] * 2, *["undo"] * 3, "skip", "doubled", "typing", "move", "concept", "outage", "kill"]
CARDS = """[...document.querySelectorAll(".card")].map((one) => ({
  ...one.dataset, isCurrent: one.matches("[aria-current], .large"),
  pressed: [...one.querySelectorAll("[aria-pressed=true]")].map((button) => button.value || button.dataset.answer),
}))"""
# The echo is made at once, so that a busy machine cannot make two deliberate presses of it.
ECHO = """void addEventListener("keydown", ({ key }) => {
  const echo = new KeyboardEvent("keydown", { key, bubbles: true });
  setTimeout(() => document.body.dispatchEvent(echo));
}, { capture: true, once: true })"""


class Person:
    """Remembers the labels that they mean, by id and concept, and those before each of their actions."""

    def __init__(self, tab, server, path, rng):
        self.tab, self.server, self.path, self.rng = tab, server, path, rng
        self.labels, self.done, self.offline_for = {}, [], 0

    def look(self):
        """The screen shows what was meant, and the file holds just that whenever the page says that all is saved."""
        time.sleep(0.26)  # or the next press might be a doubled one
        if not self.offline_for:
            until(lambda: self.tab.text("#status").endswith(" saved") and not self.tab.texts("#notices .failing"))
        ready(self.tab)
        self.cards = self.tab.ask(CARDS)
        self.card = next(card for card in self.cards if card["isCurrent"])
        for card in self.cards:
            assert [one for one in card["pressed"] if one != "skip"] == self.buttons(card["id"], card["concept"])
        if (status := self.tab.text("#status")).endswith(" saved"):
            meant = sorted([*pair, str(label)] for pair, label in self.labels.items())
            assert (sorted(rows_in(self.path)), status) == (meant, f"{len(meant)} saved")

    def buttons(self, item, concept):
        labels = {name: self.labels.get((item, name)) for name in (COLOURS if concept in COLOURS else [concept])}
        if concept in COLOURS and {*labels.values()} == {0}:
            return ["none"]
        return [name for name in labels if labels[name]] or ["no"] * (labels[concept] == 0)

    def choose(self, card):
        """Means an answer, and returns its key and its button."""
        item, concept, before = card["id"], card["concept"], dict(self.labels)
        members = COLOURS if concept in COLOURS else []
        key = self.rng.choice("yn0123" if members else "yn")
        if key == "n":
            earlier = [changed for pair, _, changed in self.done if pair == (item, concept) and changed]
            self.labels = {pair: label for pair, label in before.items() if pair not in (earlier or [()])[-1]}
            self.labels[item, concept], button = 0, "[data-answer=no]"
        elif key == "0":
            self.labels |= {(item, name): 0 for name in members}
            button = "[data-answer=none]"
        else:
            self.labels |= {(item, name): 0 for name in members if name == concept or before.get((item, name))}
            self.labels[item, concept if key == "y" else members[int(key) - 1]] = 1
            button = (
                "[data-answer=yes]" if not members else f"[value={concept if key == 'y' else members[int(key) - 1]}]"
            )
        if changed := {pair for pair in {*before, *self.labels} if before.get(pair) != self.labels.get(pair)}:
            self.done.append(((item, concept), before, changed))
        return key, button

    def press(self, key):
        self.tab.ask("document.querySelector('.card[aria-current], .large').scrollIntoView({block: 'center'})")
        self.tab.press(key)

    def key(self):
        self.press(self.choose(self.card)[0])

    def doubled(self):
        self.tab.ask(ECHO)
        self.key()

    def tap(self):
        card = self.rng.choice(self.cards)
        self.tab.tap(f".card[data-id='{card['id']}'] {self.choose(card)[1]}")

    def skip(self):
        if (pair := (self.card["id"], self.card["concept"])) not in self.labels and "skip" not in self.card["pressed"]:
            self.done.append((pair, dict(self.labels), set()))
        self.press("s")

    def undo(self):
        self.tab.press("u")
        said = until(
            lambda: [text for text in self.tab.texts("#notices p") if text.startswith(("Undone", "There is"))]
        )[0]
        if said == "There is nothing to undo.":
            assert not self.done
        elif not said.endswith("had changed nothing."):
            pair, self.labels, _ = self.done.pop()
            self.look()
            assert (self.card["id"], self.card["concept"]) == pair and pair[0] in said

    def typing(self):
        self.tab.press("/" + "".join(self.rng.choices("ynsu0123", k=5)))
        self.tab.ask("document.activeElement.blur()")

    def move(self):
        self.tab.press(self.rng.choice(["g", RIGHT]))

    def concept(self):
        self.tab.ask("location.hash = arguments[0]", f"#questions?concept={self.rng.choice(['Dog', *COLOURS])}")

    def outage(self):
        self.server.is_down, self.offline_for = True, self.rng.randint(3, 6)

    def kill(self):
        """The server stores an answer and dies before its reply. A new one's link is opened."""
        self.server.is_down, self.server.loses_replies = False, True
        self.key()
        until(lambda: self.tab.text("#status") != "Saving…")
        address, self.offline_for = self.tab.ask("location.hash"), 0
        self.server.restart()
        self.tab.open(self.server.link + address)

    def act(self, name):
        self.look()
        getattr(self, name)()
        if self.offline_for:
            self.offline_for -= 1
            self.server.is_down = bool(self.offline_for)
