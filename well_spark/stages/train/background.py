"""The shared step, and the background that it is learned from. A night, or a new concept, need not draw it again."""

import numpy as np
import pyarrow.parquet as pq
from pydantic import BaseModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.errors import InputError
from well_spark.formats import arrays_in, fingerprint
from well_spark.learning import relations
from well_spark.learning.background import Background
from well_spark.learning.profile import DRIFTED, compare, profile
from well_spark.learning.settings import LEARNER_VERSION
from well_spark.learning.shared import Shared
from well_spark.spark.cluster import job_group
from well_spark.spark.columns import is_test, no_common_ids
from well_spark.spark.features import Features
from well_spark.spark.training.sample import Sample, draw_sample, in_share
from well_spark.stages.job import Artefact, Build, Job
from well_spark.stages.match.items import ITEMS, good_items, with_items
from well_spark.stages.match.labels import LABELS
from well_spark.stages.pool.stage import DESCRIBED, DIGESTS, FEATURES, TIMELINES, raw_table, source_of
from well_spark.stages.samples import SAMPLE, is_about, why_redraw
from well_spark.stages.train.meanings import MEANINGS, meanings_of
from well_spark.stages.train.memory import check_memory
from well_spark.storage.tables import first_rows
from well_spark.text.terms import EXPANSIONS

_SHARED = "shared.npz"


class Drawn(BaseModel):
    population: int  # today's training items
    segments: int  # the most of one item that are trained on
    items: int = 0
    drawn_from: int = 0
    recipe: str = ""
    widths: list[int] = []
    is_timed: bool = False
    batches: list[str] = []  # of the features, when it was drawn
    matches: tuple[int, str] | None = None  # where relations were tried: the sample's, and a digest of those that count


def learnable(job: Job) -> DataFrame:
    """`id, digest, split, length` of the items that have features and are no test items."""
    items = with_items(job, job.table(source_of(job, job.config.train.segments), DIGESTS)).where(~is_test())
    return items.select("id", F.xxhash64("id", "digest", "text").alias("digest"), "split", "length")


def _training_items(job: Job) -> DataFrame:
    """Those that may be negatives, with the `length` of their text if the labels were matched in it."""
    items = learnable(job).where("length is not null") if job.has(ITEMS) else learnable(job)
    if not job.about(LABELS).given:
        return items.drop("split")
    if job.has(ITEMS):  # ready labels often cover one split only. The items of another are then unknown, not negative
        split = F.coalesce("split", F.lit("train"))
        labelled = good_items(job).where(~is_test()).join(job.table(LABELS), "id", "semi").select(split).distinct()
        items = items.where(split.isin(*splits)) if (splits := [row[0] for row in labelled.collect()]) else items
    return items.drop("split", "length")


