"""The timelines of ready features with times, from the export, from `Results` and from a search."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml

import well_spark
from tests.collection import write_csv
from well_spark import Detectors, InputError
from well_spark.cli import main
from well_spark.learning.video.bags import Bags
from well_spark.model.decisions import Items
from well_spark.model.timelines import timelines
from well_spark.storage import tables

NAMES = {"r": "red", "g": "green", "b": "blue", "d": "=dog"}  # the colours are a group
# A letter is a segment of two seconds, and a capital also shows the dog.
RECORDINGS = {"../long": "..rrr...gggg..rrr.bbb.......", "mixed": "bbbBBB....ddd.", "empty": "........"}
TRUTH = [
    ("../long", "red", 4, 10),
    ("../long", "green", 16, 24),
    ("../long", "red", 28, 34),
    ("../long", "blue", 36, 42),
    ("mixed", "blue", 0, 12),
    ("mixed", "=dog", 6, 12),
    ("mixed", "=dog", 20, 26),
]
CENTRES = 4 * np.eye(12)


def segments(letters, rng):
    shown = [CENTRES["rgbd.".index(one.lower())] + one.isupper() * CENTRES[3] for one in letters]
    return (shown + 0.4 * rng.normal(size=(len(letters), 12))).astype("f4")


@pytest.fixture(scope="module", params=["segments", pytest.param("means", marks=pytest.mark.drill)])
def config(request, spark, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("moments"), np.random.default_rng(0)
    clips = {f"c{at}": 4 * "rgbd.RGB"[at % 8] for at in range(320)}
    rows = [
        (item, 2.0 * at, 2.0 * at + 2, row)
        for item, letters in (clips | RECORDINGS).items()
        for at, row in enumerate(segments(letters, rng))
    ]
    rows.append(("still", None, None, segments("r", rng)[0]))
    pd.DataFrame(rows, columns=["id", "start", "end", "features"]).to_parquet(folder / "features.parquet")
    titles = [
        (item, NAMES.get(own[0].lower(), "a clip") + " dog" * own.isupper(), "train") for item, own in clips.items()
    ]
    write_csv(folder / "metadata.csv", ["id", "title", "split"], [*titles, *((one, "", "test") for one in RECORDINGS)])
    (folder / "concepts.txt").write_text("=dog: dog\n[one of: colour]\nred\ngreen\nblue\n")
    files = {"metadata": "metadata.csv", "features": "features.parquet", "concepts": "concepts.txt", "output": "out"}
    settings = {key: str(folder / name) for key, name in files.items()} | {"match": {"wordnet": False}}
    settings |= {"mlflow": {"enabled": False}, "report": {"enabled": False}}
    settings |= {"train": {"segments": request.param == "segments"}}
    (path := folder / "config.yaml").write_text(yaml.safe_dump(settings))
    assert main(["run", str(path)]) == 0
    return path


def exported(config, target, *more):
    assert main(["export", str(config), str(target), "--moments", *more]) == 0
    return pd.read_parquet(target) if target.suffix == ".parquet" else None


def spans(rows):
    return [
        *rows[rows["id"].isin(RECORDINGS)]
        .sort_values(["id", "start"])[["id", "concept", "start", "end"]]
        .itertuples(False)
    ]


@pytest.mark.parametrize("most_read_here", [tables.MOST_READ_HERE, 0], ids=["locally", "through Spark"])
def test_every_occurrence_is_exported_and_a_group_holds_for_a_moment(config, tmp_path, monkeypatch, most_read_here):
    monkeypatch.setattr(tables, "MOST_READ_HERE", most_read_here)
    rows = exported(config, tmp_path / "moments.parquet")
    assert [*rows] == ["id", "file", "concept", "start", "end", "probability"]
    assert spans(rows) == TRUTH and "still" not in {*rows["id"]}
    results = well_spark.open(config.with_name("out"))
    pd.testing.assert_frame_equal(results.moments(), rows.sort_values("id", kind="stable", ignore_index=True))
    pd.testing.assert_frame_equal(
        results.moments("RED"), results.moments().query("concept == 'red'").reset_index(drop=True)
    )


def test_a_tag_lies_at_one_of_its_occurrences(config, tmp_path):
    assert main(["export", str(config), str(tmp_path / "tags.parquet")]) == 0
    tags = pd.read_parquet(tmp_path / "tags.parquet").query("id != 'still'")
    both = tags.merge(well_spark.open(config.with_name("out")).moments(), "left", ["id", "concept", "start", "end"])
    assert len(both) > 300 and (both["probability_y"] >= both["probability_x"] - 0.002).all()


def test_a_videos_tags_are_explained(config, tmp_path):
    assert main(["export", str(config), str(tmp_path / "tags.parquet")]) == 0
    results, tags = well_spark.open(config.with_name("out")), pd.read_parquet(tmp_path / "tags.parquet")
    for item in ("c5", "mixed", "still"):
        rows, own = results.explain(item).set_index("concept"), tags[tags["id"] == item].set_index("concept")
        assert rows["probability"][rows["is_tag"]].to_dict() == pytest.approx(own["probability"].to_dict(), abs=1e-4)
        assert rows["other_concepts"]["=dog"] == pytest.approx(0, abs=1e-4) and rows["pictures"][own.index].gt(0).all()
    assert {int(one["id"][1:]) % 8 for one in results.explain("c5", "red")["similar"][0]} == {5}


def test_a_search_gives_the_exports_occurrences_and_those_of_a_query(config, capsys):
    def found(query, item):
        hit = results.search(query, 1000).set_index("id").loc[item]
        return [(one["start"], one["end"]) for one in hit["moments"]]

    results = well_spark.open(config.with_name("out"))
    assert (found("red", "../long"), found("red", "empty"), found("red", "still")) == ([(4, 10), (28, 34)], [], [])
    assert (found("blue AND =dog", "mixed"), found("blue NOT =dog", "mixed")) == ([(6, 12)], [(0, 6)])
    assert found("green OR blue", "../long") == [(16, 24), (36, 42)]
    if results.detectors.on_segments:
        assert all(
            "../long" in {*results.search(one, 1000, min_probability=0.5)["id"]} for one in ("red", "green", "blue")
        )
    printed = {}
    for form in ([], ["--json"]):
        capsys.readouterr()
        assert main(["search", str(config), "red", "--top", "1000", *form]) == 0
        (printed[bool(form)],) = (line for line in capsys.readouterr().out.splitlines() if "../long" in line)
    assert all(part in printed[False] for part in ("0:00:04 to 0:00:10", "0:00:28 to 0:00:34", "also at"))
    assert [one["start"] for one in json.loads(printed[True])["moments"]] == [4, 28]


def test_a_moment_is_an_example(config):
    results = well_spark.open(config.with_name("out"))
    for span, letter in (("4,10", "r"), ("16.0,24", "g")):
        clips = [item for item in results.search(like=f"../long#t={span}", top=20)["id"] if item[0] == "c"]
        assert {"rgbd.RGB"[int(item[1:]) % 8] for item in clips} == {letter}
    for example, cause in (("../long#t=90,95", "no part of a video"), ("nobody#t=0,1", "neither an item's id")):
        with pytest.raises(InputError, match=cause):
            results.search(like=example)


def test_human_labels_and_exclusions_apply_at_once(config, tmp_path):
    labels = [("../long", "red", 0), ("../long", "green", 1), ("empty", "=dog", 1)]
    trusted = write_csv(tmp_path / "trusted.csv", ["id", "concept", "label"], labels)
    exclude = write_csv(tmp_path / "exclude.csv", ["id"], [["mixed"]])
    rows = exported(config, tmp_path / "moments.parquet", f"trusted={trusted}", f"exclude={exclude}")
    assert spans(rows)[:-1] == [TRUTH[1], TRUTH[3]] and spans(rows)[-1][:2] == ("empty", "=dog")
    sure = rows.merge(pd.DataFrame(labels, columns=["id", "concept", "label"]))
    assert sure["probability"].tolist() == [1, 1]


def test_a_named_precision_moves_the_least_likely_moments_to_the_doubtful_ones(config, tmp_path, capsys):
    every, more = exported(config, tmp_path / "all.parquet"), f"export.doubtful={tmp_path}/doubtful.parquet"
    kept = exported(config, tmp_path / "kept.parquet", "export.precision=0.999", more)
    doubtful = pd.read_parquet(tmp_path / "doubtful.parquet")
    assert len(doubtful) and len(kept) + len(doubtful) == len(every)
    least, most = (rows.groupby("concept")["probability"].agg(end) for rows, end in ((kept, "min"), (doubtful, "max")))
    assert (least - most).dropna().ge(0).all() and "only those tags have a known precision" in capsys.readouterr().out
    assert spans(exported(config, tmp_path / "kept.parquet", "export.precision=0.5")) == TRUTH


def test_speech_lifts_the_segments_in_which_a_concept_is_named(config):
    detectors = Detectors.load(config.with_name("out"))
    slope, _, threshold = detectors.curves[:, 0]
    short_by = np.array([8, 8, 8, 0.2, 0.2, 0.2, 8, 8])  # of the threshold, in log odds
    rows = np.outer(threshold - short_by / slope - detectors.bias[0], detectors.weights[0])
    rows /= np.sum(detectors.weights[0] ** 2)
    video = Bags(rows.astype("f4"), np.array([0, 8]), 2 * np.float32(np.arange(8)[:, None] + [0, 1]))
    said = pa.array([[{"concept": "=dog", "score": 1.0, "matcher": "exact", "times": [7.0]}]])
    silent, spoken = (
        dict(timelines(detectors, Items(video, matches=one), video, {0: [0]}))[0][0] for one in (None, said)
    )
    assert (silent.moments(), [one[1:3] for one in spoken.moments()]) == ([], [(6, 12)])


def test_a_folder_has_a_file_for_each_video_and_a_table_keeps_names_as_text(config, tmp_path, capsys):
    for name in ("all.csv", "all.vtt", "all.edl"):
        exported(config, tmp_path / name)
    assert "videos have no video file that can be read here, so their timecodes count 25" in capsys.readouterr().out
    assert "\nmixed,,'=dog,20.0,26.0," in (tmp_path / "all.csv").read_text()
    assert "\n\n00:00:20.000 --> 00:00:26.000\n=dog\n" in (tmp_path / "all/mixed.vtt").read_text()
    assert " 00:00:20:00 00:00:26:00 " in (tmp_path / "all/mixed.edl").read_text()
    videos = pd.read_csv(tmp_path / "all.csv")["id"].nunique()
    assert len([*(tmp_path / "all").iterdir()]) == 2 * videos


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.vtt"], "Add `--moments`"),
        (["a.srt", "--moments"], ".parquet, .vtt, .otio or .edl"),
        (["taken.edl", "--moments"], "taken is a file"),
        (["{folder}/out/scores.vtt", "--moments"], "an input or a table"),
        (["speech/new.vtt", "--moments", "subtitles.path=speech"], "as if they were subtitles"),
    ],
)
def test_a_bad_target_gets_one_message(config, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").touch()
    assert main(["export", str(config), *(one.format(folder=config.parent) for one in arguments)]) == 2
    assert message in capsys.readouterr().err and [one.name for one in tmp_path.iterdir()] == ["taken"]


def test_an_unknown_concept_is_refused_and_photos_have_no_moments(config, finished, tmp_path, capsys):
    with pytest.raises(InputError, match='Did you mean "green"'):
        well_spark.open(config.with_name("out")).moments("gren")
    assert exported(finished.config, tmp_path / "none.parquet").empty
    assert "No item has times" in capsys.readouterr().out
