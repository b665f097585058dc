"""Trains the concepts that have no valid stored fit. A fit is a detector, its curves and its labels' weights."""

from collections.abc import Mapping
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from well_spark.artefacts.job import Artefact, Build, Job
from well_spark.core.formats import fingerprint
from well_spark.core.provenance import Provenance
from well_spark.learning.settings import LEARNER_VERSION
from well_spark.stages.incremental.samples import CHANGED
from well_spark.stages.ingest.exclusion import EXCLUDED
from well_spark.stages.ingest.pairs import HUMAN_LABELS
from well_spark.stages.match.items import ITEMS
from well_spark.stages.match.labels import LABELS, labelling_of
from well_spark.stages.pool.stage import DESCRIBED, FEATURES, TIMELINES
from well_spark.stages.train.changed_labels import changed_labels
from well_spark.stages.train.memory import check_memory
from well_spark.stages.train.negative_sample import NEGATIVE_SAMPLE
from well_spark.stages.train.projected import PROJECTED
from well_spark.stages.train.source import OutputSource
from well_spark.stages.train.store import StoredFits, common_recipe, label_count, log_curves
from well_spark.stages.train.text_embeddings import TEXT_EMBEDDINGS, text_embeddings_of
from well_spark.training.curves import logged
from well_spark.training.sample import Plan
from well_spark.training.train import train


class Fits(BaseModel):
    concepts: list[str]
    skipped: dict[str, str]
    features: Provenance
    method: str
    recipe: str = ""
    slack: dict[str, int] = {}  # for each concept, how many more of its labels may change before it is trained again


def unnested(fits: pa.Table, lists: Mapping[str, str]) -> pa.Table:
    """A row for each entry of these lists, which get new names, with its `concept`."""
    owners = pc.list_parent_indices(fits[next(iter(lists))].combine_chunks())
    return pa.table(
        {"concept": fits["concept"].take(owners)} | {new: pc.list_flatten(fits[old]) for old, new in lists.items()}
    )


def _fit(job: Build[Fits]) -> Fits:
    earlier, recipe, slack = job.earlier, _recipe(job), dict[str, int]()
    if earlier and earlier.recipe == recipe and (changes := changed_labels(job)) is not None:
        slack = {name: left - changes[name] for name, left in earlier.slack.items() if changes[name] <= left}
    if earlier and len(slack) == len(earlier.slack) > 0:
        job.keep()
        made, reused = earlier.model_copy(update={"slack": slack}), len(earlier.concepts)
        log_curves(job, job.folder(FITS), logged(made.concepts, job.config.train.iterations))
    else:
        made, reused = _train(job, recipe, slack)
    count = len(made.concepts)
    job.facts |= {"detectors": count, "detectors_reused": reused, "skipped": len(made.skipped)}
    if count > (shown := len(logged(made.concepts, job.config.train.iterations))) and job.config.mlflow.enabled:
        job.notes.append(f"MLflow gets the first {shown:,} concepts' curves. All are in `history/`.")
    return made


def _train(job: Build[Fits], recipe: str, slack: Mapping[str, int]) -> tuple[Fits, int]:
    """Also returns how many fits were kept."""
    config, described, store = job.config, job.read(DESCRIBED), StoredFits(job, slack)
    check_memory(job, job.about(FEATURES).items, described.width)
    names = [*job.about(LABELS).concepts]
    plan = Plan(names, described, config.train, config.seed, text_embeddings_of(job), config.review.questions)
    with ExitStack() as stack:
        _, concepts, skipped = train(plan, OutputSource(job, stack), store)
    store.drop_others()

    made = Fits(concepts=concepts, skipped=skipped, features=described, method=config.train.method)
    job.key, made.recipe, made.slack = fingerprint(made, store.finished), recipe, dict.fromkeys(skipped, 0)
    for name, key in store.current_keys.items():
        allowed = int((1 + CHANGED) * label_count(store.keys[name])) - label_count(key)
        made.slack[name] = slack[name] if name in slack and store.keys[name] != key else allowed
    return made, store.reused


def _recipe(job: Job) -> str:
    """A fingerprint of all that the fits rest on, but for the items."""
    keys = [job.manifest(one).key if job.has(one) else None for one in (HUMAN_LABELS, TEXT_EMBEDDINGS)]
    return fingerprint(common_recipe(job), labelling_of(job), [*job.about(LABELS).concepts], keys)


FITS: Artefact[Fits] = Artefact(
    "_work/fits",
    "train",
    _fit,
    Fits,
    parts=(
        NEGATIVE_SAMPLE,
        PROJECTED,
        LABELS,
        HUMAN_LABELS,
        ITEMS,
        FEATURES,
        TIMELINES,
        EXCLUDED,
        DESCRIBED,
        TEXT_EMBEDDINGS,
        "train",
        "review",
        "seed",
    ),
    tuning=("train.block_mb", "mlflow.enabled"),
    when=lambda job: not job.config.detectors,
    version=LEARNER_VERSION,
)
