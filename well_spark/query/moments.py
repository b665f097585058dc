"""Lists every occurrence of each concept in the collection's videos, for `export --moments` and `Results.moments`."""

from functools import partial

import pyarrow as pa

from well_spark.artefacts.job import Job
from well_spark.dataframes.cluster import Batches
from well_spark.learning.label_model.cut import Cut
from well_spark.model.detectors import Detectors
from well_spark.model.timelines import timelines
from well_spark.query.withheld import without
from well_spark.stages.pool.stage import TIMELINES
from well_spark.stages.score.items import take_items
from well_spark.stages.score.moments import videos_in
from well_spark.stages.score.precision import reaches
from well_spark.storage.filesystem import StoragePath

SCHEMA = pa.schema(
    dict.fromkeys(("id", "file", "concept"), pa.string()) | dict.fromkeys(("start", "end", "probability"), pa.float64())
)


def moment_rows(
    job: Job,
    detectors: Detectors,
    human_labels: StoragePath | None,
    gone: pa.Array,
    cut: Cut | None,
    is_sure: bool = True,
    column: int | None = None,
) -> Batches:
    """Yields the occurrences that reach the cut, or without `is_sure` the others. A `column` picks one concept.

    A video's rows follow one another, in the order of their starts.
    """
    if not job.has(TIMELINES):
        return iter(())
    work = partial(_occurrences, detectors, cut, is_sure, column)
    return without(gone, take_items(job, detectors, human_labels, work, job.scratch, display=True, timed=True))


def _occurrences(detectors: Detectors, cut: Cut | None, is_sure: bool, only: int | None, batches: Batches) -> Batches:
    names = detectors.concepts
    for batch in batches:
        files = dict(zip(batch["id"].to_pylist(), batch["file"].to_pylist(), strict=True))
        for videos, whole in videos_in(detectors, iter([batch])):
            ids, rows = videos.id.to_pylist(), []
            wanted = None if only is None else dict.fromkeys(range(len(ids)), (only,))
            for at, present in timelines(detectors, videos, whole, wanted):
                found = sorted(
                    (moment.start, moment.end, names[column], round(moment.probability, 4))
                    for column, presence in present.items()
                    for moment in (presence.moments() if only in (None, column) else ())
                    if reaches(cut, column, moment.probability) == is_sure
                )
                rows += [(ids[at], files[ids[at]], name, start, end, sure) for start, end, name, sure in found]
            if rows:
                yield pa.record_batch([*zip(*rows, strict=True)], schema=SCHEMA)
