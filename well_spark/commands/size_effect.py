"""For `check`: how much `extract.size` changes the rankings of a sample of the files."""

from collections.abc import Sequence

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.artefacts.job import Job
from well_spark.core.provenance import Extraction, Provenance, Sampling
from well_spark.dataframes import cluster
from well_spark.dataframes.task_models import ship
from well_spark.inputs.whole_files import distribute
from well_spark.learning.arrays import Floats
from well_spark.learning.preprocessing.projection import unit
from well_spark.media.checkpoint import DEFAULT_ENCODER, Checkpoint, find_image_model
from well_spark.media.text_side import TextSide
from well_spark.stages.ingest.encoding import RESULT, Task
from well_spark.stages.ingest.extract import holders_of
from well_spark.stages.ingest.files import FILES, FOLDER
from well_spark.text.concepts import Concept

_SAMPLE, _FEWEST, _MOST_CONCEPTS = 100, 10, 200


def effect_of_size(job: Job, concepts: Sequence[Concept]) -> str:
    """No detector exists yet. So the concepts' names rank the files, or else each file ranks the others by likeness."""
    encoder, size = find_image_model(job.config.extract.encoder or DEFAULT_ENCODER), job.config.extract.size
    sample = job.table(FILES).where("is_source").orderBy(F.xxhash64("id")).limit(_SAMPLE)
    sample = job.scratch.stage(sample.withColumns({"stamp": F.lit(0).cast("long"), "has_subtitles": F.lit(False)}))
    found = [_features(job, sample, encoder, one) for one in (size, None)]
    if len(ids := sorted(found[0].keys() & found[1].keys())) < _FEWEST:
        return f"Only {len(ids)} files could be read, too few to say what {size} pixels would change."
    resized, own = (unit(np.array([side[item] for item in ids])) for side in found)
    opening = f"At {size} pixels in place of the encoder's own size, on {len(ids)} files"
    if not (encoder.reads_text and concepts):
        others = ~np.eye(len(ids), dtype=bool)
        kept = top_kept(*((rows @ rows.T)[others].reshape(len(ids), -1) for rows in (own, resized)))
        return f"{opening}, {kept.mean():.0%} of a file's nearest tenth stay there."
    phrases = {concept.name: concept.phrases for concept in concepts[:_MOST_CONCEPTS]}
    texts = np.array([*TextSide(Provenance.unnamed(own.shape[1], encoder.name)).embed(phrases).values()])
    kept = top_kept(texts @ own.T, texts @ resized.T)
    return (
        f"{opening}, {kept.mean():.0%} of a concept's top tenth stay there. "
        f'"{[*phrases][kept.argmin()]}" changes most, and keeps {kept.min():.0%}.'
    )


def top_kept(before: Floats, after: Floats) -> Floats:
    """For each row of scores, the share of its top tenth that is still there afterwards."""
    count = max(1, round(before.shape[1] / 10))
    were_top, are_top = ((-scores).argsort(1).argsort(1) < count for scores in (before, after))
    return (were_top & are_top).sum(1) / count


def _features(job: Job, files: DataFrame, encoder: Checkpoint, size: int | None) -> dict[str, list[float]]:
    """The features of each file that can be read. A video is represented by one keyframe."""
    sampling, is_local = Sampling(max_keyframes=1), job.read(FOLDER)[0].is_local
    made = Extraction(checksum="", sampling=sampling, head=encoder.reads_text, resized_once=True, size=size)
    task = Task([ship(job.spark, encoder), None, None], made, job.config.extract)
    holders = distribute(holders_of(files, is_local), is_local, cluster.slots(job.spark))
    rows = holders.mapInArrow(task.run, from_arrow_schema(RESULT)).where("features is not null")
    return {row.id: row.features for row in rows.select("id", "features").collect()}
