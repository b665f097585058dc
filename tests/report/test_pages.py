"""The review page in a real browser."""

import csv
import http.client
import os
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.collection import make_collection, write_features
from well_spark import Detectors
from well_spark.config.loading import load_config
from well_spark.pipeline.reading import reading_job
from well_spark.review.session import ReviewSession

MARKUP = "</script><img src=x onerror=\"document.title='run'\"><!-- $data"
NAME = '=<b>"bold", &amp; 100%</b>'


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture(scope="module")
def marked_up(spark, tmp_path_factory):
    """With no split, no truth, and ids that a spreadsheet would run."""
    collection = make_collection(tmp_path_factory.mktemp("report"))
    for at, row in enumerate(collection.metadata):
        row[0], row[1], row[3] = f"{'=-@'[at % 3]}{row[0]}", MARKUP, "train"
    collection.write_metadata()
    write_features(collection.folder / "features.parquet", [row[0] for row in collection.metadata], collection.features)
    (collection.folder / "concepts.txt").write_text(f"Dog\nmakingPizza\n{NAME}: concert\n<i>unicorn\n")
    assert collection.run("run", "truth=null", "report.enabled=true") == 0
    return collection


@pytest.fixture
def serve(marked_up, tmp_path):
    """Starts `well-spark review` on a copy of the output, with no Java in reach. Gives the process and its link."""
    shutil.copytree(marked_up.output, tmp_path / "out")
    started = []

    def serve(port=0):
        line = [
            sys.executable,
            "-m",
            "well_spark",
            "review",
            marked_up.config,
            f"output={tmp_path}/out",
            f"--port={port}",
        ]
        started.append(
            subprocess.Popen(line, env=os.environ | {"JAVA_HOME": str(tmp_path)}, stdout=subprocess.PIPE, text=True)
        )
        return started[-1], started[-1].stdout.readline().split()[1]

    yield serve
    for server in started:
        server.kill()
        server.communicate()


def test_a_review_is_undone_reloaded_and_outlives_its_server(marked_up, serve, browser, tmp_path):
    (server, link), tab, faults = serve(), browser.new_page(), []
    tab.on("pageerror", lambda error: faults.append(error))

    def cards():
        return [card.get_attribute("data-id") for card in tab.locator(".card").all()]

    def stored(count):
        expect(tab.locator("#status")).to_have_text(f"{count} saved")
        return list(csv.reader((tmp_path / "out/trusted.csv").read_text().splitlines()))[1:]

    def answer(item):
        tab.keyboard.press("y" if marked_up.shows[int(item[1:]), 2] else "n")

    tab.goto(link)
    tab.get_by_role("link", name=NAME).click()
    expect(tab.locator("h1")).to_have_text(NAME)
    expect(tab.locator(".card b").first).to_have_text(MARKUP)
    assert (tab.locator("img, i, b b").count(), tab.title()) == (0, f"{NAME} · well-spark review")
    first = cards()
    questions = pd.read_parquet(marked_up.output / "questions").query("concept == @NAME")
    assert sorted(questions["rank"]) == list(range(1, 11))
    assert len(set(first) & set(questions["id"])) >= 3  # training's are from left-out scores

    tab.keyboard.press("y")
    tab.locator(".card").nth(1).get_by_role("button", name="No").click()
    assert stored(2) == [[f"'{first[0]}", f"'{NAME}", "1"], [f"'{first[1]}", f"'{NAME}", "0"]]
    tab.keyboard.press("u")
    tab.keyboard.press("u")
    assert stored(0) == []
    for item in first:
        answer(item)
    expect(tab.locator("#figures")).to_contain_text("10 marks")
    assert not set(cards()) & set(first)

    tab.reload()
    expect(tab.locator("#figures")).to_contain_text("10 marks")
    tab.keyboard.press("u")  # into the round before
    expect(tab.locator(".card").first).to_have_attribute("data-id", first[-1])
    assert len(stored(9)) == 9
    server.kill()
    server.wait()
    answer(first[-1])
    expect(tab.locator("#status")).to_contain_text("This browser keeps 1 unsent")
    tab.goto(serve(urlsplit(link).port)[1])
    assert [row[0] for row in stored(10)] == [f"'{item}" for item in first]

    tab.get_by_role("searchbox").fill("dog")
    tab.keyboard.press("Enter")
    expect(tab.locator("h2")).to_contain_text("Results for “dog”")
    assert np.mean([marked_up.shows[int(item[1:]), 0] for item in cards()]) > 0.9
    assert faults == []

    # Training finds the marks by itself, and makes of them what the page did.
    with reading_job(load_config(marked_up.config, [f"output={tmp_path}/out"])) as job:
        shown = ReviewSession(job).concept(NAME, None, None)["concept"]
    assert marked_up.run("train", f"output={tmp_path}/out") == 0
    record = Detectors.load(tmp_path / "out").catalogue.concepts[2]
    assert (record.marks, record.quality) == (10, pytest.approx(shown["quality"], abs=0.03))
    assert not set(pd.read_parquet(tmp_path / "out/questions").query("concept == @NAME")["id"]) & set(first)


def test_the_server_answers_only_its_own_page(serve, marked_up):
    link = urlsplit(serve()[1])

    def status(path, **headers):
        connection = http.client.HTTPConnection(link.netloc)
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status

    own = f"/?{link.query}"
    assert status(own) == status(own, Origin=f"http://{link.netloc}") == 200
    assert (
        status("/")
        == status("/?token=x")
        == status(own, Host="example.org")
        == status(own, Origin="http://example.org")
        == 403
    )
    assert status(f"/file?id={marked_up.config}&{link.query}") == 404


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
        assert marked_up.run("export", str(tmp_path / f"tags.{kind}")) == 0
        tags = read(tmp_path / f"tags.{kind}")
        if kind == "csv":
            assert not (tags["id"].str.match("[-=@]").any() or tags["concept"].str.match("=").any())
        found = {(row.id.lstrip("'"), row.concept.lstrip("'")): row.probability for row in tags.itertuples()}
        assert found == pytest.approx(expected, abs=1e-4)
    assert marked_up.run("export", str(marked_up.folder / "metadata.csv")) == 2
    assert "would be replaced" in capsys.readouterr().err
