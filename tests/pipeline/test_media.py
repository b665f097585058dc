"""From a yt-dlp download folder of generated videos to search, tags and a report."""

import base64
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

import well_spark
from tests.browsers import until
from tests.collection import rows_of
from tests.footage import colour_of, download, encoded, picture, tone, write_encoder
from tests.reviewing import ready, reviewing
from tests.serving import serving
from tests.webhdfs import webhdfs
from well_spark import Detectors, media
from well_spark.artefacts.updates import Checkpoints
from well_spark.cli import main
from well_spark.stages.ingest import extract
from well_spark.storage import tables
from well_spark.tracking.served import save_model

pytest.importorskip("torch", reason='install the extra: pip install ".[media]"')

SHOWN = ["red", "green", "blue"] * 8
UNPLAYABLE = {
    21: {"suffix": ".mkv", "start": 30},
    22: {"suffix": ".mp4", "codec": "libx265", "options": {"x265-params": "log-level=none"}, "sound": tone(440, 10)},
    23: {"suffix": ".avi", "codec": "mpeg4"},
}
WATCH_VIDEO = """(() => {
  window.colourNow = () => {
    const canvas = document.createElement("canvas").getContext("2d");
    canvas.drawImage(document.querySelector("video"), 0, 0);
    const [red, green, blue] = canvas.getImageData(32, 24, 1, 1).data;
    return red + green + blue ? [red, green, blue] : null;
  };
  const watch = (video) => (window.first ??= colourNow()) ? (video.playbackRate = 4) : setTimeout(watch, 10, video);
  addEventListener("playing", (event) => watch(event.target), true);
})()"""


