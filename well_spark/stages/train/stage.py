"""The order of work in the train stage."""

import logging
import time
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.config.sources import TableSource
from well_spark.detectors import assemble, to_files
from well_spark.formats import fingerprint, npz
from well_spark.learning.settings import LEARNER_VERSION, Settings
from well_spark.learning.trust.quality import ENOUGH, REMEDIES
from well_spark.spark.cluster import visit
from well_spark.spark.columns import is_test, no_common_ids
from well_spark.spark.training.blocks import train_blocks
from well_spark.spark.training.census import choose_labels, one_verdict_each, triage
from well_spark.spark.training.sample import Sample, in_share
from well_spark.stages.job import Job, pace
from well_spark.stages.match.scan import good_items
from well_spark.stages.match.stage import run_concepts
from well_spark.stages.meanings import described_features, meanings_of
from well_spark.stages.pairs import load_pairs, source_key
from well_spark.stages.train.background import prepare_sample
from well_spark.stages.train.ledger import Ledger
from well_spark.stages.train.memory import check_memory
from well_spark.storage.filesystem import Place
from well_spark.storage.inputs.columns import TRUSTED
from well_spark.storage.manifest import Manifest
from well_spark.storage.pooled import pooled_features
from well_spark.text.concepts import Concept

_TABLES = ("history", "audit", "missing", "questions")
WEBS, WEBS_FILE = "_work/before_marks", "detectors.npz"

log = logging.getLogger(__name__)


def train(job: Job) -> Manifest:
    config = job.config
    labels, features = job.output.require("labels"), job.output.require("features")
    trusted = source_key(job, config.trusted, "trusted")
    described, phrases = described_features(job), {}
    if described.meaningful is not None:
        listed = {concept.name: concept for concept in run_concepts(job)}
        phrases = {name: listed.get(name, Concept(name)).phrases for name in labels.details["concepts"]}
    key = fingerprint(
        LEARNER_VERSION, labels.key, features.key, trusted, config.train, config.seed, described, phrases, config.review
    )
    return job.output.build("detectors", key, partial(_train, job, labels, features, phrases, key))


def _train(
    job: Job, matched: Manifest, pooled: Manifest, phrases: Mapping[str, Sequence[str]], key: str, folder: Place
) -> Manifest:
    config, settings, names = job.config, job.config.train, matched.details["concepts"]
    for name in _TABLES:
        job.output.check_ours(name)
    described = described_features(job)
    check_memory(job, int(pooled.facts["items"]), described.width)
    report, features = Manifest(), pooled_features(job.output, settings.segments)
    meanings, model = meanings_of(job, described, phrases) if phrases else (None, None)
    sample, drawn = prepare_sample(job, pooled, matched, meanings.everyday if meanings else None, model)
    labels = _trainable(job, in_share(job.output.table("labels"), settings, config.seed))
    trusted = _trusted(job, config.trusted, names, report) if config.trusted else None

    with visit(job.spark) as guest:
        chosen, found = choose_labels(guest, labels, trusted, sample, settings, config.seed)
        if not found and config.labels and job.output.table("labels").join(features.ids, "id").isEmpty():
            raise no_common_ids(job.output.table("labels"), config.labels.path, features.ids, "the features")
        census, skipped = triage(names, found, sample, settings)
        shared = fingerprint(
            drawn.details["content"],
            settings.model_dump(include={*Settings.model_fields, "max_matches"}),
            config.review,
        )
        ledger = Ledger(
            job,
            {
                one.concept: fingerprint(shared, one.concept, one.matches, one.digest, phrases.get(one.concept))
                for one in census
            },
        )

        reused, started = len(ledger.results), time.monotonic()

        def take(wave: list[str], results: DataFrame) -> None:
            ledger.add(wave, results)
            log.info("train: %s", pace(len(ledger.results) - reused, len(census) - reused, "detectors", started))

        if pending := [one for one in census if one.concept not in ledger.results]:
            train_blocks(
                guest, features, sample, chosen, pending, meanings, settings, config.seed, take, config.review.questions
            )

    results = ledger.table()
    tables = (
        _history(results),
        _audit(results, job.output.table("labels")),
        _missing(results, sample),
        _questions(results, sample),
    )
    for name, table in zip(_TABLES, tables, strict=True):
        job.output.build_table(name, key, table)
    trained = [ledger.results[one.concept] for one in census]
    for name, content in to_files(assemble(trained, skipped, sample.shared, described, settings.method)).items():
        (folder / name).write(content)
    webs = npz(rows=np.array([ledger.webs[one.concept] for one in census]))
    job.output.build(WEBS, key, partial(_write_webs, webs, drawn.key))
    ledger.drop_unused()

    report.absorb(drawn)
    report.facts |= {
        "detectors": len(census),
        "detectors_reused": len(census) - len(pending),
        "skipped": len(skipped),
        "from_meaning_alone": sum(one.record.rests_on == ["meaning"] for one in trained),
    }
    report.facts |= {
        verdict.replace(" ", "_"): sum(one.record.verdict == verdict for one in trained) for verdict in REMEDIES
    }
    if estimates := [one.record.precision for one in trained if one.record.precision and one.record.matches >= ENOUGH]:
        report.facts["label_precision"] = float(np.mean(estimates))
    report.details["skipped"] = skipped
    return report


