"""From a column of pictures or videos to a column of features."""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml import Transformer
from pyspark.sql import DataFrame

from well_spark.core.formats import fingerprint
from well_spark.core.provenance import EncodingSettings, Extraction, FeatureSet, Provenance, Sampling
from well_spark.dataframes import cluster, columns
from well_spark.dataframes.media_cells import LOCAL, CellOpener, bytes_and_path
from well_spark.dataframes.task_models import TaskModels, ship
from well_spark.learning.arrays import Floats
from well_spark.media import checkpoint as models
from well_spark.media import feature_sets, require_extra
from well_spark.spark.stage import PROVENANCE, Stage, settings_of

_RESULT = pa.struct({"features": pa.list_(pa.float32()), "problem": pa.string()})
_CACHE_PAGES = 2**19  # of 4 KB, on each executor's disk


class MediaEncoder(Stage, Transformer):
    """Encodes each picture or video with a pretrained model, as `well-spark extract` does.

    A video's features are the mean of its segments'. A cell that is null, empty or broken, or whose file is missing,
    gets null. The new column records the model, so a `WellTrainer` after this stage needs no `model`.

    Examples
    --------
    >>> from well_spark.spark import MediaEncoder
    >>> items = spark.createDataFrame([("dog.jpg",), ("missing.jpg",)], "image string")
    >>> encoded = MediaEncoder(encoder="models/resnet", problemCol="problem").transform(items)
    >>> [(row.features is None, row.problem) for row in encoded.collect()]
    [(False, None), (True, 'it cannot be read (there is no such file)')]
    """

    PARAMS = {
        "inputCol": ("image", "the files' bytes, their paths, or Hugging Face's struct of both"),
        "outputCol": ("features", "gets the features"),
        "problemCol": (None, "if set, gets the reason why a row has no features"),
        "encoder": (models.DEFAULT_ENCODER, "an image model's hub name or folder"),
        "motion": (False, "for videos: True for the default video model, or another's hub name or folder"),
        "sound": (False, "likewise, an audio model"),
        "fileSystems": ([LOCAL], 'those on which paths are opened, such as ["s3://bucket"]'),
        "baseDir": (None, "the folder that relative paths start from. By default it is the working folder"),
    } | settings_of(EncodingSettings)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        cluster.check_version(spark := dataset.sparkSession)
        require_extra()
        name, settings = self._value("inputCol"), self._settings(EncodingSettings)
        cells = bytes_and_path(*columns.require(dataset, name, "Set `inputCol`."), f'column "{name}"')
        for parameter in filter(self._value, ("outputCol", "problemCol")):
            columns.require_free(dataset, self._value(parameter), parameter)
        opener = CellOpener.of(self._value("fileSystems"), self._value("baseDir") or str(Path.cwd()), "`fileSystems`")
        encoder = models.find_image_model(self._value("encoder"))
        audio = self._optional("sound", models.find_audio_model, models.DEFAULT_AUDIO_ENCODER)
        video = self._optional("motion", models.find_video_model, models.DEFAULT_VIDEO_ENCODER)
        features = _provenance(encoder, audio, video, settings)
        shipped = [one and ship(spark, one) for one in (encoder, audio, None, video)]
        assert features.kinds[0].extraction
        work = _Encoding(TaskModels(shipped, features.kinds[0].extraction, settings), features, opener)
        found = cluster.arrow_function(work, _RESULT)(*cells)
        added = [found["features"].alias(self._value("outputCol"), metadata={PROVENANCE: features.model_dump_json()})]
        added += [found["problem"].alias(own)] if (own := self._value("problemCol")) else []
        return _spread(dataset).select("*", *added)

    def _optional(self, parameter: str, find: Any, default: str) -> models.Checkpoint | None:
        return find(default if wanted is True else wanted) if (wanted := self._value(parameter)) else None


def _spread(dataset: DataFrame) -> DataFrame:
    """Spark gives a small file to one task, however long its rows take."""
    if dataset.isStreaming or not 0 < len(dataset.inputFiles()) < (cores := cluster.cores(dataset.sparkSession)):
        return dataset
    return dataset.repartition(4 * cores)


