"""From a DataFrame of pictures to tags."""

import socket
from contextlib import closing

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel

from tests import footage
from well_spark import InputError
from well_spark.core.errors import RunError
from well_spark.dataframes.media_cells import CellOpener, file_system_of
from well_spark.spark import ConceptMatcher, MediaEncoder, WellTrainer

pytest.importorskip("torch", reason='install the extra: pip install ".[media]"')

COLOURS = ["red", "green", "blue"]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return str(footage.write_encoder(tmp_path_factory.mktemp("encoder")))


@pytest.fixture(scope="module")
def catalogue(spark):
    rng = np.random.default_rng(0)
    rows = [
        (f"p{at}", footage.encoded(footage.picture(name, rng)), f"{name} ball" if at > 5 else "ball")
        for at, name in enumerate(COLOURS * 25)
    ]
    rows += [("null", None, "red"), ("empty", b"", "red"), ("broken", rows[0][1][:300], "red")]
    return spark.createDataFrame(rows, "id string, image binary, title string").coalesce(1)


@pytest.fixture(scope="module")
def fitted(catalogue, encoder):
    stages = [
        MediaEncoder(encoder=encoder),
        ConceptMatcher(concepts=COLOURS, wordnet=False),
        WellTrainer(tagsCol="found"),
    ]
    with pytest.warns(UserWarning, match='3 of 78 training rows have no picture.*"broken"'):
        return Pipeline(stages=stages).fit(catalogue)


def test_a_saved_pipeline_tags_pictures_and_gives_null_for_bad_cells(fitted, catalogue, tmp_path):
    fitted.save(str(tmp_path / "model"))
    loaded = PipelineModel.load(str(tmp_path / "model"))
    found = dict(loaded.transform(catalogue).select("id", "found").collect())
    assert found == {f"p{at}": [name] for at, name in enumerate(COLOURS * 25)} | dict.fromkeys(
        ("null", "empty", "broken")
    )
    with pytest.raises(RunError, match="just returned"):
        loaded.stages[-1].audit  # noqa: B018
    other = MediaEncoder(encoder=str(footage.write_encoder(tmp_path / "other", seed=1))).transform(catalogue)
    with pytest.raises(InputError, match="were trained on"):
        loaded.stages[-1].transform(other)


def test_a_model_gives_its_verdicts_and_its_audit(fitted):
    model = fitted.stages[-1]
    assert {row.concept: (row.matches, row.verdict) for row in model.verdicts.collect()} == {
        one.name: (23, one.verdict) for one in model.detectors.catalogue.concepts
    }
    audit = model.audit.collect()
    assert sorted((row.id, row.concept) for row in audit) == sorted((f"p{at}", COLOURS[at % 3]) for at in range(6, 75))
    assert np.median([row.plausibility for row in audit]) > 0.9


def test_bytes_paths_and_structs_give_the_same_features(spark, encoder, tmp_path):
    rng = np.random.default_rng(0)
    (tmp_path / "a b#1.png").write_bytes(content := footage.encoded(footage.picture("red", rng), "PNG"))
    video = footage.write_video(tmp_path / "v.mp4", footage.rolling("blue", 3, rng))
    with closing(socket.create_server(("127.0.0.1", 0))) as server:
        cells = [(content, "not there"), (None, "a b#1.png"), (None, f"file://{tmp_path}/a b#1.png")]
        cells += [(video.read_bytes(), None), (None, str(video))]
        cells += [
            (None, path) for path in ("gone.png", str(tmp_path), f"http://127.0.0.1:{server.getsockname()[1]}/a.png")
        ]
        rows = spark.createDataFrame([[cell] for cell in cells], "image struct<bytes: binary, path: string>").coalesce(
            1
        )
        motion = str(footage.write_video_model(tmp_path / "motion"))
        stage = MediaEncoder(encoder=encoder, motion=motion, baseDir=str(tmp_path), problemCol="why")
        found = stage.transform(rows).collect()
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    pictures, videos = (np.array([row.features for row in some]) for some in (found[:3], found[3:5]))
    assert np.isnan(pictures).sum(axis=1).tolist() == [24] * 3 and np.isfinite(videos).all()
    for alike in (pictures, videos):
        np.testing.assert_allclose(alike, alike[[0] * len(alike)], atol=1e-4)
    assert [row.features for row in found[5:]] == [None] * 3
    assert ["no such file" in row.why for row in found[5:]] == [True, True, False] and "none is fetched" in found[
        -1
    ].why


@pytest.mark.parametrize("path", ["/etc/hostname", "file:/etc/hostname", "s3://other/a", "file://host/a", "hdfs:///a"])
def test_a_path_is_opened_only_on_a_named_file_system(path):
    opener = CellOpener({file_system_of("s3a://ours/pictures"): (None, "ours")}, "s3://ours", "`fileSystems`")
    with pytest.raises(OSError, match="which `fileSystems` does not name"):
        opener.open({"content": None, "path": path})


@pytest.mark.parametrize("kind", ["int", "array<float>", "struct<url: string>"])
def test_a_column_of_another_type_is_refused(spark, kind):
    with pytest.raises(InputError, match="Give the files' bytes"):
        MediaEncoder().transform(spark.createDataFrame([], f"image {kind}"))
