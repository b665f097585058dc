"""Registers a run's detectors, and moves the alias to them unless they are worse."""

from functools import partial
from statistics import fmean

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.artefacts.job import Job
from well_spark.core.errors import InputError, some
from well_spark.core.provenance import check_features
from well_spark.dataframes.matching import respelled
from well_spark.dataframes.scoring import best_of_concepts, score_rows, score_schema
from well_spark.evaluation.metrics import measure
from well_spark.inputs.columns import TRUTH
from well_spark.model.decisions import Limits
from well_spark.model.detectors import Detectors
from well_spark.pipeline.summary import Registration
from well_spark.stages.ingest.pairs import load_pairs
from well_spark.stages.match.labels import LABELS
from well_spark.stages.pool.stage import FEATURES
from well_spark.stages.score.items import scan_items
from well_spark.stages.score.stage import held_out
from well_spark.stages.train.tables import DETECTORS
from well_spark.text.terms import EXPANSIONS
from well_spark.tracking.registry import Registry

_MAX_SCORES = 10**8


def promote(job: Job, registry: Registry, run_id: str) -> Registration:
    alias = job.config.mlflow.alias
    with job.folder(DETECTORS).locally() as folder:
        challenger = Detectors.load(folder)
        version = registry.register(folder, challenger.digest, run_id)
    holder = registry.holder(alias)
    if holder in (None, version):
        moves, reason = True, "there is no other version to beat"
    else:
        moves, reason = _compare(job, challenger, registry.detectors(str(holder)))
    if moves:
        registry.point(alias, version)
    return Registration(version=version, alias=alias, has_alias=moves, reason=reason)


def _compare(job: Job, challenger: Detectors, holder: Detectors) -> tuple[bool, str]:
    """Whether the challenger should get the alias, and why.

    Both are scored now, on the same items, since the run of the alias's holder may have had other test labels.
    """
    try:
        check_features(holder.catalogue.features, challenger.catalogue.features)
    except InputError:
        return False, "its holder takes other features, so the two cannot be compared"
    tests = held_out(job)
    if tests is None:
        return _by_estimates(challenger, holder)
    items = job.table(FEATURES).join(tests, "id", "semi")
    # A concept that is no longer asked for does not count. One that was skipped this time counts as 0.
    names = sorted({*challenger.concepts, *challenger.catalogue.skipped} & {*holder.concepts})
    labels = respelled(_held_out_labels(job, challenger), {name: name for name in names})
    labels = job.scratch.stage(labels.select("id", "concept").join(items, "id", "semi").distinct())
    most = _MAX_SCORES // max(len(names), 1) if items.count() * len(names) > _MAX_SCORES else None

    def scored(side: Detectors) -> DataFrame:
        rows = scan_items(job, side, False, None, tests)(partial(score_rows, side, Limits(most)), score_schema(False))
        return best_of_concepts(rows, most) if most else rows

    new, old = (measure(scored(side), labels).values() for side in (challenger, holder))
    if not new:
        return False, "no test item has a label for a concept that both have"
    ours, theirs = fmean(one["ap"] for one in new), fmean(one["ap"] for one in old)
    kind = "true" if job.config.truth else "web"
    return ours >= theirs - 1e-9, f"mAP {ours:.4f} against its holder's {theirs:.4f}, on the test items' {kind} labels"


def _by_estimates(challenger: Detectors, holder: Detectors) -> tuple[bool, str]:
    new, old = ({one.name: one.quality for one in side.catalogue.concepts} for side in (challenger, holder))
    if not (common := [name for name in [*new, *challenger.catalogue.skipped] if name in old]):
        return False, "there is no test split to compare them on, and its holder has none of these concepts"
    if not (names := [name for name in common if old[name] is not None]):  # as for zero-shot detectors
        if lost := [name for name in common if name not in new]:
            return False, f"it has no detector for {some(lost)}, and its holder has"
        return True, "there is no test split, and its holder has no estimated quality to beat"
    ours, theirs = (fmean(side.get(name) or 0 for name in names) for side in (new, old))
    return (
        ours >= theirs - 1e-9,
        f"an estimated mAP of {ours:.4f} against its holder's {theirs:.4f}; there is no test split",
    )


def _held_out_labels(job: Job, challenger: Detectors) -> DataFrame:
    if job.config.truth is None:
        return job.table(LABELS).where(~F.col("matcher").isin(*EXPANSIONS))
    return load_pairs(job, TRUTH, [*challenger.concepts, *challenger.catalogue.skipped])[0].where("label")