def _provenance(
    encoder: models.Checkpoint,
    audio: models.Checkpoint | None,
    video: models.Checkpoint | None,
    settings: EncodingSettings,
) -> Provenance:
    """The width of a single feature set stays 0, so that the driver need not load its model."""
    sampling = Sampling(**settings.model_dump(include={*Sampling.model_fields}))
    made = Extraction(
        checksum=encoder.checksum,
        sampling=sampling,
        head=encoder.reads_text,
        resized_once=True,
        size=settings.size,
        extra_tokens=encoder.extra_tokens,
    )
    sets = [FeatureSet(width=0, encoder=encoder.name, extraction=made)]
    sets += [feature_sets.of_sound(audio.name, audio.checksum, made)] if audio else []
    sets += [feature_sets.of_motion(video, sampling)] if video else []
    for one in sets:
        one.model = one.encoder if one.extraction and one.extraction.head else None
    if sets[1:]:
        from well_spark.media.models import LocalModels, ModelChoice

        first, second, third = (one and str(one.folder) for one in (encoder, audio, video))
        widths = LocalModels(ModelChoice(made, first, second, None, third), "cpu").widths()
        sets = [one.model_copy(update={"width": widths[one.column]}) for one in sets]
    return Provenance(kinds=sets, pooling="mean")


@dataclass(frozen=True)
class _Encoding:
    """Runs in a task. A Pipeline reads its rows for `fit` and again for `transform`, so the executor keeps results."""

    models: TaskModels
    features: Provenance
    opener: CellOpener

    def __call__(self, contents: pa.Array, paths: pa.Array) -> pa.Array:
        cells = [
            {"content": one, "path": path} for one, path in zip(contents.to_pylist(), paths.to_pylist(), strict=True)
        ]
        keys, file = [*map(self._key, cells)], cluster.own_folder() / f"features-{fingerprint(self.features)}"
        with closing(sqlite3.connect(file, timeout=600, isolation_level=None)) as cache:
            cache.executescript(
                f"PRAGMA synchronous = OFF; PRAGMA max_page_count = {_CACHE_PAGES};"
                "CREATE TABLE IF NOT EXISTS known (key PRIMARY KEY, features)"
            )
            rows = (row for key in {*keys} for row in cache.execute("SELECT * FROM known WHERE key = ?", [key]))
            found: dict[bytes, Floats | str] = {key: np.frombuffer(row, np.float32) for key, row in rows}
            new = dict(self._encoded({key: cell for key, cell in zip(keys, cells, strict=True) if key not in found}))
            with suppress(sqlite3.OperationalError):  # it is full
                cache.execute("BEGIN IMMEDIATE")
                good = ((key, one.tobytes()) for key, one in new.items() if not isinstance(one, str))
                cache.executemany("INSERT OR IGNORE INTO known VALUES (?, ?)", good).execute("COMMIT")
        results = map((found | new).get, keys)
        return pa.array([{"problem" if isinstance(one, str) else "features": one} for one in results], _RESULT)

    def _key(self, cell: dict[str, Any]) -> bytes:
        if cell["content"] is not None:
            return hashlib.sha256(cell["content"]).digest()
        with suppress(OSError):
            system, info = self.opener.find(cell["path"])
            return repr((system.type_name, info.path, info.size, info.mtime_ns)).encode()
        return ascii(cell["path"]).encode()

    def _encoded(self, cells: dict[bytes, dict[str, Any]]) -> Iterator[tuple[bytes, Floats | str]]:
        if not cells:  # PyTorch is slow to import
            return
        from well_spark.media.segments import File, Reader

        files = (File(cell["path"] or "", partial(self.opener.open, cell), owner=key) for key, cell in cells.items())
        with self.models.opened() as opened:
            for key, segments in groupby(Reader(opened.models).segments(files), lambda one: one.file.owner):
                yield key, self._pooled(segments)

    def _pooled(self, segments: Iterator[Any]) -> Floats | str:
        """A feature set that the file lacks is NaN."""
        sets = self.features.kinds
        sums, counts = [np.zeros(1)] * len(sets), [0] * len(sets)
        for segment in segments:
            if segment.problem:
                return str(segment.problem)
            for at, vector in enumerate(getattr(segment, one.column) for one in sets):
                if vector is not None:
                    sums[at], counts[at] = sums[at] + vector, counts[at] + 1
        parts = zip(sums, counts, sets, strict=True)
        return np.hstack(
            [total / count if count else np.full(one.width, np.nan) for total, count, one in parts], dtype=np.float32
        )
