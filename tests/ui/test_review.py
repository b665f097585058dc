"""The review page in a real browser."""

import http.client
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
import pytest
from pyarrow.fs import copy_files
from scipy.stats import beta

from benchmarks.measuring import bucket, servers
from tests.browsers import DESKTOP, ENTER, ESCAPE, PHONE, RIGHT, SMALL_PHONE, until
from tests.collection import make_collection, write_csv, write_features
from tests.footage import shape_of_framed
from tests.judges import completion, mock_server
from tests.reviewing import answer, current, ready, reviewing, rows_in, stored, visit
from tests.ui.person import DECK, Person
from tests.ui.shop import COLOURS, MARKUP, NAME
from tests.webhdfs import webhdfs
from well_spark import Detectors
from well_spark.config.loading import load_config
from well_spark.pipeline.reading import reading_job
from well_spark.query.results import Results
from well_spark.stages.judge.answers import Answer, add, questions_for
from well_spark.ui.review.session import ReviewSession, View

HEADER = ["id", "concept", "label"]


def search(tab, query):
    tab.press(f"/{query}{ENTER}")
    tab.shows("h1", query)
    return ready(tab)


@pytest.mark.drill
def test_an_answer_on_a_search_result_goes_to_no_concept_but_the_one_that_is_shown(shop, server, human_labels, tab):
    visit(tab, server.link, concept="makingPizza")
    found = search(tab, "dog AND red")
    tab.press("y")
    tab.shows("#notices", "First choose the concept")
    assert tab.texts("[data-answer]") == []
    tab.press(RIGHT)
    tab.click("#target input")
    tab.press(f"yuny{ENTER}")
    tab.find("#target input:invalid").clear()
    tab.find("#target input").send_keys(f"Red{ENTER}")
    tab.find(".card[data-concept=red]")
    assert (ready(tab), current(tab)) == (found, found[1])
    tab.press("y")
    dogs = search(tab, "DOG")
    assert np.mean([shop.shows[int(item[1:]), 0] for item in dogs]) > 0.9
    assert tab.each("#target input", "one.value") == ["Dog"]
    tab.press("n")
    assert stored(tab, human_labels, 2) == [[found[1], "red", "1"], [dogs[0], "Dog", "0"]]


@pytest.mark.parametrize(
    ("seed", "decks", "size"),
    [(0, 1, DESKTOP), *(pytest.param(*one, marks=pytest.mark.drill) for one in [(1, 5, DESKTOP), (2, 5, PHONE)])],
    ids=["short", "desktop", "phone"],
)
def test_the_file_holds_exactly_what_the_screen_showed_as_saved(server, human_labels, tab, seed, decks, size):
    tab.resize(size)
    visit(tab, server.link, concept="red")
    person = Person(tab, server, human_labels, rng := random.Random(seed))
    for name in rng.sample(DECK * decks, len(DECK) * decks):
        person.act(name)
    server.is_down, person.offline_for = False, 0
    person.look()
    assert person.labels


def test_a_key_while_the_next_picture_is_on_its_way_labels_nothing_and_the_page_is_seen_to_be_busy(
    server, human_labels, tab
):
    visit(tab, server.link, concept="Dog")
    with server.holding("/cards"):
        tab.click("#concepts b", "makingPizza")
        until(lambda: float(tab.each("#view", "getComputedStyle(one).opacity")[0]) < 0.5)
        tab.press("y")
        tab.shows("#notices", "Not labelled")
    tab.shows("h1", "makingPizza")
    tab.press("g")
    first = ready(tab)
    until(lambda: tab.each("#view", "getComputedStyle(one).opacity") == ["1"])
    with server.holding("/picture"):
        tab.ask("void (HTMLImageElement.prototype.decode = () => new Promise((done) => (window.drawn = done)))")
        tab.press("yn")
        tab.shows("#notices", "Not labelled")
        tab.ask("drawn()")
        second = ready(tab)  # by its thumbnail, and never by the picture before it
        assert tab.each(".card img", "one.src.startsWith('data:')") == [True]
        tab.press("n")
    assert stored(tab, human_labels, 2) == [[*first, "makingPizza", "1"], [*second, "makingPizza", "0"]]