def _draw(job: Build[Drawn]) -> Drawn:
    settings, described, earlier = job.config.train, job.read(DESCRIBED), job.earlier
    source, meanings = source_of(job, settings.segments), meanings_of(job)
    recipe = fingerprint(described, source.name, job.about(LABELS).given, meanings and job.about(MEANINGS).checksum)
    check_memory(job, job.about(FEATURES).items, described.width)
    with job_group(job.spark) as group:
        items = group.keep(_training_items(job))
        if earlier and earlier.recipe == recipe:
            population = in_share(items, settings, job.config.seed).count()
            reason = why_redraw(job, items, earlier.drawn_from, population) or _why_unlike(job, earlier, population)
            if not reason:
                job.keep()
                job.facts |= {"training_items": population, "background_items": earlier.items}
                return earlier.model_copy(update={"population": population})
            job.notes.append(f"The shared step was learned anew, since {reason}.")
        table, segments = raw_table(job, source), 0.0
        if source is TIMELINES:
            segments = job.about(TIMELINES).segments / job.about(TIMELINES).items
        features = Features(
            items, described, table.scan, segments, lambda work, ids: table.take(work, ids, job.scratch)
        )
        texts = good_items(job).select("id", "words") if job.has(ITEMS) else None
        everyday = meanings.everyday if meanings else None
        sample = draw_sample(features, items, texts, job.table(LABELS), everyday, settings, job.config.seed)
    if sample is None:
        if job.has(ITEMS) and good_items(job).join(job.table(FEATURES), "id", "semi").isEmpty():
            raise no_common_ids(good_items(job), "the metadata", job.table(FEATURES), "the features")
        raise InputError("No training item has features. Check the metadata's `split` column, and `train.share`.")
    with job.draft.filling() as local:
        for name, array in zip(Background.ARRAYS, sample.background.arrays, strict=True):
            np.save(local / f"{name}.npy", array)
        np.savez(local / _SHARED, **sample.shared.to_arrays())
        pq.write_table(sample.items.select(["id", "digest"]), local / SAMPLE)
    population, count = sample.background.population, len(sample.items)
    job.key = fingerprint(
        LEARNER_VERSION,
        recipe,
        sample.shared.digest,
        int(sample.items["digest"].to_numpy().sum()),
        population,
        sample.segments,
    )
    job.facts |= {"training_items": population, "background_items": count}
    return Drawn(
        population=population,
        segments=sample.segments,
        items=count,
        drawn_from=population,
        recipe=recipe,
        widths=described.widths,
        is_timed=source is TIMELINES,
        batches=[batch.name for batch in job.folder(source).children()],
        matches=_matches(job, sample, population),
    )


def _why_unlike(job: Job, drawn: Drawn, population: int) -> str | None:
    sample, folder = load_sample(job), job.folder(source_of(job, drawn.is_timed))
    new = [batch for batch in folder.children() if "=" in batch.name and batch.name not in drawn.batches]
    rows = [first_rows(batch, sum(drawn.widths)) for batch in new[:: 1 + len(new) // 8]]
    assert sample.shared.profile is not None
    if rows and compare(sample.shared.profile, profile(np.concatenate(rows), drawn.widths)).shift > DRIFTED:
        return "the new items' features have drifted"
    then, now = drawn.matches, _matches(job, sample, population)
    if then != now and not (then and now and then[1] == now[1] and is_about(then[0], now[0])):
        return "the labels that relate the concepts have changed"
    return None


def _matches(job: Job, sample: Sample, population: int) -> tuple[int, str] | None:
    """Unless data is plentiful, the labels have no part in the shared step."""
    settings, concepts = job.config.train, len(job.about(LABELS).concepts)
    if not (settings.relations and population >= relations.FEWEST_ITEMS and concepts >= relations.FEWEST_CONCEPTS):
        return None
    labels = job.table(LABELS).where(~F.col("matcher").isin(*EXPANSIONS)).join(sample.numbered(job.table(LABELS)), "id")
    related = F.col("concept").isin(sample.shared.relations.concepts if sample.shared.relations else [])
    count, digest = labels.agg(F.count("*"), F.bit_xor(F.when(related, F.xxhash64("id", "concept")))).collect()[0]
    return count, fingerprint(digest, settings.method == "well")


BACKGROUND: Artefact[Drawn] = Artefact(
    "_work/background",
    "train",
    _draw,
    Drawn,
    made_from=("seed", *(f"train.{key}" for key in ("dimensions", "background_mb", "share", "segments", "relations"))),
    parts=(ITEMS, LABELS, FEATURES, TIMELINES, DESCRIBED, MEANINGS, "train.method"),
    tuning=("train.block_mb", "train.max_matches"),
    when=lambda job: not job.config.detectors,
    version=LEARNER_VERSION,
)


def load_shared(job: Job) -> Shared:
    return Shared.from_arrays(arrays_in((job.folder(BACKGROUND) / _SHARED).read()))


def load_sample(job: Job) -> Sample:
    drawn = job.about(BACKGROUND)
    with job.folder(BACKGROUND).locally() as local:  # a mapped file outlasts its name
        background = Background.mapped([local / f"{name}.npy" for name in Background.ARRAYS], drawn.population)
        return Sample(pq.read_table(local / SAMPLE), background, load_shared(job), drawn.segments)
