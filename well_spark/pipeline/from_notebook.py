"""`well_spark.write_output`: an output folder for a pipeline that was fitted on a DataFrame."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import yaml
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from well_spark.config.loading import load_config
from well_spark.core.errors import InputError, RunError
from well_spark.core.provenance import Provenance
from well_spark.dataframes import cluster, columns, matching
from well_spark.dataframes.media_cells import LOCAL, bytes_and_path
from well_spark.learning.settings import TrainSettings
from well_spark.pipeline.steps import run_command
from well_spark.spark.encoder import MediaEncoder
from well_spark.spark.matcher import ConceptMatcherModel
from well_spark.spark.model import WellModel, human_labels_of
from well_spark.spark.trainer import WellTrainer
from well_spark.text.concepts import format_concepts
from well_spark.text.settings import TEXT_FIELDS, MatchSettings

if TYPE_CHECKING:
    from pyspark.ml import PipelineModel

Stage = TypeVar("Stage")


def write_output(model: "PipelineModel | WellModel", items: DataFrame, folder: str | PathLike[str]) -> Path:
    """Write a fitted pipeline's results as the commands would, for ``well_spark.open``, ``report`` and ``review``.

    The folder gets the items' text, features and pictures as tables, a config, and the output of a run on those. That
    run trains with the model's settings and seed, and so gives its detectors again, with all that a review needs.
    Only a video model's zero-shot score is left out. It does not work through Spark Connect.

    Parameters
    ----------
    model : PipelineModel or WellModel
        What ``fit`` returned, or a saved copy of it.
    items : DataFrame
        The rows that it was fitted on.
    folder : str or path-like
        A new local folder. On a cluster, every executor must have it at the same path.

    Returns
    -------
    pathlib.Path
        The config file, which ``well_spark.open`` and every command take.

    Examples
    --------
    >>> import well_spark
    >>> from well_spark.spark import WellTrainer
    >>> rows = [(at, [at % 2 + at / 200, 1.0], ["dog"] if at % 2 else []) for at in range(60)]
    >>> items = spark.createDataFrame(rows, "id int, features array<float>, web_labels array<string>")
    >>> config = well_spark.write_output(WellTrainer().fit(items), items, "out/dogs")
    >>> well_spark.open(config).search("dog", top=1)["id"].tolist()
    ['59']
    """
    stages, root = getattr(model, "stages", [model]), Path(folder).expanduser().absolute()
    encoder, matcher, trained = (
        _first(stages, MediaEncoder),
        _first(stages, ConceptMatcherModel),
        _first(stages, WellModel),
    )
    if not (trained and trained._value("trainedWith")):
        raise InputError("The model has no stage that a WellTrainer fitted. Give what `fit` returned.")
    if cluster.is_connect(items.sparkSession):
        raise RunError("The commands do not run through Spark Connect, so no output can be written from this session.")
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise InputError(f"{root} is not empty. Name a new folder.")
    rows, trainer = items, WellTrainer(**trained._value("trainedWith"))
    for stage in stages[: stages.index(trained)]:
        rows = stage.transform(rows)
    item = columns.ids_of(rows, trainer._value("idCol"))

    def write(name: str, table: DataFrame) -> str:
        table.write.parquet(f"{LOCAL}{root / name}")
        return str(root / name)

    config: dict[str, Any] = {
        "output": str(root / "results"),
        "seed": trainer._value("seed"),
        "mlflow": {"enabled": False},
    }
    config["train"] = trainer._settings(TrainSettings).model_dump(mode="json", exclude_defaults=True)
    config["features"] = _features(trainer, trained.detectors.catalogue.features, rows, item, write)
    described = _described(trainer, rows)
    config["metadata"] = write("items.parquet", described)
    lines = trainer._value("concepts") or (matcher._value("concepts") if matcher else trained.concepts)
    (root / "concepts.txt").write_text(format_concepts(matching.concepts_of(lines)), encoding="utf-8")
    config["concepts"] = str(root / "concepts.txt")
    if matcher:
        config["match"] = matcher._settings(MatchSettings).model_dump(mode="json", exclude_defaults=True)
    elif columns.find(rows, trainer._value("labelsCol")):
        labels = trainer._described(rows, False)[0].select("id", F.inline("labels"))
        config["labels"] = write("labels.parquet", labels.select("id", "concept", "score"))
    if name := trainer._value("trustedCol"):  # as CSV, which a review can add to
        human = rows.select(item, F.explode(human_labels_of(rows, name)).alias("concept", "label"))
        human = human.where("label is not null").selectExpr("id", "concept", "int(label) label")
        human.coalesce(1).write.csv(f"{LOCAL}{root / 'trusted'}", header=True, escape='"')
        config["trusted"] = str(root / "trusted")
    if encoder:
        config["pictures"] = _pictures(encoder, rows, item, write)
    (file := root / "config.yaml").write_text(yaml.safe_dump(config, allow_unicode=True), encoding="utf-8")
    run_command("run", load_config(file))
    return file


def _first(stages: list[Any], kind: type[Stage]) -> Stage | None:
    return next((one for one in stages if isinstance(one, kind)), None)


def _features(
    trainer: WellTrainer, made: Provenance, rows: DataFrame, item: Column, write: Any
) -> list[dict[str, Any]]:
    """A table for each feature set, without the items that lack it."""
    values, sources = columns.features_of(rows, trainer._value("featuresCol")), []
    for at, (start, one) in enumerate(zip(np.cumsum([1, *made.widths]).tolist(), made.kinds, strict=False)):
        own = rows.select(item, F.slice(values, start, one.width).alias("features"))
        own = own.where(F.col("features").isNotNull() & ~F.isnan(F.col("features")[0]))
        if not (at and own.isEmpty()):
            sources.append({"path": write(f"features{at}.parquet", own), "encoder": one.encoder, "model": one.model})
    return sources


def _described(trainer: WellTrainer, rows: DataFrame) -> DataFrame:
    """Only the columns that training reads, since the folder may be shared."""
    names = {name: name for name in TEXT_FIELDS} | {
        name: trainer._value(f"{name}Col") for name in ("split", "uploader")
    }
    own = (
        columns.require(rows, given, "")[0].alias(name)
        for name, given in names.items()
        if given and columns.find(rows, given)
    )
    return rows.select(columns.ids_of(rows, trainer._value("idCol")), *own)


def _pictures(encoder: MediaEncoder, rows: DataFrame, item: Column, write: Any) -> dict[str, Any]:
    content, path = bytes_and_path(*columns.require(rows, encoder._value("inputCol"), ""), "")
    base = F.lit(f"{encoder._value('baseDir') or Path.cwd()}/")
    whole = F.when(path.rlike(r"^(/|\w[\w+.-]+:/)"), path).otherwise(F.concat(base, path))
    cells = rows.select(item, F.struct(content.alias("bytes"), whole.alias("path")).alias("image"))
    return {"path": write("pictures.parquet", cells), "file_systems": encoder._value("fileSystems")}