def test_a_phone_answers_skips_enlarges_and_undoes_by_touch_and_a_double_tap_counts_once(server, human_labels, tab):
    tab.resize(PHONE)
    visit(tab, server.link, concept="Dog")
    tab.find("#concepts select option[value*=bold]").click()
    tab.shows("h1", NAME)
    assert (tab.texts(".card b"), tab.ask("document.title")) == ([MARKUP], f"{NAME} · well-spark review")
    assert (tab.overflow(), min(tab.each(".card button, .tools button:not([hidden])", "one.offsetHeight"))) == (0, 40)
    skipped = ready(tab)
    tab.tap(".card button", "Skip")
    tab.ask("addEventListener('click', (event) => (window.taps ??= []).push(event.timeStamp))")
    for _ in range(5):  # a busy machine may make two single taps of it
        shown = ready(tab)
        tab.tap(".card button", "Yes", times=2)
        if np.diff(until(lambda: tab.ask("window.taps?.length === 2 && taps.splice(0)")))[0] < 350:
            break
        while tab.text("#status") != "0 saved":
            tab.tap("#undo")
            time.sleep(1)
        tab.ask("taps.splice(0)")
    assert (stored(tab, human_labels, 1), shown != skipped) == ([[*shown, NAME, "1"]], True)
    tab.tap("#undo")
    assert (stored(tab, human_labels, 0), ready(tab)) == ([], shown)

    sizes = [shape_of_framed(tab.seen(".card img"))]
    tab.tap(".card img")
    until(lambda: tab.each("dialog img", "one.naturalHeight") == [300])
    sizes.append(shape_of_framed(tab.seen("dialog img")))
    tab.press("y")
    time.sleep(0.4)
    tab.tap("dialog button")
    until(lambda: not tab.texts("dialog"))
    tab.tap("#toggle")
    round_before = ready(tab)
    sizes.append(shape_of_framed(tab.seen(".card img")))
    assert [height / width for width, height in sizes] == pytest.approx([3] * 3, rel=0.1)
    assert sizes[1][1] > 1.5 * sizes[0][1]
    tab.tap("#options")
    assert tab.overflow() == 0
    tab.tap("#options")
    ready(tab)
    tab.tap("#rest")
    until(lambda: not set(ready(tab)) & set(round_before))
    assert stored(tab, human_labels, 0) == []


def test_undo_takes_back_the_last_action_whatever_it_was_and_needs_no_server(server, human_labels, tab):
    first = visit(tab, server.link, concept="Dog")
    answer(tab, "ysu")
    tab.shows("#notices", f"Undone: “skip” for “{MARKUP[:40]}…” ({first[1]})")
    assert (current(tab), tab.texts("[aria-pressed=true]")) == (first[1], ["Yes"])
    tab.press("nynyn")
    stored(tab, human_labels, 6)
    server.is_down = True
    answer(tab, "ynyn")
    tab.shows("#status", "4 unsent")
    tab.click("#notices .failing .clear")
    server.is_down = False
    tab.shows("#figures", "10 human labels")  # the round that ended offline has moved on
    tab.reload()
    assert not set(first) & set(ready(tab))

    server.is_down = True
    answer(tab, "uy")
    assert (ready(tab), tab.texts("[aria-pressed=true]")) == ([first[-1]], ["Yes"])
    server.is_down = False
    assert stored(tab, human_labels, 10) == [
        [item, "Dog", label] for item, label in zip(first, "1010101011", strict=True)
    ]
    assert tab.texts("#notices .failing") == []


