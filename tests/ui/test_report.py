"""The report in a real browser."""

import base64
import csv
import re
import shutil
import time
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import well_spark
from tests.browsers import DESKTOP, ENTER, ESCAPE, PHONE, RIGHT, until
from tests.footage import encoded, framed, shape_of_framed
from well_spark.learning.metrics import Iteration
from well_spark.media.pictures import thumbnail
from well_spark.ui.report.page import Card, Concept, Item, Page, Term, render

ROOT = Path(__file__).parents[2]
MARKUP = "</script><img src=x onerror=\"document.title='run'\"><!-- $data"
ROCK = "rock & roll (live)"


def written(path, concepts, items=(), pictures=()):
    pictures = [base64.b64encode(one).decode() for one in pictures]
    rest = {"notes": [MARKUP], "skipped": {"<i>unicorn": MARKUP}, "figures": {"items": 1}, "method": "well"}
    path.write_text(render(Page(output="out", concepts=concepts, items=items, pictures=pictures, **rest)), "utf-8")
    return path


def names(tab):
    return tab.texts("#concepts tbody td:first-child")


def test_the_overview_sorts_and_filters_by_aliases_too_and_a_reload_keeps_both(finished, tab):
    tab.open(finished.output / "report.html")
    measured = finished.json("evaluation.json")["concepts"]
    assert names(tab) == sorted(measured, key=lambda name: -measured[name]["ap"])
    assert "unicorn0 matches" in tab.text("#skipped")
    tab.click("th button", "Concept")
    assert names(tab) == ["Dog", "makingPizza", ROCK]
    tab.click("th button", "Concept")
    tab.press("/I")
    tab.reload()
    assert (names(tab), tab.each("#search", "one.value")) == ([ROCK, "makingPizza"], ["I"])
    tab.click("td a", ROCK)
    tab.reload()
    tab.press(ESCAPE)
    until(lambda: names(tab) == [ROCK, "makingPizza"])
    tab.find("#search").clear()
    tab.press("/Concer")
    assert names(tab) == [ROCK]
    tab.press(ENTER)
    tab.shows("#terms", "concert")
    best = pd.read_parquet(finished.output / "scores").query("concept == @ROCK").nlargest(10, "score")
    assert tab.each("#top .card", "one.dataset.id")[:10] == best["id"].tolist()


def test_measured_figures_stand_in_place_of_estimates(finished, tab):
    tab.open(finished.output / "report.html")
    dog = finished.json("evaluation.json")["concepts"]["Dog"]
    right, found = (f"{int(100 * dog[name] + 0.5)}%" for name in ("precision", "recall"))
    cells = [tab.texts(f"td[data-name='{name}']") for name in ("Tags right", "Share found", "Verdict")]
    assert [column[names(tab).index("Dog")] for column in cells] == [right, found, dog["verdict"]]
    assert "estimates" not in tab.text("main p")
    tab.click("td a", "Dog")
    tab.shows(".figures", f"{right}of its {dog['tags']} tags right (measured)")
    assert [text for text in tab.texts(".figure") if "estimate" in text and "matches" not in text] == []


def test_a_card_says_why_and_the_overview_lists_the_mistakes(finished, tab):
    tab.open(finished.output / "report.html")
    misses = finished.json("evaluation.json")["misses"]
    assert tab.texts("#misses td:first-child") == [one["id"] for one in misses] != []
    tab.click("td a", "Dog")
    tab.click("#top summary")
    why = well_spark.open(finished.output).explain(tab.each("#top .card", "one.dataset.id")[0], "Dog").iloc[0]
    shown = tab.text("#top .reasons").replace("−", "-")
    assert float(re.search(r"pictures\s*(\S+?\.\d)", shown)[1]) == pytest.approx(why["pictures"], abs=0.06)
    assert "Most like it in training" in shown


def test_the_report_takes_keeps_and_counts_no_labels(finished, tab):
    """So none is overwritten after a reload, missing from a download, or counted into a P@10."""
    tab.open(f"{(finished.output / 'report.html').as_uri()}#Dog")
    before = tab.ask("[document.body.innerHTML, localStorage.length]")
    tab.click(".card")
    tab.press("ynu")
    tab.reload()
    tab.press("y")
    assert tab.ask("[document.body.innerHTML, localStorage.length]") == before
    assert tab.texts("button, [download]") == []
    assert "well-spark review" in tab.text("#questions")
    tab.press(ESCAPE)
    tab.shows("h1", "Detectors")
    assert "your labels" not in tab.text("main")


