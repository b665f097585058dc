"""The review page in a real browser."""

import csv
import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import urlencode, urlsplit
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
import pytest
from pyarrow.fs import copy_files
from scipy.stats import beta

from benchmarks.measuring import bucket, servers
from tests.browsers import ENTER, PHONE, until
from tests.collection import make_collection, write_csv, write_features
from tests.footage import encoded, framed, shape_of_framed
from tests.reviewing import ready, reviewing
from tests.webhdfs import webhdfs
from well_spark import Detectors
from well_spark.config.loading import load_config
from well_spark.pipeline.reading import reading_job
from well_spark.query.results import Results
from well_spark.stages.judge.answers import Answer, add, questions_for
from well_spark.ui.review.session import ReviewSession, View

MARKUP = "</script><img src=x onerror=\"document.title='run'\"><!-- $data"
NAME = '=<b>"bold", &amp; 100%</b>'
COLOURS = ["blue", "green", "red"]
HEADER = ["id", "concept", "label"]


@pytest.fixture(scope="module")
def marked_up(spark, tmp_path_factory):
    """With pictures, a group and prices; no split and no truth; and ids that a spreadsheet would run."""
    collection = make_collection(folder := tmp_path_factory.mktemp("review"))
    ids, colours = [f"{'=-@'[at % 3]}{item}" for at, item in enumerate(collection.ids)], np.arange(600) // 3 % 3
    rows = [(ids[at], MARKUP, f"{row[2]},{COLOURS[colours[at]]}", at) for at, row in enumerate(collection.metadata)]
    write_csv(folder / "metadata.csv", ["id", "title", "tags", "price"], rows)
    write_features(folder / "features.parquet", ids, np.hstack([collection.features, 3 * np.eye(3)[colours]]))
    names = ["Dog", "makingPizza", f"{NAME}: concert", "[one of: colour]", *COLOURS]
    (folder / "concepts.txt").write_text("\n".join(names))
    (pictures := folder / "pictures").mkdir()
    tall = encoded(framed((100, 300)), "PNG")
    for item in ids:
        (pictures / f"{item}.png").write_bytes(tall)
    more = f"pictures: {pictures}\nexport: {{precision: 0.9}}\n"
    collection.config.write_text(collection.config.read_text() + more)
    assert collection.run("run", "truth=null") == 0
    return collection


@pytest.fixture
def human_labels(tmp_path):
    return tmp_path / "marks.csv"


@pytest.fixture
def server(marked_up, human_labels):
    with reviewing(marked_up.config, f"trusted={human_labels}") as server:
        yield server


def visit(tab, link, kind="questions", **view):
    tab.open(f"{link}#{kind}?{urlencode(view)}")
    return ready(tab)


def stored(tab, path, count):
    """The file's rows, once the page says that it has so many marks."""
    until(lambda: tab.text("#status") == f"{count} saved", lambda: tab.text("#status, #notices"))
    rows = list(csv.reader(path.read_text().splitlines()))[1:] if path.exists() else []
    return [[cell.removeprefix("'") for cell in row] for row in rows]


def answer(tab, keys):
    """A card that had to be scrolled to takes a moment."""
    for key in keys:
        ready(tab)
        tab.press(key)


def search(tab, query):
    tab.press(f"/{query}{ENTER}")
    tab.shows("h1", query)
    return ready(tab)


def test_a_mark_on_a_search_result_goes_to_no_concept_but_the_one_that_is_shown(marked_up, server, human_labels, tab):
    visit(tab, server.link, concept="makingPizza")
    found = search(tab, "dog AND red")
    tab.press("y")
    tab.shows("#notices", "First choose the concept")
    assert tab.texts("[data-answer]") == []
    tab.find("#target option", "red").click()
    tab.find(".card[data-concept=red]")
    assert ready(tab) == found
    tab.press("y")
    dogs = search(tab, "DOG")
    assert np.mean([marked_up.shows[int(item[1:]), 0] for item in dogs]) > 0.9
    assert tab.each("#target", "one.value") == ["Dog"]
    tab.press("n")
    assert stored(tab, human_labels, 2) == [[found[0], "red", "1"], [dogs[0], "Dog", "0"]]