def test_a_colleagues_row_is_never_rewritten_and_is_shown_before_it_is_overruled(shop, server, human_labels, tab):
    write_csv(human_labels, [*HEADER, "note"], []).chmod(0o660)
    first, second, *_ = visit(tab, server.link, concept="Dog")
    theirs = [[first, "dog", "0", "a wolf?"], [second, "Dog", "0", ""]]
    write_csv(human_labels, [*HEADER, "note"], theirs)
    tab.press("y")
    tab.shows("#notices .failing", "Someone else has labelled it as not Dog")
    assert (len(stored(tab, human_labels, 2)), tab.texts("[aria-pressed=true]")) == (2, ["No"])
    answer(tab, "n")  # both agree
    tab.shows(".card:nth-child(2) .said", "Earlier answer: not Dog.")
    for at in (1, 2):
        ready(tab)
        tab.click(yes := f".card:nth-child({at}) [data-answer=yes]")
        tab.shows("#notices", "It was labelled as not Dog before")
        assert tab.texts(f".card:nth-child({at}) [aria-pressed=true]") == ["No"]
        ready(tab)
        tab.click(yes)
        tab.shows(f".card:nth-child({at}) .said", "not Dog, overruled")
    assert stored(tab, human_labels, 2)[2:] == [[second, "Dog", "1"], [first, "Dog", "1"]]
    answer(tab, "u")
    assert stored(tab, human_labels, 2)[2:] == [[second, "Dog", "0"], [first, "Dog", "1"]]
    table = pd.read_csv(human_labels, dtype=str, keep_default_na=False)
    assert (table.values[:2, :4].tolist(), human_labels.stat().st_mode & 0o777) == (theirs, 0o660)
    assert shop.run("export", str(tags := human_labels.with_name("tags.parquet")), f"trusted={human_labels}") == 0
    assert {*pd.read_parquet(tags).query("concept == 'Dog'")["id"]} & {first, second} == {first}


@pytest.mark.drill
def test_two_tabs_and_two_servers_at_once_lose_nothing(shop, server, human_labels, tab):
    with reviewing(shop.config, f"trusted={human_labels}") as second:
        tabs, names = (tab, tab.another(), tab.another()), ("Dog", "makingPizza", NAME)
        links = server.link, server.link, second.link
        shown = [visit(one, link, concept=name) for one, link, name in zip(tabs, links, names, strict=True)]
        with server.holding("/labels"), second.holding("/labels"):
            for one in tabs:
                one.press("ynyn")
            tabs[1].reload()  # it takes the first tab's unsent answers along, which count once
        for one in tabs:
            one.shows("#status", "saved")
    wanted = [(ids[at], name, "10"[at % 2]) for ids, name in zip(shown, names, strict=True) for at in range(4)]
    assert sorted(map(tuple, rows_in(human_labels))) == sorted(wanted)


def test_a_card_says_why_and_that_stores_nothing(server, human_labels, tab):
    visit(tab, server.link, concept="red")
    tab.click(".card .reason")
    tab.shows(".card .reasons", "log odds")
    assert tab.texts("[aria-pressed=true][data-answer]") == []


def test_a_group_takes_one_choice(server, human_labels, tab):
    first, second, third, *_ = visit(tab, server.link, concept="red")
    assert tab.texts("h1") == ["Which colour is it?"]
    assert tab.texts(".card:first-child footer button") == [*COLOURS, "None of these", "Not red"]
    tab.click(".card [value=blue]")
    tab.press("0")
    ready(tab)
    tab.click(".card [value=green]")
    chosen = [[first, "red", "0"], [first, "blue", "0"], *([second, name, "0"] for name in COLOURS)]
    assert stored(tab, human_labels, 6) == [*chosen, [first, "green", "1"]]
    assert tab.texts("[aria-pressed=true]") == ["green", "None of these"]
    tab.press("u")
    chosen[1][2] = "1"
    assert stored(tab, human_labels, 5) == chosen

    ready(tab)
    tab.click(".card [data-answer=no]")  # it takes back the choice
    del chosen[1]
    assert (stored(tab, human_labels, 4), tab.texts(".card:first-child [aria-pressed=true]")) == (chosen, ["Not red"])

    write_csv(human_labels, HEADER, [*chosen, [third, "green", "1"]])
    tab.click(".card:nth-child(3) [value=red]")
    tab.shows("#notices", "Someone else has labelled it as green")
    assert stored(tab, human_labels, 5) == [*chosen, [third, "green", "1"]]


