"""Stores the negative sample and the preprocessing, so that an incremental run or a new concept can reuse them."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel

from well_spark.artefacts.job import Artefact, Build, Job
from well_spark.core.formats import arrays_in, fingerprint, npz
from well_spark.core.hashing import xxhash64
from well_spark.dataframes.columns import no_common_ids
from well_spark.learning.preprocessing import relations
from well_spark.learning.preprocessing.negative_sample import NegativeSample
from well_spark.learning.preprocessing.profile import DRIFTED, compare, profile
from well_spark.learning.preprocessing.step import Preprocessing
from well_spark.learning.settings import LEARNER_VERSION
from well_spark.stages.incremental.changes import touched
from well_spark.stages.incremental.samples import SAMPLE, is_about, standing
from well_spark.stages.ingest.exclusion import EXCLUDED
from well_spark.stages.match.items import ITEMS, good_items
from well_spark.stages.match.labels import LABELS, labelling_of
from well_spark.stages.pool.overlap import OVERLAP, take_items_with
from well_spark.stages.pool.stage import DESCRIBED, FEATURES, TIMELINES, features_of, source_of
from well_spark.stages.train.memory import check_memory
from well_spark.stages.train.population import labelled_splits, matches_among, population_of, training_items
from well_spark.stages.train.text_embeddings import TEXT_EMBEDDINGS, text_embeddings_of
from well_spark.storage.tables import first_rows, read_whole
from well_spark.training.sample import Plan, Sample, draw_sample

_PREPROCESSING, _STALE = "shared.npz", "stale.npz"


class Drawn(BaseModel):
    population: int  # today's
    segments: int  # the most of one item that are trained on
    items: int = 0
    drawn_from: int = 0  # the population then
    training: int = 0  # all training items then
    identity: str = ""  # of what was drawn and learned
    is_behind: bool = False  # items have come, changed or gone since
    recipe: str = ""
    labelling: str = ""
    widths: list[int] = []
    is_timed: bool = False
    batches: list[str] = []  # of the features, when it was drawn
    matches: tuple[int, str] | None = None  # where relations were tried: the sample's, and a digest of those that count


def _draw(job: Build[Drawn]) -> Drawn:
    settings, described, text_embeddings = job.config.train, job.read(DESCRIBED), text_embeddings_of(job)
    source, splits = source_of(job, settings.segments), labelled_splits(job)
    checksum = text_embeddings and job.about(TEXT_EMBEDDINGS).checksum
    recipe = fingerprint(described, source.name, job.about(LABELS).given, splits, checksum)
    if job.earlier and job.earlier.recipe == recipe and (kept := _keep(job, job.earlier)):
        return kept
    check_memory(job, job.about(FEATURES).items, described.width)
    if job.has(ITEMS) and not job.about(OVERLAP).listed:
        raise no_common_ids(good_items(job), "the metadata", job.table(FEATURES), "the features")
    plan = Plan([*job.about(LABELS).concepts], described, settings, job.config.seed, text_embeddings)
    sample = draw_sample(plan, population_of(job, features_of(job, source, described), splits))
    with job.draft.filling() as local:
        for name, array in zip(NegativeSample.ARRAYS, sample.negative_sample.arrays, strict=True):
            np.save(local / f"{name}.npy", array)
        np.savez(local / _PREPROCESSING, **sample.preprocessing.to_arrays())
        pq.write_table(sample.items.select(["id", "digest"]), local / SAMPLE)
    population, count, digest = (
        sample.negative_sample.population,
        len(sample.items),
        sample.items["digest"].to_numpy().sum(),
    )
    job.key = fingerprint(
        LEARNER_VERSION, recipe, sample.preprocessing.digest, int(digest), population, sample.segments
    )
    job.facts |= {"training_items": population, "background_items": count}
    return Drawn(
        population=population,
        segments=sample.segments,
        items=count,
        drawn_from=population,
        training=training_items(job),
        identity=job.key,
        recipe=recipe,
        labelling=_labelling(job),
        widths=described.widths,
        is_timed=source is TIMELINES,
        batches=[batch.name for batch in job.folder(source).children()],
        matches=_matches(job, sample.ids, sample.preprocessing, population),
    )


def _keep(job: Build[Drawn], drawn: Drawn) -> Drawn | None:
    source, training = source_of(job, drawn.is_timed), training_items(job)
    ids, population = touched(job, source, ITEMS), round(drawn.drawn_from * training / drawn.training)
    reason, stale = standing(job, ids, partial(take_items_with, job, source), drawn.training, training)
    if reason := reason or _why_unlike(job, drawn, population):
        job.notes.append(f"All detectors were trained again, because {reason}.")
        return None
    job.keep()
    if stale is not None:
        (job.draft / _STALE).write(npz(rows=stale))
        job.key = fingerprint(drawn.identity, stale.tolist()) if len(stale) else drawn.identity
    job.facts |= {"training_items": population, "background_items": drawn.items}
    is_behind = drawn.is_behind or (job.changed & {source.name, ITEMS.name} if ids is None else len(ids))
    return drawn.model_copy(
        update={"population": population, "is_behind": bool(is_behind), "labelling": _labelling(job)}
    )


def _labelling(job: Job) -> str:
    return fingerprint(labelling_of(job), job.config.train.method == "well")


def _why_unlike(job: Job, drawn: Drawn, population: int) -> str | None:
    preprocessing, folder = load_preprocessing(job), job.folder(source_of(job, drawn.is_timed))
    new = [batch for batch in folder.children() if "=" in batch.name and batch.name not in drawn.batches]
    rows = [first_rows(batch, sum(drawn.widths)) for batch in new[:: 1 + len(new) // 8]]
    assert preprocessing.profile is not None
    if rows and compare(preprocessing.profile, profile(np.concatenate(rows), drawn.widths)).shift > DRIFTED:
        return "the new items' features have drifted"
    if drawn.labelling == _labelling(job):
        return None
    (sample,) = read_whole(job.folder(NEGATIVE_SAMPLE) / SAMPLE)
    then, now = drawn.matches, _matches(job, sample["id"].combine_chunks(), preprocessing, population)
    if then != now and not (then and now and then[1] == now[1] and is_about(then[0], now[0])):
        return "the labels that relate the concepts have changed"
    return None


def _matches(job: Job, ids: pa.Array, preprocessing: Preprocessing, population: int) -> tuple[int, str] | None:
    """Unless data is plentiful, the labels have no part in the preprocessing."""
    settings, concepts = job.config.train, len(job.about(LABELS).concepts)
    if not (settings.relations and population >= relations.FEWEST_ITEMS and concepts >= relations.FEWEST_CONCEPTS):
        return None
    labels = matches_among(job, ids[: relations.MOST_ITEMS])
    related = (
        labels.filter(pc.field("concept").isin(preprocessing.relations.concepts))
        if preprocessing.relations
        else labels[:0]
    )
    digest = np.bitwise_xor.reduce(xxhash64(related["id"], related["concept"]).to_numpy())
    return len(labels), fingerprint(int(digest), settings.method == "well")


NEGATIVE_SAMPLE: Artefact[Drawn] = Artefact(
    "_work/background",
    "train",
    _draw,
    Drawn,
    made_from=("seed", *(f"train.{key}" for key in ("dimensions", "background_mb", "share", "segments", "relations"))),
    parts=(EXCLUDED, ITEMS, LABELS, FEATURES, TIMELINES, OVERLAP, DESCRIBED, TEXT_EMBEDDINGS, "train.method"),
    tuning=("train.block_mb", "train.max_matches"),
    when=lambda job: not job.config.detectors,
    version=LEARNER_VERSION,
)


def load_preprocessing(job: Job) -> Preprocessing:
    return Preprocessing.from_arrays(arrays_in((job.folder(NEGATIVE_SAMPLE) / _PREPROCESSING).read()))


def load_sample(job: Job) -> Sample:
    drawn = job.about(NEGATIVE_SAMPLE)
    with job.folder(NEGATIVE_SAMPLE).locally() as local:  # a mapped file outlasts its name
        files = [file for name in NegativeSample.ARRAYS if (file := local / f"{name}.npy").exists()]
        negative_sample = NegativeSample.mapped(files, drawn.population)
        sample = Sample(pq.read_table(local / SAMPLE), negative_sample, load_preprocessing(job), drawn.segments)
        if not (local / _STALE).exists():
            return sample
        stale, absence = arrays_in((local / _STALE).read_bytes())["rows"], np.array(negative_sample.absence)
    absence[stale] = 0
    return replace(sample, negative_sample=replace(negative_sample, absence=absence), stale=stale)