@pytest.mark.drill
def test_the_changelog_recovers_labels_that_only_the_browser_has(tab, tmp_path):
    tab.open(report := Path(shutil.copy(ROOT / "tests/released/format2/tables/output/report.html", tmp_path)))
    tab.click("td a", "Dog")
    tab.find(".card:focus")
    ids, output = tab.each(".card", "one.title.split('\\n')[0]"), tab.ask("JSON.parse(data.textContent).output")
    tab.press("yn")
    rest = {"notes": [], "skipped": {}, "figures": {"items": 1}, "concepts": [], "items": [], "pictures": []}
    report.write_text(render(Page(output=output, method="well", **rest)), "utf-8")
    tab.open(report)
    line = re.search(r"^ *(copy\(.*localStorage.*)$", (ROOT / "CHANGELOG.md").read_text(), re.M)[1]
    rows = list(csv.reader(tab.ask(f"((copy) => {line})((text) => text)").splitlines()))
    assert rows == [["id", "concept", "label"], [ids[0], "Dog", "1"], [ids[1], "Dog", "0"]]


def test_captions_hold_for_their_cards_and_curves_have_a_legend(finished, tab, tmp_path):
    tab.open(f"{(finished.output / 'report.html').as_uri()}#Dog")
    audit = pd.read_parquet(finished.output / "audit").query("concept == 'Dog'").set_index("id")
    doubted = tab.each("#distrusted .card", "[one.dataset.id, one.querySelector('footer').textContent]")
    assert doubted
    for item, footer in doubted:
        weight, chance = map(float, re.fullmatch(r"weight (\S+) · (\d+)% likely right", footer).groups())
        assert (weight, chance / 100) == pytest.approx(audit.loc[item, ["weight", "plausibility"]].tolist(), abs=0.006)
        assert min(weight, chance / 100) <= 0.5
    assert tab.texts("#ladder h2") == ["From easy to hard"]
    kept = pd.read_parquet(finished.output / "history").query("concept == 'Dog' and chosen")["iteration"].item()
    assert tab.texts(".legend span")[1] == f"the one that was kept: iteration {kept}"
    assert tab.each(".chart", "[one.querySelectorAll('circle').length, /iteration$/.test(one.textContent)]") == (
        [[1, True]] * 6
    )

    curves = {name: [0, 1] for name in ("iteration", *Iteration._fields)}
    cards = {"top": [Card(item=0, value=0.0)], "ladder": [Card(item=0, value=1.0)] * 3}
    concept = Concept(
        name="a", matches=3, stopped_at=2, cards=cards, curves=curves, marks=1, judged=("Smol", 30, 0.62, 0.1)
    )
    tab.open(f"{written(tmp_path / 'report.html', [concept], [Item(id='x')]).as_uri()}#a")
    assert "the same weight" in tab.text("#ladder p")
    assert "that you labelled" in tab.text("#top p")
    assert (len(tab.texts(".legend span")), tab.texts("circle")) == (1, [])
    assert "30 model-labelled answers by Smol, believed 62%" in tab.text("#judged")


def test_pictures_are_whole_and_can_be_enlarged_and_a_phone_shows_all(tab, tmp_path):
    (tall := framed((300, 900))).save(tmp_path / "a #1.png")
    items = [Item(id="a", title=MARKUP, file=(tmp_path / "a #1.png").as_uri()), Item(id="b" * 200, file="file:///gone")]
    estimates = {"verdict": "too little evidence", "tag_precision": (0.1, 0.5, 0.9), "rests_on": ["matches", "judge"]}
    concept = Concept(
        name=(name := f"<b>{'long' * 30}"),
        matches=1,
        stopped_at=0,
        cards={"top": [Card(item=at % 2, picture=at % 2) for at in range(6)]},
        terms=[Term(term="term" * 30, matcher="exact", labels=10**6, weight=1)],
        curves={name: [0, 1] for name in ("iteration", *Iteration._fields)},
        **estimates,
    )
    thumbnails = [thumbnail(tall), encoded(framed((900, 300)).resize((192, 64)), "WEBP")]  # as earlier outputs hold
    tab.open(written(tmp_path / "report.html", [concept], items, thumbnails))
    assert shape_of_framed(tab.seen(".strip img:nth-child(2)").resize((132, 132), 0)) == pytest.approx((132, 44), abs=7)
    for size in (DESKTOP, (950, 700), PHONE):
        tab.resize(size)
        assert tab.overflow() == 0
    tab.tap("th button", "Matches")
    assert tab.texts("th[aria-sort]") == ["Matches"]
    tab.tap("td a")
    tab.shows("h1", name)
    assert (tab.overflow(), tab.texts(".card b")[0], tab.ask("document.title")) == (0, MARKUP, f"{name} · well-spark")
    for at, ratio, pixels in ((1, 1 / 3, 300), (2, 3, 192)):  # the second has only its thumbnail
        small = shape_of_framed(tab.seen(picture := f".card:nth-child({at}) img"))
        tab.tap(picture)
        until(lambda pixels=pixels: tab.each("dialog img", "one.naturalWidth") == [pixels])
        large = shape_of_framed(tab.seen("dialog img"))
        assert (small[0] / small[1], large[0] / large[1]) == pytest.approx((ratio, ratio), rel=0.1)
        assert large[0] > 1.9 * small[0]
        time.sleep(0.4)
        tab.tap("dialog button")
        until(lambda: not tab.texts("dialog"))