def test_spot_checks_come_by_rank_give_the_precision_so_far_and_train_nothing(shop, server, human_labels, tab):
    drawn = pd.read_parquet(shop.output / "spot_checks").sort_values("rank")[["id", "concept"]].values.tolist()
    write_csv(human_labels, HEADER, [[*drawn[-1], 1]])  # as a search would find it: it is no fair answer
    visit(tab, server.link, "checks")
    assert tab.each(".card", "[one.dataset.id, one.querySelector('.asked b').textContent]") == drawn[:10]
    for at, key in enumerate("yyny"):
        answer(tab, key)
        stored(tab, human_labels, at + 2)
    assert stored(tab, human_labels, 5)[1:] == [[*pair, label] for pair, label in zip(drawn, "1101", strict=False)]
    low, high = beta(3.5, 1.5).interval(0.8)
    assert tab.text("#precision") == f"Precision so far: 75% (3 of 4 right; 80% interval {100 * low:.0f} to {high:.0%})"
    asked = visit(tab, server.link, concept=(name := drawn[0][1]))
    assert "from 0 human labels" in tab.text("#figures")
    assert not any([item, name] in drawn for item in asked)


@pytest.mark.drill
def test_a_judges_answers_are_model_labelled_and_a_persons_answer_overrules_them(shop, tab, tmp_path):
    output = shutil.copytree(shop.output, tmp_path / "out")
    drawn = pd.read_parquet(output / "spot_checks").sort_values("rank")[["id", "concept"]].values.tolist()
    item = next(one for one in pd.read_parquet(output / "scores")["id"] if [one, "Dog"] not in drawn)
    keys = f"output={output}", f"judge.model={(model := '<i>Smol')}"
    with reading_job(load_config(shop.config, keys)) as job:
        for (*pair, label), kind in [
            *(((*pair, label), "spot check") for pair, label in zip(drawn, [True, True, True, None], strict=False)),
            ((item, "Dog", True), "question"),
        ]:
            add(job.output, Answer(*pair, label, None, model, kind, questions_for(job, pair[1:])[pair[1]], ""))
    with reviewing(shop.config, *keys) as server:
        visit(tab, server.link, "checks")
        assert tab.text("#precision").strip() == "No person has answered yet"
        assert tab.text("#judged").startswith(f"Only by 3 model-labelled answers by {model}: 100% (3 of 3")
        assert (tab.texts(".said:not(:empty)"), stored(tab, output / "trusted.csv", 0)) == (
            ["A model's answer shows after yours."] * 3,
            [],
        )
        tab.press("n")
        tab.shows("#judged", f"With 2 model-labelled answers by {model}: 67% (2 of 3")
        assert tab.texts(".said")[0] == f"Model-labelled {drawn[0][1]}, overruled ({model})"
        assert "0% (0 of 1" in tab.text("#precision")

        visit(tab, server.link, concept="Dog")
        tab.click("#judged a")
        tab.shows("h1", "Model-labelled answers on Dog")
        assert (ready(tab)[0], tab.texts(".said")[0]) == (item, f"Model-labelled Dog ({model})")
        tab.press("n")
        assert stored(tab, output / "trusted.csv", 2) == [[*drawn[0], "0"], [item, "Dog", "0"]]


@pytest.mark.drill
def test_a_search_takes_a_filter_and_an_example_and_finds_more_like_an_item(shop, server, tab):
    with reading_job(load_config(shop.config)) as job:
        expected = partial(Results(job).search, top=30)
        example = visit(tab, server.link, concept="Dog")[1]
        tab.click(".card:nth-child(2) .like")
        tab.shows("h1", f"like {example}")
        assert (ready(tab), tab.each("#target input", "one.value")) == (expected(like=example)["id"].tolist(), ["Dog"])
        tab.click("#options")
        tab.find("#where").send_keys("price < '$100'", ENTER)
        tab.shows("#problem", "no quotes and no currency")
        on_top = "(({ x, y }) => document.elementFromPoint(x + 9, y + 9).id)(one.getBoundingClientRect())"
        assert tab.each("input:focus", on_top) == ["where"]
        tab.click("#problem .clear")
        tab.find("#where").clear()
        tab.find("#query").send_keys("red")
        tab.find("#where").send_keys("price < 100")
        tab.click("#go")
        tab.shows("h1", "where price < 100")
        tab.reload()
        assert ready(tab) == expected("red", like=example, where="price < 100")["id"].tolist()
    assert max(int(item[1:]) for item in ready(tab)) < 100
    tab.driver.back()
    until(lambda: tab.text("h1") == f"Results like {example}")
    tab.press(f"/red AND price<5{ENTER}")
    tab.shows("#problem", "Give that part as “Where”")


