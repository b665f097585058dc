"""One folder with all that phones, cameras, NAS systems and photo managers leave."""

import json
import os
import re
import shutil
import subprocess
from itertools import count
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
import yaml
from pyspark.sql import functions as F

from tests.collection import rows_of, write_csv
from tests.footage import encoded, picture, tar, write_encoder, write_video, write_vision_language_model, xmp
from tests.raws import dng
from well_spark.cli import main
from well_spark.pipeline.runner import Runner
from well_spark.pipeline.steps import ARTEFACTS
from well_spark.pipeline.takedown import take_down
from well_spark.stages.ingest.exclusion import EXCLUDED
from well_spark.stages.ingest.folder_names import USES_FOLDERS, folder_tags

pytest.importorskip("torch", reason='install the extra: pip install ".[media]"')

SEEDS = count()
CUE = "1\n00:00:00,100 --> 00:00:00,900\n{}\n"


def photo(colour="grey", **options):
    return encoded(picture(colour, np.random.default_rng(next(SEEDS))), **options)


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            write_video(folder / name, [(picture("grey", np.random.default_rng(next(SEEDS))), 1)])
        else:
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def run(folder, command, *overrides):
    assert main([command, str(folder / "config.yaml"), *map(str, overrides)]) == 0
    return json.loads((folder / "out/summary.json").read_text())


def files_of(folder):
    return {item: file.partition("/media/")[2] for item, file in rows_of(folder / "out/keyframes", "id", "file")}


def configure(folder):
    (folder / "concepts.txt").write_text("dog\ncat\n")
    config = {"output": "out", "media": "media", "concepts": "concepts.txt"}
    config = {key: str(folder / name) for key, name in config.items()} | {"match": {"wordnet": False}}
    config |= {"extract": {"encoder": str(write_encoder(folder / "encoder")), "sound": False}}
    (folder / "config.yaml").write_text(
        yaml.safe_dump(config | {key: {"enabled": False} for key in ("mlflow", "report")})
    )


@pytest.fixture(scope="module")
def folder(spark, tmp_path_factory):
    folder, copied = tmp_path_factory.mktemp("folders"), photo()
    shard = {"0.jpg": photo(), "0.txt": b"a dog", "../1.jpg": photo(), "../1.json": b'{"caption": "cat"}'}
    files = {
        "2023/IMG_1.jpg": photo(xmp=xmp(["dog"])),
        "2024/IMG_1.jpg": photo(),
        "2024/IMG_1.jpg.supplemental-meta.json": '{"description": "cat"}',
        "2024/IMG_1(1).jpg": photo(),
        "2024/IMG_1.jpg(1).json": '{"description": "dog"}',
        "2024/a.jpg": copied,
        "2024/a.txt": "dog",
        "Holiday/a copy.jpg": copied,
        "Holiday/a copy.jpg.xmp": xmp(["cat"]),
        "live.JPG": photo(xmp=xmp(["dog"])),
        "live_HEVC.mp4": None,
        "both.DNG": dng(*[picture("red", np.random.default_rng(0))] * 2),
        "both.DNG.xmp": xmp(["dog"]),
        "both.JPG": photo(),
        "only.dng": dng(*[picture("blue", np.random.default_rng(0))] * 2),
        "only.xmp": xmp(["cat"]),
        "sorted/SleepingCats/x.jpg": photo(),
        "torn.jpg": photo(),
        "torn.xmp": "<rdf",
        "@eaDir/torn.jpg/THUMB.jpg": photo(),
        "#recycle/gone.jpg": photo(),
        "p/day.mp4": None,
        "p/day.English.sdh.srt": CUE.format("dog").encode("utf-16"),
        "q/day.mp4": None,
        "q/Subs/day.en.srt": CUE.format("cat"),
        "shards/0.tar": tar(shard),
        "shards/1.tar": tar({"0.jpg": photo(), "2.jpg": photo()})[:2800],
    }
    for colour, tag in (("red", "dog"), ("blue", "cat")):
        files |= {f"many/{tag}{at}.jpg": photo(colour, xmp=xmp([tag])) for at in range(8)}
    fill(folder / "media", files)
    configure(folder)
    run(folder, "run")
    return folder