@pytest.mark.drill
def test_the_tags_are_counted_and_shown_as_the_export_has_them_and_a_group_is_named(shop, tab, tmp_path):
    output = shutil.copytree(shop.output, tmp_path / "out")
    keys = f"output={output}", "truth=null", "export.precision=null"
    assert shop.run("report", *keys) == shop.run("export", str(tmp_path / "tags.parquet"), *keys) == 0
    tags = pd.read_parquet(tmp_path / "tags.parquet")
    tab.open(output / "report.html")
    counts = dict(zip(names(tab), map(int, tab.texts("td[data-name=Tags]")), strict=True))
    assert (counts, "600items have a picture" in tab.text(".figures")) == (Counter(tags["concept"]), True)
    tab.press("/colour")
    assert (sorted(names(tab)), {*tab.texts("td[data-name=Group]")}) == (["blue", "green", "red"], {"colour"})
    tab.click("td a", "red")
    tab.shows("#group", "“colour”")
    shown = tab.each("#top .card", "[one.querySelector('.source').textContent, !!one.querySelector('.tag')]")
    assert shown == [[item, item in {*tags.query("concept == 'red'")["id"]}] for item, _ in shown] != []


def test_names_are_found_as_the_matcher_finds_them_and_paths_form_a_tree(tab, tmp_path):
    listed = [
        "footwear > heels > stilettos",
        "formal shoes",
        "Footwear > heels",
        "push-ups",
        "a > b",
        "footwear",
        "shoes",
    ]
    listed += ["footwear>boots", *(f"other {at}" for at in range(60))]
    concepts = [Concept(name=name, matches=100 - at, stopped_at=0) for at, name in enumerate(listed)]
    tab.open(written(tmp_path / "report.html", concepts))
    assert names(tab)[:8] == ["formal shoes", "push-ups", "a > b", "footwear", "heels", "stilettos", "boots", "shoes"]
    assert tab.each(".branch", "one.style.getPropertyValue('--depth').trim()") == ["1", "2", "1"]
    tab.click("#tree")
    assert names(tab) == listed
    tab.click("td a", "other 50")
    tab.shows("h1", "other 50")
    tab.driver.back()
    assert 0 < tab.ask("arguments[0].getBoundingClientRect().top", tab.find("td a", "other 50")) < DESKTOP[1]
    for typed, name in [("pushups", "push-ups"), ("Push Up", "push-ups"), ("shoes", "shoes"), ("heel", listed[2])]:
        tab.find("#search").clear()
        tab.find("#search").send_keys(typed, ENTER)
        until(lambda name=name: tab.text("h1") == name)
        tab.press(ESCAPE)


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_card_names_its_video_and_the_enlarged_view_steps_and_closes_on_back(tab, tmp_path, size):
    items = [Item(id=f"v{at}", title="a long title " * 20, name=f"clip {at}.mp4") for at in range(3)]
    span = {"time": 62, "start": 61, "end": 65, "length": 100, "moments": [(61, 65)], "picture": 0, "value": 0.5}
    cards = [Card(item=at, reaches=at < 2, is_tag=at < 2, **span) for at in range(3)]
    concept = Concept(name="a", matches=1, stopped_at=0, least=0.43, cards={"top": cards})
    tab.resize(size)
    tab.open(f"{written(tmp_path / 'report.html', [concept], items, [thumbnail(framed((300, 200)))]).as_uri()}#a")
    assert tab.texts(".card:first-child .source") == ["v0", "clip 0.mp4"]
    assert (tab.texts(".threshold"), tab.each(".threshold + .card", "one.dataset.id")) == (
        ["Below the threshold of 43%"],
        ["v2"],
    )
    tab.tap(".card img", times=2)
    tab.press(RIGHT)
    tab.shows("dialog", "2 of 3 · v1 · clip 1.mp4 · 1:01–1:05")
    assert tab.each(
        "dialog .caption", "one.scrollHeight <= one.clientHeight && one.scrollWidth <= one.clientWidth"
    ) == [True]
    tab.driver.back()
    until(lambda: not tab.texts("dialog"))
    assert tab.text("h1") == "a"


@pytest.mark.drill
def test_thousands_of_concepts_are_drawn_a_part_at_a_time(tab, tmp_path):
    cards = {"top": [Card(item=0, value=0.5)] * 10}
    concepts = [Concept(name=f"café {at}", matches=at, precision=0.5, stopped_at=0, cards=cards) for at in range(5000)]
    tab.open(written(tmp_path / "report.html", concepts, [Item(id="a")]))
    assert names(tab) == [f"café {at}" for at in range(4999, 4899, -1)]
    tab.click("#more")
    assert len(names(tab)) == 300
    tab.press("/cafe 1234")
    assert names(tab) == ["café 1234"]