def test_each_part_of_a_search_is_shown_and_can_be_cleared_and_a_filter_keeps_the_concept_and_place(server, tab):
    found = visit(tab, server.link, "search", query="red", concept="Dog")
    tab.press(RIGHT * 2)
    tab.click("#options")
    tab.find("#where").send_keys(f"price != {found[0][1:]}", ENTER)
    tab.find("[data-part=where]")
    assert (ready(tab)[:29], current(tab), tab.each(".card", "one.dataset.concept")[0]) == (found[1:], found[2], "Dog")
    tab.press("m")
    tab.shows("[data-part=like]", found[2])
    search(tab, "blue")
    assert tab.each(".part", "one.dataset.part") == ["query", "where"]
    tab.click("[data-part=where] .clear")
    until(lambda: tab.text("h1") == "Results for “blue”")
    assert tab.each("#where, #like", "one.value") == ["", ""]


@pytest.mark.drill
def test_a_large_group_takes_a_typed_name(spark, tab, tmp_path):
    collection, names = make_collection(tmp_path), ["beige", "brown", *(f"tone{letter}" for letter in "abcdefghijklmn")]
    write_csv(
        tmp_path / "metadata.csv", ["id", "title"], [(item, names[at % 16]) for at, item in enumerate(collection.ids)]
    )
    write_features(
        tmp_path / "features.parquet",
        collection.ids,
        4 * np.eye(16)[np.arange(600) % 16] + collection.features[:, :1] / 9,
    )
    (tmp_path / "concepts.txt").write_text("\n".join(["[one of: colour]", *names]))
    assert collection.run("run", "truth=null") == 0
    with reviewing(collection.config) as server:
        first, second, *_ = visit(tab, server.link, concept="tonea")
        assert "1 a choice · 0 none · A another" in tab.text("#keys")
        assert "neither media nor pictures" in tab.text(".missing")
        tab.press(f"abrown{ENTER}")
        tab.shows(".card:first-child .said", "Labelled as brown")
        answer(tab, "1")
        rows = [[first, "tonea", "0"], [first, "brown", "1"], [second, "tonea", "1"]]
        assert stored(tab, collection.output / "trusted.csv", 3) == rows


@pytest.mark.parametrize(
    "view", [{"concept": "red"}, {"kind": "checks"}, {"kind": "search", "query": "red", "where": "price > 9"}], ids=str
)
@pytest.mark.drill
def test_a_small_phone_shows_the_buttons_without_scrolling(server, tab, view):
    tab.resize(SMALL_PHONE)
    visit(tab, server.link, **view)
    assert max(tab.each(".card footer button", "one.getBoundingClientRect().bottom")) <= SMALL_PHONE[1]
    assert (tab.overflow(), tab.ask("scrollY")) == (0, 0)


@pytest.mark.drill
def test_the_page_says_that_a_concept_was_skipped_that_the_server_is_slow_and_that_a_link_is_old(
    server, human_labels, tab
):
    write_csv(human_labels, HEADER, [["x", "unicorn", "1"]])
    first = visit(tab, server.link, concept="unicorn")[0]
    tab.shows("#notices .failing", 'no detector for "unicorn". 0 matches')
    tab.press(ESCAPE)
    assert tab.texts("#notices p") == []
    with server.holding("/labels"):
        tab.press("n")
        tab.shows("#notices", "The server is slow")
    assert [row[0] for row in stored(tab, human_labels, 2)] == ["x", first]
    assert tab.texts("#notices p") == []
    tab.open(server.link.partition("?")[0])
    assert tab.text("body") == "Open the link that `well-spark review` printed last."