def test_each_item_has_the_text_of_all_its_files(folder):
    labels = pd.read_parquet(folder / "out/labels").sort_values("concept").groupby("id")["concept"].agg(" ".join)
    assert {item: (file, labels.get(item)) for item, file in files_of(folder).items() if "many" not in file} == {
        "2023/IMG_1": ("2023/IMG_1.jpg", "dog"),
        "2024/IMG_1": ("2024/IMG_1.jpg", "cat"),
        "IMG_1(1)": ("2024/IMG_1(1).jpg", "dog"),
        "a": ("2024/a.jpg", "cat dog"),
        "live": ("live_HEVC.mp4", "dog"),
        "both": ("both.JPG", "dog"),
        "only": ("only.dng", "cat"),
        "x": ("sorted/SleepingCats/x.jpg", "cat"),
        "torn": ("torn.jpg", None),
        "p/day": ("p/day.mp4", "dog"),
        "q/day": ("q/day.mp4", "cat"),
        "shards/0.tar/0": ("shards/0.tar/0.jpg", "dog"),
        "1": ("shards/0.tar/../1.jpg", "cat"),
        "shards/1.tar/0": ("shards/1.tar/0.jpg", None),
    }
    assert not [*folder.rglob("1.jpg")]


def test_folders_are_tags_unless_they_are_splits_or_a_cameras_or_there_is_a_table(spark, make_job, tmp_path):
    wanted = {
        "./1": [],
        "train/dog/1": ["dog"],
        "test/train/1": ["train"],
        "train/1": [],
        "DCIM/100APPLE/1": [],
        "2024/HotDog/1": ["HotDog", "Hot Dog"],
        "train-0.tar/cat/1": ["cat"],
    }
    paths = spark.createDataFrame([(path,) for path in wanted], "path string")
    assert dict(paths.select("path", folder_tags(F.col("path"), True)).collect()) == wanted
    assert paths.where("path = 'train/1'").select(folder_tags(F.col("path"), False)).first()[0] == ["train"]
    assert make_job(media=str(tmp_path)).read(USES_FOLDERS)
    assert not make_job(media=str(tmp_path), metadata="table.csv").read(USES_FOLDERS)
    (tmp_path / "metadata.csv").touch()
    assert not make_job(media=str(tmp_path)).read(USES_FOLDERS)


def test_what_is_passed_over_is_counted(folder):
    notes = " ".join(json.loads((folder / "out/summary.json").read_text())["notes"])
    for said in ("2 files in folders of previews", "1 files are exact copies", "not whole XMP", "not a whole tar"):
        assert said in notes


def test_exported_sidecars_spare_others_and_are_read_by_exiftool(folder, tmp_path):
    fill(tmp_path, {"many/dog0.jpg.xmp": (theirs := xmp(["mine"]))})
    for _ in range(2):
        assert main(["export", str(folder / "config.yaml"), str(tmp_path), "--xmp"]) == 0
    assert (tmp_path / "many/dog0.jpg.xmp").read_bytes() == theirs
    assert b"well-spark/cat" in (tmp_path / "many/cat1.jpg.xmp").read_bytes()
    if not shutil.which("exiftool"):
        pytest.skip("exiftool is not installed")
    (read,) = json.loads(subprocess.check_output(["exiftool", "-j", tmp_path / "many/dog1.jpg.xmp"]))
    assert (read["Subject"], read["HierarchicalSubject"]) == ("dog", ["dog", "well-spark|dog"])