def test_a_key_while_the_next_picture_is_on_its_way_marks_nothing_and_the_page_is_seen_to_be_busy(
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
        tab.press("yyn")
        tab.shows("#notices", "Not labelled")
        tab.ask("drawn()")
        second = ready(tab)  # by its thumbnail, and never by the picture before it
        assert tab.each(".card img", "one.src.startsWith('data:')") == [True]
        tab.press("n")
    assert stored(tab, human_labels, 2) == [[*first, "makingPizza", "1"], [*second, "makingPizza", "0"]]


def test_a_phone_marks_skips_enlarges_and_undoes_by_touch_and_a_double_tap_marks_once(server, human_labels, tab):
    tab.resize(PHONE)
    visit(tab, server.link, concept="Dog")
    tab.find("#concepts select option[value*=bold]").click()
    tab.shows("h1", NAME)
    assert (tab.texts(".card b"), tab.ask("document.title")) == ([MARKUP], f"{NAME} · well-spark review")
    assert (tab.overflow(), min(tab.each("main button", "one.offsetHeight"))) == (0, 40)
    skipped = ready(tab)
    tab.tap(".card button", "Skip")
    tab.ask("addEventListener('click', (event) => (window.taps ??= []).push(event.timeStamp))")
    for _ in range(5):  # a busy machine may make two single taps of it
        shown = ready(tab)
        tab.tap(".card button", "Yes", times=2)
        if np.diff(until(lambda: tab.ask("window.taps?.length === 2 && taps.splice(0)")))[0] < 350:
            break
        for count in (1, 0):
            tab.tap("#undo")
            stored(tab, human_labels, count)
        tab.ask("taps.splice(0)")
    assert (stored(tab, human_labels, 1), shown != skipped) == ([[*shown, NAME, "1"]], True)
    tab.tap("#undo")
    assert (stored(tab, human_labels, 0), ready(tab)) == ([], shown)

    sizes = [shape_of_framed(tab.seen(".card img"))]
    tab.tap(".card img")
    until(lambda: tab.each("dialog img", "one.naturalHeight") == [300])
    sizes.append(shape_of_framed(tab.seen("dialog img")))
    tab.press("y")
    tab.tap("dialog button")
    tab.tap("#toggle")
    round_before = ready(tab)
    sizes.append(shape_of_framed(tab.seen(".card img")))
    assert [height / width for width, height in sizes] == pytest.approx([3] * 3, rel=0.1)
    assert sizes[1][1] > 2 * sizes[0][1]
    tab.tap("#options")
    assert tab.overflow() == 0
    tab.tap("#options")
    tab.tap("#rest")
    until(lambda: not set(ready(tab)) & set(round_before))
    assert stored(tab, human_labels, 0) == []


def test_undo_takes_back_only_what_it_shows_and_an_error_goes_when_it_is_over(server, human_labels, tab):
    first = visit(tab, server.link, concept="Dog")
    answer(tab, "yn" * 5)
    tab.shows("#figures", "10 human labels")
    tab.reload()
    second = ready(tab)
    assert not set(first) & set(second)

    server.is_down = True
    tab.press("uuu")
    tab.shows("#notices", "Nothing was undone")
    assert ready(tab) == second
    tab.press("y")
    tab.shows("#notices .failing", "This browser keeps 1 unsent")
    server.is_down = False
    assert [row[0] for row in stored(tab, human_labels, 11)] == [*first, second[0]]
    assert tab.texts("#notices .failing") == []
    for count, item in ((10, second[0]), (9, first[-1])):  # the second is of the round before
        answer(tab, "u")
        assert [row[0] for row in stored(tab, human_labels, count)] == first[:count]
        assert tab.each(".card[aria-current]", "one.dataset.id") == [item]

    tab.press(f"/unicorn{ENTER}")
    tab.shows("#notices .failing", "unicorn")
    search(tab, "red")
    assert tab.texts("#notices .failing") == []


def test_what_a_colleague_adds_to_the_file_stays_and_so_does_its_mode(server, human_labels, tab):
    write_csv(human_labels, [*HEADER, "note"], []).chmod(0o660)
    first, second, third, *_ = visit(tab, server.link, concept="Dog")
    tab.press("y")
    stored(tab, human_labels, 1)
    theirs = [
        [first, "Dog", "1", "a wolf?"],
        [second, "dog", "1", ""],
        [third, "Dog", "1", "sure"],
        ["x", "y", "0", ""],
    ]
    write_csv(human_labels, [*HEADER, "note"], theirs)
    tab.press("y")
    assert len(stored(tab, human_labels, 4)) == 5
    tab.press("u")
    until(lambda: tab.each(".card[aria-current]", "one.dataset.id") == [second])
    assert stored(tab, human_labels, 4) == theirs
    tab.press("u")
    tab.shows("#notices", "has a note")
    tab.press("n")
    theirs[0][2] = "0"
    assert stored(tab, human_labels, 4) == theirs

    tab.click(no := ".card:nth-child(3) [data-answer=no]")
    tab.shows("#notices", "Someone else has labelled it as Dog")
    assert (stored(tab, human_labels, 4), tab.texts(".card:nth-child(3) [aria-pressed=true]")) == (theirs, ["Yes"])
    tab.click(no)  # now it is seen, and overruled
    theirs[2][2] = "0"
    assert (stored(tab, human_labels, 4), human_labels.stat().st_mode & 0o777) == (theirs, 0o660)


@pytest.mark.drill
def test_two_tabs_and_two_servers_at_once_lose_nothing(marked_up, server, human_labels, tab):
    with reviewing(marked_up.config, f"trusted={human_labels}") as second:
        tabs, names = (tab, tab.another(), tab.another()), ("Dog", "makingPizza", NAME)
        links = server.link, server.link, second.link
        shown = [visit(one, link, concept=name) for one, link, name in zip(tabs, links, names, strict=True)]
        with server.holding("/marks"), second.holding("/marks"):
            for one in tabs:
                one.press("ynyn")
            tabs[1].reload()  # it takes the first tab's unsent marks along, which count once
        for one in tabs:
            one.shows("#status", "saved")
    rows = sorted(
        tuple(cell.removeprefix("'") for cell in row) for row in csv.reader(human_labels.read_text().splitlines())
    )
    wanted = [(ids[at], name, "10"[at % 2]) for ids, name in zip(shown, names, strict=True) for at in range(4)]
    assert rows == sorted([tuple(HEADER), *wanted])


def test_a_group_takes_one_choice(server, human_labels, tab):
    first, second, third, *_ = visit(tab, server.link, concept="red")
    assert tab.texts("h1") == ["Which colour is it?"]
    assert tab.texts(".card:first-child footer button") == [*COLOURS, "None of these", "Not red"]
    tab.click(".card [value=blue]")
    tab.press("0")
    tab.click(".card [value=green]")
    chosen = [[first, "red", "0"], [first, "blue", "0"], *([second, name, "0"] for name in COLOURS)]
    assert stored(tab, human_labels, 6) == [*chosen, [first, "green", "1"]]
    assert tab.texts("[aria-pressed=true]") == ["green", "None of these"]
    tab.press("u")
    chosen[1][2] = "1"
    assert stored(tab, human_labels, 5) == chosen

    write_csv(human_labels, HEADER, [*chosen, [third, "green", "1"]])
    tab.click(".card:nth-child(3) [value=red]")
    tab.shows("#notices", "Someone else has labelled it as green")
    assert stored(tab, human_labels, 6) == [*chosen, [third, "green", "1"]]


def test_spot_checks_come_by_rank_give_the_precision_so_far_and_train_nothing(marked_up, server, human_labels, tab):
    drawn = pd.read_parquet(marked_up.output / "spot_checks").sort_values("rank")[["id", "concept"]].values.tolist()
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
def test_a_judges_answers_are_model_labelled_and_a_persons_mark_overrules_them(marked_up, tab, tmp_path):
    output = shutil.copytree(marked_up.output, tmp_path / "out")
    drawn = pd.read_parquet(output / "spot_checks").sort_values("rank")[["id", "concept"]].values.tolist()
    item = next(one for one in pd.read_parquet(output / "scores")["id"] if [one, "Dog"] not in drawn)
    keys = f"output={output}", f"judge.model={(model := '<i>Smol')}"
    with reading_job(load_config(marked_up.config, keys)) as job:
        for (*pair, label), kind in [
            *(((*pair, label), "spot check") for pair, label in zip(drawn, [True, True, True, None], strict=False)),
            ((item, "Dog", True), "question"),
        ]:
            add(job.output, Answer(*pair, label, None, model, kind, questions_for(job, pair[1:])[pair[1]], ""))
    with reviewing(marked_up.config, *keys) as server:
        visit(tab, server.link, "checks")
        assert tab.text("#precision").strip() == "No person has answered yet"
        assert tab.text("#judged").startswith(f"Only by 3 model-labelled answers by {model}: 100% (3 of 3")
        assert (tab.texts(".said"), stored(tab, output / "trusted.csv", 0)) == (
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
        assert (ready(tab), tab.texts(".said")) == ([item], [f"Model-labelled Dog ({model})"])
        tab.press("n")
        assert stored(tab, output / "trusted.csv", 2) == [[*drawn[0], "0"], [item, "Dog", "0"]]


@pytest.mark.drill
def test_a_search_takes_a_filter_and_an_example_and_finds_more_like_an_item(marked_up, server, tab):
    with reading_job(load_config(marked_up.config)) as job:
        expected = partial(Results(job).search, top=30)
        example = visit(tab, server.link, concept="Dog")[1]
        tab.click(".card:nth-child(2) .like")
        tab.shows("h1", f"like {example}")
        assert (ready(tab), tab.each("#target", "one.value")) == (expected(like=example)["id"].tolist(), ["Dog"])
        tab.click("#options")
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
    tab.shows("#notices", "Give that part as “Where”")


def test_port_80_serves_its_own_page(marked_up, human_labels, tab):
    try:
        socket.create_server(("127.0.0.1", 80)).close()
    except OSError as error:
        pytest.skip(f"port 80 cannot be used: {error.strerror}")
    with reviewing(marked_up.config, f"trusted={human_labels}", port=80) as server:
        first = visit(tab, server.link, concept="Dog")[0]
        tab.press("y")
        assert stored(tab, human_labels, 1) == [[first, "Dog", "1"]]


@pytest.fixture
def start(marked_up, tmp_path):
    """Starts `well-spark review`, and gives the process and its link."""
    started = []

    def start(output, **variables):
        line = [sys.executable, "-m", "well_spark", "review", marked_up.config, output, "--port=0"]
        settings = os.environ | {"TMPDIR": str(tmp_path)} | variables
        started.append(subprocess.Popen(line, env=settings, stdout=subprocess.PIPE, text=True))
        return started[-1], started[-1].stdout.readline().split()[1]

    yield start
    for server in started:
        server.kill()
        server.communicate()


@pytest.mark.drill
def test_marks_outlive_a_killed_server_and_training_makes_of_them_what_the_page_did(marked_up, start, tab, tmp_path):
    output = f"output={shutil.copytree(marked_up.output, tmp_path / 'out')}"
    server, link = start(output, JAVA_HOME=str(tmp_path))  # it needs none
    first = visit(tab, link, concept=NAME)
    answers = "".join("ny"[int(marked_up.shows[int(item[1:]), 2])] for item in first)
    answer(tab, answers[:7])
    stored(tab, tmp_path / "out/trusted.csv", 7)
    server.kill()
    server.wait()
    answer(tab, answers[7:])
    tab.shows("#notices", "This browser keeps 3 unsent")
    with reviewing(marked_up.config, output, port=urlsplit(link).port) as again:
        tab.open(again.link)
        assert [row[0] for row in stored(tab, tmp_path / "out/trusted.csv", 10)] == first
    assert (tmp_path / "out/trusted.csv").read_text().splitlines()[1].startswith(f"'{first[0]},\"'=")

    with reading_job(load_config(marked_up.config, [output])) as job:
        shown = ReviewSession(job).show(View(concept=NAME))["concept"]
    assert marked_up.run("train", output) == 0
    record = Detectors.load(tmp_path / "out").catalogue.concepts[2]
    assert (record.marks, record.quality) == (10, pytest.approx(shown["quality"], abs=0.03))
    assert not set(pd.read_parquet(tmp_path / "out/questions").query("concept == @NAME")["id"]) & set(first)


@pytest.mark.drill
def test_a_remote_output_is_reviewed_and_keeps_its_marks(marked_up, tab, tmp_path):
    shutil.copytree(marked_up.output, tmp_path / "out")
    shutil.copytree(marked_up.folder / "pictures", tmp_path / "pictures")
    with webhdfs(tmp_path) as store:
        remote = f"output={store}/out", f"pictures={store}/pictures"
        with reviewing(marked_up.config, *remote) as server:
            first = visit(tab, server.link, concept="Dog")
            tab.press("yny")
            stored(tab, tmp_path / "out/trusted.csv", 3)
            tab.press("u")
            assert stored(tab, tmp_path / "out/trusted.csv", 2) == [[first[0], "Dog", "1"], [first[1], "Dog", "0"]]
            assert len(search(tab, "red")) == 30
            tab.press("g")
            until(lambda: tab.each(".card img", "one.naturalHeight") == [300])
        assert marked_up.run("train", *remote) == 0
    assert Detectors.load(tmp_path / "out").catalogue.concepts[0].marks == 2


@pytest.mark.drill
def test_two_servers_mark_an_output_on_s3_at_once(marked_up, start, tab, tmp_path):
    def post(link, item):
        step = json.dumps([{"key": item, "id": item, "labels": {"Dog": 1}}]).encode()
        urlopen(Request(link.replace("/?", "/marks?"), step, {"Content-Type": "application/json"})).close()

    with servers("store", tmp_path) as addresses, ThreadPoolExecutor(2) as threads:
        copy_files(str(marked_up.output), "well-spark/out", destination_filesystem=(store := bucket(addresses)))
        links = [link for _, link in threads.map(partial(start, **addresses), ["output=s3a://well-spark/out"] * 2)]
        first = visit(tab, links[0], concept="makingPizza")[0]
        posted = threads.map(post, links * 10, others := [f"other {at}" for at in range(20)])
        tab.press("n")
        list(posted)
        tab.shows("#status", "saved")
        rows = pd.read_csv(store.open_input_file("well-spark/out/trusted.csv")).values.tolist()
    assert sorted(rows) == sorted([[f"'{first}", "makingPizza", 0], *([item, "Dog", 1] for item in others)])


def test_the_server_answers_only_its_own_page(server, marked_up):
    link = urlsplit(server.link)

    def status(path, **headers):
        connection = http.client.HTTPConnection(link.netloc)
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status

    own = f"/?{link.query}"
    assert status(own) == status(own, Origin=f"http://{link.netloc}") == status(own, Host="localhost:9000") == 200
    strangers = {"Host": "example.org"}, {"Host": "localhost.example.org"}, {"Origin": "http://127.0.0.1:1"}
    assert {status("/"), status("/?token=x"), *(status(own, **headers) for headers in strangers)} == {403}
    assert status(f"/picture?id={marked_up.config}&{link.query}") == 404


def test_an_export_has_the_tags_that_show_and_no_cell_that_a_spreadsheet_would_run(marked_up, tmp_path, capsys):
    detectors, scores = marked_up.detectors(), pd.read_parquet(marked_up.output / "scores")
    with_text = scores.pivot(index="id", columns="concept", values="with_text")[detectors.concepts]
    expected = detectors.probabilities(with_text).where(with_text >= detectors.thresholds).stack().dropna().to_dict()
    readers = {
        "parquet": pd.read_parquet,
        "jsonl": lambda path: pd.read_json(path, lines=True, dtype=False),
        "csv": pd.read_csv,
    }
    for kind, read in readers.items():
        assert marked_up.run("export", str(tmp_path / f"tags.{kind}"), "export.precision=null") == 0
        tags = read(tmp_path / f"tags.{kind}")
        if kind == "csv":
            assert not (tags["id"].str.match("[-=@]").any() or tags["concept"].str.match("=").any())
        found = {(row.id.lstrip("'"), row.concept.lstrip("'")): row.probability for row in tags.itertuples()}
        assert found == pytest.approx(expected, abs=1e-4)
    assert marked_up.run("export", str(marked_up.folder / "metadata.csv")) == 2
    assert "would be replaced" in capsys.readouterr().err