@pytest.mark.drill
def test_a_spot_check_says_why_it_does_not_count_yet_and_shows_a_choice_before_it_reverses_it(
    shop, server, human_labels, tab
):
    drawn = pd.read_parquet(shop.output / "spot_checks").sort_values("rank")[["id", "concept"]].values.tolist()
    at = next(at for at in range(1, 10) if drawn[at][1] in COLOURS and drawn[at][1] in [one for _, one in drawn[:at]])
    (item, colour), other = drawn[at], next(one for one in COLOURS if one != drawn[at][1])
    write_csv(human_labels, HEADER, [[item, other, "1"]])
    visit(tab, server.link, "checks")
    assert tab.texts(".said")[at] == f"Labelled as {other}."
    answer(tab, "s" * at + "y")
    tab.shows("#notices", f"It was labelled as {other} before")
    assert len(rows_in(human_labels)) == 1
    answer(tab, "y")
    assert sorted(stored(tab, human_labels, 2)[1:]) == sorted([[item, other, "0"], [item, colour, "1"]])
    assert tab.text("#precision").strip() == "No answer counts yet"
    assert (
        "1 answer is saved, but not counted yet. Answers count only in the order drawn, and spot check 1 "
        in tab.text("#gaps")
    )
    tab.click("#unskip")
    until(lambda: not tab.texts("[aria-pressed=true]"))
    assert ready(tab)[0] == drawn[0][0]


@pytest.mark.drill
def test_a_judge_with_a_group_has_all_its_answers_listed_and_none_gives_a_spot_check_away(shop, tab, tmp_path):
    output = shutil.copytree(shop.output, tmp_path / "out")
    with mock_server(lambda call: completion("Yes")) as judge:
        keys = f"output={output}", f"judge.url={judge.url}", "judge.model=mock", "judge.answers=9"
        assert shop.run("run", "truth=null", *keys) == 0
    judged = pd.read_parquet(output / "answers").query("concept == 'red'")
    checks = {*pd.read_parquet(output / "spot_checks").query("concept == 'red'")["id"]}
    with reviewing(shop.config, *keys) as server:
        listed = visit(tab, server.link, "judged", concept="red")
        assert sorted(listed) == sorted(judged["id"]) and {*listed} & checks and {*listed} - checks
        assert ["Model-labelled red" in text for text in tab.texts(".said")] == [one not in checks for one in listed]
        tab.press("1")
        assert stored(tab, output / "trusted.csv", 2) == [[listed[0], "red", "0"], [listed[0], "blue", "1"]]
        assert "Model-labelled red, overruled" in tab.texts(".said")[0]
        assert visit(tab, server.link, "search", query="red", where=f"id = '{listed[-1]}'") == listed[-1:]
        assert tab.text(".said").endswith("it trains nothing. A model's answer shows after yours.")


@pytest.mark.drill
def test_pictures_that_match_no_item_get_a_note_and_are_counted_once_they_do(shop, tab, tmp_path, capsys):
    output, first = shutil.copytree(shop.output, tmp_path / "out"), min((shop.folder / "pictures").iterdir())
    shutil.copy(first, (folder := tmp_path / "pictures").mkdir() or folder / "other.png")
    with tarfile.open(archive := tmp_path / "pictures.tar", "w") as tar:
        tar.add(first, "other.png")
    (empty := tmp_path / "empty").mkdir()
    for pictures in (empty, archive, folder):
        keys = "truth=null", f"output={output}", f"pictures={pictures}"
        assert shop.run("report", *keys) == 0
        assert f"`pictures` has no image of any item in {pictures}" in capsys.readouterr().out
    tab.open(output / "report.html")
    assert "0items have a picture" in tab.text(".figures") and "has no image of any item" in tab.text("main")
    with reviewing(shop.config, *keys) as server:
        visit(tab, server.link, concept="Dog")
        assert {*tab.texts(".missing")} == {"No picture: pictures has no readable image that is named by this id."}
    shutil.copy(first, folder)
    pd.DataFrame({"id": [first.stem], "image": [first.read_bytes()]}).to_parquet(table := tmp_path / "table.parquet")
    for pictures in (folder, table):
        assert shop.run("report", *keys, f"pictures={pictures}") == 0
        assert "1 of the 600 items have a picture" in (printed := capsys.readouterr().out) and "no image" not in printed