@pytest.mark.skipif(not shutil.which("exiftool"), reason="exiftool is not installed")
def test_a_sidecar_carries_what_the_photo_and_its_other_sidecar_had(folder, tmp_path):
    def exiftool(*arguments):
        return subprocess.check_output(["exiftool", "-q", "-overwrite_original", *arguments])

    (other := tmp_path / "many/dog2.xmp").parent.mkdir()
    exiftool("-Rating=5", "-HierarchicalSubject=Places|Oslo", "-Subject=Oslo", "-RegionName=Ann", other)
    fill(tmp_path, {"many/dog3.xmp": "<torn"})
    kept, times = (picture := folder / "media/many/dog2.jpg").read_bytes(), picture.stat()
    try:
        exiftool(
            "-XMP:Rating=1", "-XMP:Creator=Bo", "-IPTC:Keywords=R&D", "-Caption-Abstract=Hi", "-XPKeywords=a", picture
        )
        for _ in range(2):
            assert main(["export", str(folder / "config.yaml"), str(tmp_path), "--xmp"]) == 0
    finally:
        picture.write_bytes(kept)
        os.utime(picture, ns=(times.st_atime_ns, times.st_mtime_ns))
    (read,) = json.loads(exiftool("-j", "-validate", "-all", tmp_path / "many/dog2.jpg.xmp"))
    assert [read.get(name) for name in ("Rating", "RegionName", "Creator", "Description")] == [5, "Ann", "Bo", "Hi"]
    assert sorted(read["Subject"]) == ["Oslo", "R&D", "a", "dog"]
    assert sorted(read["TagsList"]) == ["Places/Oslo", "R&D", "a", "dog", "well-spark/dog"]
    assert read["Validate"] == "OK"
    assert not (tmp_path / "many/dog3.jpg.xmp").exists()


@pytest.mark.drill
def test_a_takedown_finds_human_labels_that_name_a_file(make_job, tmp_path):
    names = ["2023/IMG_1.jpg", "2024/IMG_1.jpg", "old/2024/IMG_1.jpg", "b/café.jpg", "c.jpg"]
    fill(tmp_path / "media", {name: photo() for name in names})
    gone = ["2024/IMG_1.jpg", "/photos/2024/IMG_1.JPG", "2024\\IMG_1.jpg", "cafe\u0301.jpg", "b/café.jpg", "café"]
    staying = ["2023/IMG_1.jpg", "old/2024/IMG_1.jpg", "c.jpg"]
    rows = [*((cell, "dog", 1) for cell in gone + staying), ("café.jpg", "dog", "perhaps")]
    write_csv(tmp_path / "out/trusted.csv", ["id", "concept", "label"], rows)
    listed = write_csv(tmp_path / "exclude.csv", ["id"], [["2024/IMG_1.jpg"], ["café"]])
    job = make_job(media=str(tmp_path / "media"), exclude=str(listed))
    Runner(job, ARTEFACTS, ["extract"]).refresh(EXCLUDED, "extract")
    take_down(job, ARTEFACTS, ["extract"])
    assert pd.read_csv(tmp_path / "out/trusted.csv")["id"].tolist() == staying


