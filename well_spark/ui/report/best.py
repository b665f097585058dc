"""Finds each concept's best items for the report, and counts its tags.

It stores twice as many as are shown, so that an incremental run usually needs to read only its new scores.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Build, Job
from well_spark.dataframes.cluster import from_arrow, to_arrow
from well_spark.dataframes.scoring import best_of_concepts
from well_spark.stages.score.items import MODEL, load_detectors
from well_spark.stages.score.stage import SCORES
from well_spark.storage.filesystem import InputFile
from well_spark.storage.lookup import read_files
from well_spark.storage.tables import read_whole
from well_spark.storage.task_files import write_here

MOST_DETAILED = 10_000  # concepts; the others are in the overview alone
_CARDS = 60_000  # on the whole page, unless there are thousands of concepts
_SCORED = "id string, concept string, score float, probability float, shows boolean, with_text float"


class Best(BaseModel):
    files: set[str]  # of the scores
    bars: dict[str, float]  # for each concept, the score below which rows were left out
    tags: dict[str, int]


def detailed(job: Job) -> list[str]:
    return job.about(SCORES).concepts[:MOST_DETAILED]


def cards(concepts: int) -> tuple[int, int]:
    """Returns how many cards a concept gets for its best items, and in each other section."""
    return max(10, min(21, _CARDS // (2 * concepts))), max(3, min(14, _CARDS // (6 * concepts)))


def _scores_in(job: Job, files: Sequence[InputFile]) -> DataFrame:
    """Returns rows of `id, concept, score, probability, reaches, is_tag, file`."""
    detectors = load_detectors(job)
    thresholds = pa.table({"concept": detectors.concepts, "threshold": detectors.thresholds})
    rows = read_files(job.folder(SCORES), files, _SCORED).withColumn("file", F.col("_metadata.file_name"))
    rows = rows.join(
        F.broadcast(from_arrow(job.spark, thresholds.filter(pc.field("concept").isin(detailed(job))))), "concept"
    )
    # A human label shows in the scores as a probability of 0 or 1, and then `shows` is that label.
    is_tag = "if(probability in (0, 1), shows, coalesce(with_text, score) >= threshold) is_tag"
    return rows.selectExpr("concept", "id", "score", "probability", "score >= threshold reaches", is_tag, "file")


def _best_in(job: Job, files: Sequence[InputFile], count: int) -> pd.DataFrame:
    return to_arrow(best_of_concepts(_scores_in(job, files), count)).to_pandas()


def _count_tags(job: Build[Best], files: Mapping[str, InputFile]) -> Counter[str]:
    """Adds to the earlier counts, unless a file that they include is gone."""
    earlier = job.earlier if job.earlier and job.earlier.files <= files.keys() else Best(files=set(), bars={}, tags={})
    rows = _scores_in(job, [file for name, file in files.items() if name not in earlier.files])
    return Counter(earlier.tags) + Counter(dict(rows.where("is_tag").groupBy("concept").count().collect()))


def _find(job: Build[Best]) -> Best:
    files, shown = {file.path.name: file for file in job.folder(SCORES).files()}, cards(len(detailed(job)))[0]
    rows, bars = None, {}
    if job.earlier and job.earlier.files & files.keys():
        new = _best_in(job, [file for name, file in files.items() if name not in job.earlier.files], 2 * shown)
        rows, bars = pd.concat([best_of(job).to_pandas(), new]), job.earlier.bars
        rows = rows[rows["file"].isin(files) & ~(rows["score"] < rows["concept"].map(bars))]
        if (rows["concept"].value_counts().reindex([*bars], fill_value=0) < shown).any():
            rows, bars = None, {}
    rows = _best_in(job, [*files.values()], 2 * shown) if rows is None else rows
    rows = rows.sort_values(["score", "id"], ascending=[False, True])
    rows = rows.assign(place=rows.groupby("concept").cumcount() + 1)
    rows, last = rows[rows["place"] <= 2 * shown], rows[rows["place"] == 2 * shown]
    write_here([pa.Table.from_pandas(rows, preserve_index=False)], job.draft)
    bars = bars | dict(zip(last["concept"], last["score"], strict=True))
    return Best(files={*files}, bars=bars, tags=_count_tags(job, files))


BEST: Artefact[Best] = Artefact("_work/best", "report", _find, Best, MODEL, (SCORES,), version=2)


def best_of(job: Job) -> pa.Table:
    """Returns rows of `concept, id, score, probability, reaches, is_tag, place`, where `place` is the rank."""
    return pa.concat_tables(read_whole(job.folder(BEST)))