@pytest.mark.drill
def test_trusted_on_an_object_store_takes_answers_and_undos(shop, start, tab, tmp_path):
    def rows(count):
        tab.shows("#status", f"{count} saved")
        return pd.read_csv(store.open_input_file("well-spark/labels.csv")).values[:, :3].tolist()

    with servers("store", tmp_path) as addresses:
        with (store := bucket(addresses)).open_output_stream("well-spark/labels.csv") as file:
            file.write(b"id,concept,label\nx,Dog,1\n")
        first = visit(tab, start("trusted=s3a://well-spark/labels.csv", **addresses)[1], concept="Dog")
        tab.press("yn")
        assert rows(3) == [["x", "Dog", 1], [f"'{first[0]}", "Dog", 1], [f"'{first[1]}", "Dog", 0]]
        tab.press("u")
        assert rows(2) == [["x", "Dog", 1], [f"'{first[0]}", "Dog", 1]]


def test_port_80_serves_its_own_page(shop, human_labels, tab):
    try:
        socket.create_server(("127.0.0.1", 80)).close()
    except OSError as error:
        pytest.skip(f"port 80 cannot be used: {error.strerror}")
    with reviewing(shop.config, f"trusted={human_labels}", port=80) as server:
        first = visit(tab, server.link, concept="Dog")[0]
        tab.press("y")
        assert stored(tab, human_labels, 1) == [[first, "Dog", "1"]]


@pytest.fixture
def start(shop, tmp_path):
    """Starts `well-spark review`, and gives the process and its link."""
    started = []

    def start(output, **variables):
        line = [sys.executable, "-m", "well_spark", "review", shop.config, output, "--port=0"]
        settings = os.environ | {"TMPDIR": str(tmp_path)} | variables
        started.append(subprocess.Popen(line, env=settings, stdout=subprocess.PIPE, text=True))
        return started[-1], started[-1].stdout.readline().split()[1]

    yield start
    for server in started:
        server.kill()
        server.communicate()


@pytest.mark.drill
def test_answers_outlive_a_killed_server_and_training_makes_of_them_what_the_page_did(shop, start, tab, tmp_path):
    output = f"output={shutil.copytree(shop.output, tmp_path / 'out')}"
    server, link = start(output, JAVA_HOME=str(tmp_path))  # it needs none
    first = visit(tab, link, concept=NAME)
    answers = "".join("ny"[int(shop.shows[int(item[1:]), 2])] for item in first)
    answer(tab, answers[:7])
    stored(tab, tmp_path / "out/trusted.csv", 7)
    server.kill()
    server.wait()
    answer(tab, answers[7:])
    tab.shows("#status", "3 unsent")
    with reviewing(shop.config, output, port=urlsplit(link).port) as again:
        tab.open(again.link)
        assert [row[0] for row in stored(tab, tmp_path / "out/trusted.csv", 10)] == first
    assert (tmp_path / "out/trusted.csv").read_text().splitlines()[1].startswith(f"'{first[0]},\"'=")

    with reading_job(load_config(shop.config, [output])) as job:
        shown = ReviewSession(job).show(View(concept=NAME))["concept"]
    assert shop.run("train", output) == 0
    record = Detectors.load(tmp_path / "out").catalogue.concepts[2]
    assert (record.marks, record.quality) == (10, pytest.approx(shown["quality"], abs=0.03))
    assert not set(pd.read_parquet(tmp_path / "out/questions").query("concept == @NAME")["id"]) & set(first)


