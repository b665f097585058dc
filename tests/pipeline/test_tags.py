"""Groups, spot checks and a named precision, through the commands."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.collection import make_collection, write_csv, write_features
from well_spark.config.loading import load_config
from well_spark.pipeline.reading import reading_job
from well_spark.storage import tables
from well_spark.ui.review.session import ReviewSession

COLOURS = np.array(["red", "blue", "navy blue"])
INPUTS = ("metadata.csv", "features.parquet", "concepts.txt")


@pytest.fixture(scope="module")
def shop(spark, tmp_path_factory):
    """A tenth of the titles name a colour at random, and a third name none."""
    shop, rng = make_collection(tmp_path_factory.mktemp("shop"), 900), np.random.default_rng(0)
    colour = rng.integers(3, size=900)
    said = np.where(rng.random(900) < 0.1, rng.integers(3, size=900), colour)
    shop.features = np.float32(0.5 * rng.normal(size=(3, 12))[colour] + rng.normal(size=(900, 12)))
    shop.features[5, 0], shop.shows = 1e6, dict(zip(shop.ids, COLOURS[colour], strict=True))
    for row, name in zip(shop.metadata, COLOURS[said], strict=True):
        row[1:3] = f"{name} cap" if rng.random() < 0.67 else "cap", ""
    shop.write_metadata()
    write_features(shop.folder / "features.parquet", shop.ids, shop.features)
    (shop.folder / "concepts.txt").write_text("[one of: colour]\nred\nblue\nnavy blue\n")
    with shop.config.open("a") as file:
        file.write("export: {precision: 0.95}\n")
    assert shop.run("run", "truth=null") == 0
    shop.notes = shop.json("summary.json")["notes"]
    return shop


def right(shop, rows, column="concept"):
    return rows["id"].map(shop.shows) == rows[column]


@pytest.mark.drill
def test_a_group_holds_in_the_scores_and_the_audit_names_what_shows_instead(shop):
    totals = pd.read_parquet(shop.output / "scores").groupby("id")[["probability", "shows"]].sum()
    assert totals.to_numpy().max() <= 1 + 1e-6
    audit = pd.read_parquet(shop.output / "audit")
    wrong = audit[~right(shop, audit)]
    assert right(shop, wrong, "instead").mean() > 0.5 > 0.25 > audit[right(shop, audit)]["instead"].notna().mean()
    assert any('1 items, such as "0005", have a feature value' in note for note in shop.notes)


@pytest.mark.drill
def test_answers_measure_the_precision_and_are_not_learned_from(shop, tmp_path, capsys, monkeypatch):
    def exported(*more):
        assert shop.run("export", str(tmp_path / "tags.csv"), *more) == 0
        return pd.read_csv(tmp_path / "tags.csv", dtype={"id": str}), capsys.readouterr().out

    checks, before = pd.read_parquet(shop.output / "spot_checks"), shop.detectors().digest
    every = exported("export.precision=null")[0]
    assert checks["rank"].tolist() == list(range(1, 301))
    assert len(checks.merge(every)) == 300
    assert "only estimated" in exported("export.precision=0.6")[1]
    assert exported()[0].empty  # without answers, nothing can promise 95%

    asked = checks[:150].assign(label=lambda rows: right(shop, rows), concept=lambda rows: rows["concept"].str.upper())
    write_csv(shop.output / "trusted.csv", ["id", "concept", "label"], asked[["id", "concept", "label"]].to_numpy())
    assert shop.run("run", "truth=null") == 0
    assert shop.detectors().digest == before
    assert pd.read_parquet(shop.output / "spot_checks").equals(checks)
    tags, said = exported(f"export.doubtful={tmp_path}/rest.csv")
    assert 30 < int(re.search(r"measured by (\d+) spot checks", said)[1]) <= 150
    assert right(shop, tags).mean() > 0.95 > right(shop, every).mean()
    assert len(tags) + len(pd.read_csv(tmp_path / "rest.csv")) == len(every) - (~asked["label"]).sum()
    monkeypatch.setattr(tables, "MOST_READ_HERE", 0)
    assert sorted(exported()[0]["id"]) == sorted(tags["id"])


@pytest.fixture
def own(shop, tmp_path):
    """A copy of the shop's output, without answers."""
    shutil.copytree(shop.output, tmp_path / "out", ignore=shutil.ignore_patterns("trusted.csv"))
    (tmp_path / "config.yaml").write_text(shop.config.read_text().replace(str(shop.output), str(tmp_path / "out")))
    return replace(shop, folder=tmp_path)