def _trainable(job: Job, pairs: DataFrame) -> DataFrame:
    pairs = pairs.join(job.output.table("features").select("id"), "id", "semi")
    return pairs.join(good_items(job).where(is_test()), "id", "anti") if job.config.metadata else pairs


def _trusted(job: Job, source: TableSource, names: list[str], report: Manifest) -> DataFrame:
    rows, _, read = load_pairs(job, source, TRUSTED, names)
    report.absorb(read)
    pairs = one_verdict_each(rows, source.path)
    usable = job.output.stage(_trainable(job, pairs))
    total, used = pairs.count(), usable.count()
    if total and not used and pairs.join(job.output.table("features"), "id").isEmpty():
        raise no_common_ids(pairs, source.path, job.output.table("features"), "the features")
    if used < total:
        report.notes.append(
            f"{source.path}: {total - used:,} of {total:,} labels were not used: their items are test items, "
            "or have no features."
        )
    return usable


def _history(results: DataFrame) -> DataFrame:
    points = results.select("concept", "stopped_at", F.posexplode("history").alias("iteration", "point"))
    return points.select("concept", "iteration", "point.*", (F.col("iteration") == F.col("stopped_at")).alias("chosen"))


def _audit(results: DataFrame, labels: DataFrame) -> DataFrame:
    """Each web label that was trained on, with its final weight and its chance of being right."""
    columns = (F.col("label_ids").alias("id"), F.col("belief").alias("weight"), F.col("plausibility"))
    weights = results.select("concept", F.inline(F.arrays_zip(*columns)))
    return labels.join(weights, ["id", "concept"])


def _missing(results: DataFrame, sample: Sample) -> DataFrame:
    """Unmatched background items that look like the concept."""
    names = {"missing_rows": "row", "missing_scores": "score", "missing_probabilities": "probability"}
    found = results.select("concept", F.inline(F.arrays_zip(*(F.col(old).alias(new) for old, new in names.items()))))
    return found.join(sample.numbered(found), "row").select("id", "concept", "score", "probability")


def _questions(results: DataFrame, sample: Sample) -> DataFrame:
    asked = results.select("concept", F.posexplode("questions").alias("place", "row"))
    return asked.join(sample.numbered(asked), "row").select("id", "concept", (F.col("place") + 1).alias("rank"))


def _write_webs(content: bytes, sample: str, folder: Place) -> Manifest:
    (folder / WEBS_FILE).write(content)
    return Manifest(details={"sample": sample})