@pytest.mark.drill
def test_a_remote_output_is_reviewed_and_keeps_its_labels(shop, tab, tmp_path):
    shutil.copytree(shop.output, tmp_path / "out")
    shutil.copytree(shop.folder / "pictures", tmp_path / "pictures")
    with webhdfs(tmp_path) as store:
        remote = f"output={store}/out", f"pictures={store}/pictures"
        with reviewing(shop.config, *remote) as server:
            first = visit(tab, server.link, concept="Dog")
            tab.press("yny")
            stored(tab, tmp_path / "out/trusted.csv", 3)
            tab.press("u")
            assert stored(tab, tmp_path / "out/trusted.csv", 2) == [[first[0], "Dog", "1"], [first[1], "Dog", "0"]]
            assert len(search(tab, "red")) == 30
            tab.press("g")
            until(lambda: tab.each(".card img", "one.naturalHeight") == [300])
        assert shop.run("train", *remote) == 0
    assert Detectors.load(tmp_path / "out").catalogue.concepts[0].marks == 2


@pytest.mark.drill
def test_two_servers_label_an_output_on_s3_at_once(shop, start, tab, tmp_path):
    def post(link, item):
        step = json.dumps([{"key": item, "id": item, "labels": {"Dog": 1}}]).encode()
        urlopen(Request(link.replace("/?", "/labels?"), step, {"Content-Type": "application/json"})).close()

    with servers("store", tmp_path) as addresses, ThreadPoolExecutor(2) as threads:
        copy_files(str(shop.output), "well-spark/out", destination_filesystem=(store := bucket(addresses)))
        links = [link for _, link in threads.map(partial(start, **addresses), ["output=s3a://well-spark/out"] * 2)]
        first = visit(tab, links[0], concept="makingPizza")[0]
        posted = threads.map(post, links * 10, others := [f"other {at}" for at in range(20)])
        tab.press("n")
        list(posted)
        tab.shows("#status", "saved")
        rows = pd.read_csv(store.open_input_file("well-spark/out/trusted.csv")).values[:, :3].tolist()
    assert sorted(rows) == sorted([[f"'{first}", "makingPizza", 0], *([item, "Dog", 1] for item in others)])


def test_the_server_answers_only_its_own_page(server, shop):
    link = urlsplit(server.link)

    def status(path, **headers):
        connection = http.client.HTTPConnection(link.netloc)
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status

    own = f"/?{link.query}"
    assert status(own) == status(own, Origin=f"http://{link.netloc}") == status(own, Host="localhost:9000") == 200
    strangers = {"Host": "example.org"}, {"Host": "localhost.example.org"}, {"Origin": "http://127.0.0.1:1"}
    assert {status("/"), status("/?token=x"), *(status(own, **headers) for headers in strangers)} == {403}
    assert status(f"/picture?id={shop.config}&{link.query}") == 404


def test_an_export_has_the_tags_that_show_and_no_cell_that_a_spreadsheet_would_run(shop, tmp_path, capsys):
    detectors, scores = shop.detectors(), pd.read_parquet(shop.output / "scores")
    with_text = scores.pivot(index="id", columns="concept", values="with_text")[detectors.concepts]
    expected = detectors.probabilities(with_text).where(with_text >= detectors.thresholds).stack().dropna().to_dict()
    readers = {
        "parquet": pd.read_parquet,
        "jsonl": lambda path: pd.read_json(path, lines=True, dtype=False),
        "csv": pd.read_csv,
    }
    for kind, read in readers.items():
        assert shop.run("export", str(tmp_path / f"tags.{kind}"), "export.precision=null") == 0
        tags = read(tmp_path / f"tags.{kind}")
        if kind == "csv":
            assert not (tags["id"].str.match("[-=@]").any() or tags["concept"].str.match("=").any())
        found = {(row.id.lstrip("'"), row.concept.lstrip("'")): row.probability for row in tags.itertuples()}
        assert found == pytest.approx(expected, abs=1e-4)
    assert shop.run("export", str(shop.folder / "metadata.csv")) == 2
    assert "would be replaced" in capsys.readouterr().err