def answer(shop, rows):
    write_csv(
        shop.output / "trusted.csv",
        ["id", "concept", "label"],
        rows[["id", "concept"]].assign(label=right(shop, rows)).to_numpy(),
    )


def stated(shop, capsys, *more):
    """What `export` says, and how many answers the review page counts."""
    capsys.readouterr()
    assert shop.run("export", str(shop.folder / "tags.csv"), "export.precision=0.4", *more) == 0
    with reading_job(load_config(shop.config, more)) as job:
        people = ReviewSession(job).label([])["checks"]["people"]
    return capsys.readouterr().out, people and people["answers"]


def test_known_positives_measure_nothing_and_answers_in_order_do(own, capsys):
    checks = pd.read_parquet(own.output / "spot_checks")
    answer(own, checks[right(own, checks)])
    said, counted = stated(own, capsys)
    assert ("measured" in said, "in the order drawn" in said, counted) == (False, True, None)
    answer(own, checks[:60])
    said, counted = stated(own, capsys)
    assert ("measured by" in said, counted) == (True, 60)


@pytest.mark.drill
def test_answers_outlast_a_few_new_items_but_not_a_changed_concept(own, capsys):
    def run(items, concepts):
        write_csv(own.folder / "metadata.csv", ["id", "title", "tags", "split"], rows[:items])
        write_features(own.folder / "features.parquet", own.ids[:items], own.features[:items])
        (own.folder / "concepts.txt").write_text(concepts)
        assert own.run("run", *keys) == 0
        return pd.read_parquet(own.output / "spot_checks")

    rows = [[*row[:2], "wool" * (at % 2), row[3]] for at, row in enumerate(own.metadata)]
    keys = ["truth=null", *(f"{name.split('.')[0]}={own.folder / name}" for name in INPUTS)]
    answer(own, checks := run(865, "red\nblue\n")[:150])
    later = run(900, "red\nblue\n")
    assert not later[:150].equals(checks)
    said, counted = stated(own, capsys, *keys)
    assert "measured by" in said and counted > 125

    (own.folder / "concepts.txt").write_text(aliased := "red: wool\nblue\n")
    assert own.run("match", *keys) == own.run("train", *keys) == 0
    said, counted = stated(own, capsys, *keys)
    assert ("measured" in said, "from today's tags" in said, counted) == (False, True, None)
    later = run(900, aliased)
    said, _ = stated(own, capsys, *keys)
    assert "measured" not in said and 'The tags of "red" have changed' in said
    answer(own, pd.concat([checks, later[:225]]))
    assert "measured by" in stated(own, capsys, *keys)[0]


@pytest.mark.drill
def test_answers_train_nothing_once_the_precision_is_unset(own):
    before = own.detectors().digest
    answer(own, checks := pd.read_parquet(own.output / "spot_checks")[:60])
    for more in ((), ("train.iterations=3",), ()):  # in between, the draw is out of date
        assert own.run("run", "truth=null", "export.precision=null", *more) == 0
        assert not any(one.marks for one in own.detectors().catalogue.concepts)
    assert own.detectors().digest == before
    assert pd.read_parquet(own.output / "spot_checks")[:60].equals(checks)


@pytest.mark.drill
def test_check_shows_overlaps_and_suggests_a_group(shop, tmp_path, capsys):
    (tmp_path / "plain.txt").write_text("red\nblue\nnavy blue\ncap\n")
    assert shop.run("check", "truth=null", f"concepts={tmp_path}/plain.txt") == 0
    lines = capsys.readouterr().out.splitlines()
    assert any(line.startswith('overlap   "navy blue" has "blue" in it') for line in lines)
    assert [sorted(line.split('"')[1::2]) for line in lines if line.startswith("group")] == [sorted(COLOURS)]


@pytest.mark.parametrize("value", ["90", "0", "1.5", "-0.1"])
def test_a_precision_outside_0_to_1_is_refused(shop, capsys, value):
    assert shop.run("export", "tags.csv", f"export.precision={value}") == 2
    assert "export.precision" in capsys.readouterr().err