@pytest.mark.drill
def test_ids_outlast_namesakes_and_moves_and_tables_name_files_in_any_form(spark, tmp_path):
    def labels(*cells):
        table = write_csv(tmp_path / "table.csv", ["id", "title"], [(cell, "dog") for cell in cells])
        run(tmp_path, "match", f"metadata={table}", "max_set_aside=1")
        return {item for (item,) in rows_of(tmp_path / "out/labels", "id")}

    def extracted(*overrides):
        return run(tmp_path, "extract", *overrides)["stages"]["extract"]["facts"]["files_read"]

    configure(tmp_path)
    fill(tmp_path / "media", {"x/IMG.jpg": (first := photo()), normalize("NFD", "café.jpg"): photo()})
    assert extracted() == 2
    fill(tmp_path / "media", {"IMG.jpg": photo(), "y/twin.jpg": first, "x/b.jpg": photo(), "y/b.jpg": photo()})
    assert extracted() == 3
    before = files_of(tmp_path)
    assert (before["IMG"], before["./IMG"], len(before)) == ("x/IMG.jpg", "IMG.jpg", 5)
    assert labels("twin", normalize("NFD", "café"), r"C:\media\y\b.JPG") == {"IMG", "café", "y/b"}
    assert labels("café.jpg", "b.jpg", "./IMG.jpg") == {"café", "./IMG"}
    assert "several media files" in rows_of(tmp_path / "out/set_aside/metadata", "problem")[0][0]

    moved = shutil.copytree(tmp_path / "media", tmp_path / "mounted/media", copy_function=shutil.copy)
    assert (extracted(f"media={moved}"), files_of(tmp_path)) == (0, before)
    assert all("/mounted/" in file for (file,) in rows_of(tmp_path / "out/keyframes", "file"))
    gone = write_csv(tmp_path / "gone.csv", ["id"], [["y/twin.jpg"], ["x/b.jpg"]])
    for _ in range(2):
        assert extracted(f"media={moved}", f"exclude={gone}", "seed=1") == 0
        assert {*files_of(tmp_path)} == {"./IMG", "café", "y/b"}
        (moved / "IMG.jpg").touch()
    assert not {"IMG", "x/b"} & {item for (item,) in rows_of(tmp_path / "out/_work/files", "id")}


@pytest.mark.drill
def test_each_file_of_a_download_folder_goes_to_its_item(make_job, tmp_path):
    from well_spark.pipeline.runner import Runner
    from well_spark.stages.ingest.files import FILES

    records = {".dot": ("a", "X"), "one": ("7", "X"), "two": ("7", "Y"), "part": ("b", "X"), "failed": ("c", "X")}
    files = {
        f"{name}.info.json": {"id": item, "extractor_key": site, "ext": "mp4"} for name, (item, site) in records.items()
    }
    names = (".dot.mp4", "one.mp4", "one.0.jpg", "two.mp4", "part.f137.mp4", "part.webp", "failed.jpg")
    fill(tmp_path / "media", {name: json.dumps(record) for name, record in files.items()} | dict.fromkeys(names, "x"))
    Runner(job := make_job(media=str(tmp_path / "media")), (), ()).refresh(FILES, "extract")
    found = {row.id: row.file.rpartition("/")[2] for row in job.table(FILES).where("is_source").collect()}
    assert found == {"a": ".dot.mp4", "X:7": "one.mp4", "Y:7": "two.mp4", "b": "part.f137.mp4"}
    assert "1 downloads have no video" in job.manifest(FILES).notes[0]


@pytest.mark.drill
def test_check_says_what_another_size_changes_and_a_new_size_encodes_again(spark, tmp_path, capsys):
    fill(tmp_path / "media", {f"{at}.jpg": photo(("red", "blue", "green")[at % 3]) for at in range(30)})
    configure(tmp_path)
    model = f"extract.encoder={write_vision_language_model(tmp_path / 'model', ['dog', 'cat'])}"
    for overrides, wanted in (
        ([model, "extract.size=32"], r"on 30 files, 100% of a concept's top tenth"),  # which is its own
        ([model, "extract.size=16"], r'on 30 files, \d\d?% of a concept\'s top tenth stay there. "(dog|cat)" changes'),
        (["extract.size=16"], r"on 30 files, \d\d?% of a file's nearest tenth"),
    ):
        assert main(["check", str(tmp_path / "config.yaml"), *overrides]) == 0
        assert re.search(wanted, capsys.readouterr().out)
    features = []
    for overrides in ([], ["extract.size=16"]):
        assert run(tmp_path, "extract", *overrides)["stages"]["extract"]["facts"]["files_read"] == 30
        features.append(np.stack(pd.read_parquet(tmp_path / "out/keyframes").sort_values("id")["features"]))
    assert features[0].shape == features[1].shape and not np.allclose(*features, atol=1e-3)