@pytest.fixture(scope="module")
def downloads(spark, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("media"), np.random.default_rng(0)
    (videos := folder / "my videos").mkdir()
    for number, colour in enumerate(SHOWN):
        download(videos, number, colour, rng, "untitled" if number < 3 else None, **UNPLAYABLE.get(number, {}))
    (videos / "broken.mp4").write_bytes(next(videos.glob("*.mp4")).read_bytes()[:500])
    (videos / "empty.jpg").touch()
    (videos / "unfinished.mp4.part").write_text("x")
    (videos / "list.info.json").write_text('{"id": "list", "_type": "playlist", "title": "red"}')
    picture("red", rng).save(videos / "list.jpg")
    (folder / "concepts.txt").write_text("red\ngreen\nblue\n")
    config = {
        "output": str(folder / "out"),
        "media": {"path": str(videos)},
        "concepts": str(folder / "concepts.txt"),
        "extract": {"encoder": str(write_encoder(folder / "encoder")), "sound": False, "motion": False},
        "match": {"wordnet": False},
        "mlflow": {"enabled": False},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    assert main(["run", str(folder / "config.yaml")]) == 0
    return folder


def printed(capsys, *arguments, status=0):
    capsys.readouterr()
    assert main(list(map(str, arguments))) == status
    said = capsys.readouterr()
    return said.err if status else [json.loads(line) for line in said.out.splitlines()]


def test_a_download_folder_is_media_and_metadata(downloads):
    out = downloads / "out"
    assert rows_of(out / "keyframes", "id", "time") == sorted(
        (f"_{at}", t) for at in range(24) for t in range(0, 10, 2)
    )
    assert rows_of(out / "labels", "id", "concept") == sorted((f"_{at}", SHOWN[at]) for at in range(3, 24))
    assert [raw for (raw,) in rows_of(out / "set_aside/media", "raw")] == ["broken", "empty"]
    notes = " ".join(json.loads((out / "summary.json").read_text())["notes"])
    assert "2 of 26 media files were set aside" in notes
    assert "1 .part" in notes
    assert '"time":4.0' in (out / "report.html").read_text() or '"time":6.0' in (out / "report.html").read_text()


def test_search_finds_the_videos_and_the_moment(downloads, capsys):
    hits = printed(capsys, "search", downloads / "config.yaml", "green NOT red", "--top", 8, "--json", "seed=0")
    assert sorted(hit["id"] for hit in hits) == sorted(f"_{at}" for at in range(1, 24, 3))
    assert {hit["time"] for hit in hits} <= {4, 6}
    assert all(f"[{hit['id']}]" in hit["file"] for hit in hits)


@pytest.mark.parametrize("most_read_here", [tables.MOST_READ_HERE, 0], ids=["locally", "through Spark"])
def test_tag_export_and_scores_agree_on_videos(downloads, tmp_path, capsys, monkeypatch, most_read_here):
    monkeypatch.setattr(tables, "MOST_READ_HERE", most_read_here)
    scores = pd.read_parquet(downloads / "out/scores").set_index(["id", "concept"]).sort_index()
    assert main(["export", str(downloads / "config.yaml"), str(tmp_path / "tags.parquet")]) == 0
    exported = pd.read_parquet(tmp_path / "tags.parquet").set_index(["id", "concept"]).sort_index()
    detectors = Detectors.load(downloads / "out")
    probabilities = detectors.probabilities(with_text := scores["with_text"].unstack()[detectors.concepts])
    wanted = probabilities.where(with_text >= detectors.thresholds).stack().dropna().to_dict()
    assert exported["probability"].to_dict() == pytest.approx(wanted, abs=1e-4)
    for (item, name), row in exported[::6].iterrows():
        tags = printed(capsys, "tag", row["file"], "--detectors", downloads / "out", "--json")[0]["tags"]
        tags = pd.DataFrame(tags).set_index("concept").sort_index()
        columns = ["score", "probability", "shows"]
        np.testing.assert_allclose(tags[columns].astype(float), scores.loc[item][columns].astype(float), atol=1e-3)
        assert tags.loc[name, ["time", "start", "end"]].tolist() == row[["time", "start", "end"]].tolist()


def test_tag_finds_the_moment_and_names_a_broken_file(downloads, capsys):
    video = next((downloads / "my videos").glob("_2 *.mp4"))
    tags = printed(capsys, "tag", video, "--detectors", downloads / "config.yaml", "--json")[0]["tags"]
    assert (tags[0]["concept"], tags[0]["shows"], tags[0]["time"] in (4, 6)) == ("blue", True, True)
    broken = downloads / "my videos/broken.mp4"
    assert "broken.mp4: not a whole video" in printed(capsys, "tag", broken, "--detectors", downloads / "out", status=2)


def test_a_folder_is_tagged_and_an_export_has_the_moments(downloads, tmp_path, capsys):
    (tmp_path / "new/deeper").mkdir(parents=True)
    (tmp_path / "new/notes.txt").write_text("x")
    for path, colour in (("new/a.png", "red"), ("new/deeper/b.JPG", "blue")):
        picture(colour, np.random.default_rng(0)).save(tmp_path / path, "PNG")
    found = printed(capsys, "tag", tmp_path / "new", "--detectors", downloads / "out", "--json")
    assert [one["tags"][0]["concept"] for one in found] == ["red", "blue"]
    assert main(["export", str(downloads / "config.yaml"), str(tmp_path / "tags.csv")]) == 0
    tags = pd.read_csv(tmp_path / "tags.csv")
    assert sorted(zip(tags["id"], tags["concept"], strict=True)) == sorted(
        (f"_{at}", name) for at, name in enumerate(SHOWN)
    )
    assert set(tags["time"]) <= {4, 6}


def test_results_tag_files_find_their_like_and_name_the_moment(downloads):
    results, video = well_spark.open(downloads / "out"), next((downloads / "my videos").glob("_2 *.mp4"))
    assert results.tag(video).query("shows")[["file", "concept"]].values.tolist() == [[str(video), "blue"]]
    found = results.search("blue", like=video, top=3).iloc[0]
    assert (SHOWN[int(found["id"][1:])], found["time"] in (4, 6)) == ("blue", True)


@pytest.mark.drill
def test_a_service_gives_a_runs_tags_for_pictures_and_outlasts_bad_ones(downloads, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for at, colour in enumerate(SHOWN[:6]):
        picture(colour, np.random.default_rng(at)).save(photos / f"{at}.jpg")
    run = ["run", downloads / "config.yaml", f"output={tmp_path}/out", f"media={photos}", "concepts=null"]
    assert main([*map(str, run), f"detectors={downloads}/out", "report.enabled=false"]) == 0
    wanted = pd.read_parquet(tmp_path / "out/scores").pivot(index="id", columns="concept", values="shows")
    images = [base64.b64encode(path.read_bytes()).decode() for path in sorted(photos.iterdir())]
    huge = base64.b64encode(encoded(Image.new("1", (13_000, 13_000)), "PNG")).decode()
    save_model(downloads / "out/detectors", tmp_path / "model")
    with serving(str(tmp_path / "model"), tmp_path) as post:
        for bad, cause in ((images[0][:400], "not a"), (huge, "150,000,000 pixels"), ("?", "neither bytes")):
            status, answer = post({"dataframe_records": [{"image": images[0]}, {"image": bad}]})
            assert (status, "image, row 1: " in answer["message"], cause in answer["message"]) == (400, True, True)
        for body in (
            {"dataframe_split": {"columns": ["image"], "data": [[one] for one in images]}},
            {"inputs": {"image": images}},
            {"inputs": images},
        ):
            status, answer = post(body | {"params": {"output": "tags"}})
            assert pd.DataFrame(answer["predictions"])[wanted.columns].values.tolist() == wanted.values.tolist()
    assert wanted.to_numpy().sum() == 6


@pytest.mark.drill
def test_a_review_shows_and_plays_the_moment_that_was_searched_for(downloads, tab, tmp_path):
    def play(item):
        """The colour of its first frame, of the one at which it stops, and what the page says."""
        tab.ask(WATCH_VIDEO)
        tab.click(f".card[data-id={item}] .picture")
        first = until(lambda: tab.ask("window.first"))
        until(lambda: tab.each("video", "one.paused && !one.seeking && one.played.end(one.played.length - 1)")[0] > 3)
        found = first, until(lambda: tab.ask("colourNow()")), tab.text(".why")
        tab.press("g")
        return *(colour_of(Image.new("RGB", (1, 1), tuple(one))) for one in found[:2]), found[2]

    with reviewing(downloads / "config.yaml", f"trusted={tmp_path}/marks.csv") as server:
        for colour, item in (("red", "_21"), ("green", "_22"), ("blue", "_23"), ("green", "_1")):
            other = "blue" if colour == "red" else "red"  # marks go to it, and it must not choose the moment
            tab.open(f"{server.link}#search?query={colour} NOT {other}&concept={other}")
            ready(tab)
            assert colour_of(tab.seen(f".card[data-id={item}] img")) == colour
            assert tab.text(f".card[data-id={item}] .time") == "0:04–0:08"
            first, last, said = play(item)
            assert (first, last, "A silent copy" in said, bool(said)) == (colour, colour, *[item != "_1"] * 2)

        moved = (video := next((downloads / "my videos").glob("_22 *.mp4"))).rename(tmp_path / "moved")
        try:
            tab.click(".card[data-id=_22] .picture")
            tab.shows(".why", "is no longer there")
            assert (colour_of(tab.seen(".card img")), tab.texts("video")) == ("green", [])
        finally:
            moved.rename(video)

        picture("blue", np.random.default_rng(1)).save(example := tmp_path / "example.png")
        tab.press("g")
        tab.click("#options")
        tab.find("#query").clear()
        tab.find("#upload").send_keys(str(example))
        tab.shows("h1", "Results like")
        assert {SHOWN[int(item[1:])] for item in ready(tab)[:8]} == {"blue"}


@pytest.mark.drill
def test_a_rerun_reads_only_new_files_and_forgets_removed_ones(downloads, tmp_path):
    videos, rng = shutil.copytree(downloads / "my videos", tmp_path / "videos"), np.random.default_rng(1)
    for path in videos.iterdir():
        if not path.name.startswith(("_0 ", "_1 ", "_2 ")):
            path.unlink()

    def extract():
        assert main(["extract", str(downloads / "config.yaml"), f"output={tmp_path}/out", f"media={videos}"]) == 0
        stage = json.loads((tmp_path / "out/summary.json").read_text())["stages"]["extract"]
        return stage["ran"] and stage["facts"]["files_read"]

    assert (extract(), extract()) == (3, False)
    next(videos.glob("_0 *.mp4")).unlink()
    next(videos.glob("_0 *.webp")).unlink()
    picture("red", rng).save(videos / "007.png")
    assert extract() == 1
    assert pd.read_parquet(tmp_path / "out/keyframes")["id"].value_counts().to_dict() == {"_1": 5, "_2": 5, "007": 1}


def test_keyframes_stay_until_new_ones_are_whole(downloads, tmp_path, monkeypatch):
    def failing(*_):
        raise OSError("the store went away")

    before = rows_of(shutil.copytree(downloads / "out", tmp_path / "out") / "keyframes", "id", "features")
    monkeypatch.setattr(Checkpoints, "finish", failing)
    assert main(["extract", str(downloads / "config.yaml"), f"output={tmp_path}/out", "extract.max_keyframes=1"]) == 1
    assert rows_of(tmp_path / "out/keyframes", "id", "features") == before


@pytest.mark.drill
def test_a_file_that_could_not_be_opened_is_tried_again_and_one_is_taken_down(downloads, tmp_path, monkeypatch):
    (photos := tmp_path / "photos").mkdir()
    for seed, name in enumerate(("first", "second", "third")):
        picture("red", np.random.default_rng(seed)).save(photos / f"{name}.png")

    class Unlucky(extract.Task):
        def _results(self, files):
            return super()._results(row | {"file": row["file"].replace("second", "unmounted")} for row in files)

    def extracted(*more):
        command = ["extract", str(downloads / "config.yaml"), f"output={tmp_path}/out", f"media={photos}", *more]
        assert main(command) == 0
        facts = json.loads((tmp_path / "out/summary.json").read_text())["stages"]["extract"]["facts"]
        return facts["files_read"], [item for (item,) in rows_of(tmp_path / "out/keyframes", "id")]

    with monkeypatch.context() as patch:
        patch.setattr(extract, "Task", Unlucky)
        assert extracted() == (3, ["first", "third"])
    assert extracted() == (1, ["first", "second", "third"])
    (tmp_path / "exclude.csv").write_text("id\nthird.png\n")
    assert extracted(f"exclude={tmp_path}/exclude.csv") == (0, ["first", "second"])


@pytest.mark.drill
def test_another_store_is_scored_with_the_same_encoder_only(downloads, tmp_path, capsys):
    (tmp_path / "photos").mkdir()
    picture("blue", np.random.default_rng(2)).save(tmp_path / "photos/_a [1] 5%.jpg")
    (tmp_path / "photos/empty.png").touch()
    with webhdfs(tmp_path) as uri:
        run = ["run", downloads / "config.yaml", f"output={tmp_path}/out", f"media={uri}/photos", "concepts=null"]
        run += [f"detectors={downloads}/out", "report.enabled=false"]
        assert main(list(map(str, run))) == 0
        assert max(rows_of(tmp_path / "out/scores", "score", "id", "concept"))[1:] == ("_a [1] 5%", "blue")
        message = printed(capsys, *run, f"extract.encoder={write_encoder(tmp_path / 'other', seed=1)}", status=2)
    assert str(downloads / "encoder") in message
    assert str(tmp_path / "other") in message


def test_a_missing_extra_gets_the_install_command(downloads, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(media, "find_spec", lambda name: name != "torch")
    assert "-m pip install 'av>=" in printed(
        capsys, "extract", downloads / "config.yaml", f"output={tmp_path}", status=1
    )
