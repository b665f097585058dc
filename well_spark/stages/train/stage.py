"""The order of work in the train stage."""

import json
import logging
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from pyspark.sql import DataFrame

from well_spark.config.sources import TableSource
from well_spark.detectors import Detectors, assemble, to_files
from well_spark.formats import fingerprint, npz
from well_spark.learning.arrays import Floats
from well_spark.learning.settings import LEARNER_VERSION, Settings
from well_spark.learning.trust.quality import ENOUGH, REMEDIES
from well_spark.spark.cluster import job_group
from well_spark.spark.columns import is_test, no_common_ids
from well_spark.spark.training.blocks import Training, train_blocks
from well_spark.spark.training.census import Census, choose_labels, one_verdict_each, triage
from well_spark.spark.training.sample import Sample, in_share
from well_spark.stages.job import Job, pace
from well_spark.stages.match.scan import good_items
from well_spark.stages.match.stage import run_concepts
from well_spark.stages.meanings import described_features, meanings_of
from well_spark.stages.nights import CHANGED, earlier_result, why_redraw
from well_spark.stages.pairs import load_pairs, source_key
from well_spark.stages.train.background import FOLDER, load_sample, prepare_sample, with_new_items
from well_spark.stages.train.ledger import Ledger
from well_spark.stages.train.memory import check_memory
from well_spark.stages.train.tables import TABLES, write_tables
from well_spark.storage.filesystem import Place
from well_spark.storage.inputs.columns import TRUSTED
from well_spark.storage.manifest import Manifest, Origin
from well_spark.storage.pooled import pooled_features
from well_spark.text.concepts import Concept

BASES, BASES_FILE = "_work/before_marks", "detectors.npz"
_ENTRIES = "_trained_with.json"

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    """What one detector was trained with."""

    key: str
    matches: int
    marks: int
    has_enough: bool
    c: float = 0.0


def train(job: Job) -> Manifest:
    config, output = job.config, job.output
    labels, features = output.require("labels"), output.require("features")
    described, phrases = described_features(job), {}
    if described.meaningful is not None:
        listed = {concept.name: concept for concept in run_concepts(job)}
        phrases = {name: listed.get(name, Concept(name)).phrases for name in labels.details["concepts"]}
    recipe = fingerprint(LEARNER_VERSION, config.train, config.seed, described, phrases, config.review)
    key = fingerprint(recipe, labels.key, features.key, source_key(job, config.trusted, "trusted"))
    current = output.current("detectors", key)
    # A run that failed may have replaced some of the tables, and not the detectors.
    if current and all(output.current(name, current.details["content"]) for name in (*TABLES, BASES)):
        return current
    for name in (*TABLES, "detectors"):
        output.check_ours(name)
    report, folder = Manifest(key=key, fresh=True), output.scratch()
    report.origins = labels.origins | features.origins | {"detectors": Origin(settings=recipe, parts=[])}
    ledger = _train(job, labels, features, phrases, report, folder)
    output.publish(folder, "detectors", report)
    ledger.drop_unused()
    return report


def _train(
    job: Job, matched: Manifest, pooled: Manifest, phrases: Mapping[str, Sequence[str]], report: Manifest, folder: Place
) -> Ledger:
    config, settings, names = job.config, job.config.train, matched.details["concepts"]
    described = described_features(job)
    check_memory(job, int(pooled.facts["items"]), described.width)
    features = pooled_features(job.output, settings.segments)
    meanings, model = meanings_of(job, described, phrases) if phrases else (None, None)
    if kept := _kept(job, matched, pooled, report):
        sample, drawn, earlier = kept
    else:
        sample, drawn = prepare_sample(job, pooled, matched, meanings.everyday if meanings else None, model)
        earlier = {}
    labels = _trainable(job, in_share(job.output.table("labels"), settings, config.seed))
    trusted = _trusted(job, config.trusted, names, report) if config.trusted else None

    with job_group(job.spark) as group:
        chosen, found = choose_labels(group, labels, trusted, sample, settings, config.seed)
        if not found and config.labels and job.output.table("labels").join(features.ids, "id").isEmpty():
            raise no_common_ids(job.output.table("labels"), config.labels.path, features.ids, "the features")
        census, skipped = triage(names, found, sample, settings)
        shared = fingerprint(
            drawn.details["content"],
            settings.model_dump(include={*Settings.model_fields, "max_matches"}),
            config.review,
        )
        entries = {
            one.concept: _entry(one, earlier.get(one.concept), shared, phrases.get(one.concept)) for one in census
        }
        ledger = Ledger(job, {name: entry.key for name, entry in entries.items()})
        reused, started = len(ledger.results), time.monotonic()

        def take(wave: list[str], results: DataFrame) -> None:
            ledger.add(wave, results)
            log.info("train: %s", pace(len(ledger.results) - reused, len(census) - reused, "detectors", started))

        if pending := [one for one in census if one.concept not in ledger.results]:
            warm = {one.concept: earlier[one.concept].c for one in pending if one.concept in earlier}
            training = Training(settings, config.seed, meanings, config.review.questions, warm)
            train_blocks(group, features, sample, chosen, pending, training, take)

    matching = matched.origins["labels"].settings if "labels" in matched.origins else matched.key
    content = fingerprint([entry.key for entry in entries.values()], drawn.key, matching)
    write_tables(job, ledger, sample, content)
    trained = [ledger.results[one.concept] for one in census]
    _write_detectors(assemble(trained, skipped, sample.shared, described, settings.method), folder)
    entries = {name: entry._replace(c=ledger.results[name].record.first_c) for name, entry in entries.items()}
    (folder / _ENTRIES).write(json.dumps(entries).encode())
    job.output.build(BASES, content, partial(_write_bases, [ledger.bases[one.concept] for one in census], drawn.key))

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
    if kept:
        report.notes.append(
            f"Kept the shared step of {drawn.details['items']:,.0f} items, since the new ones are few and alike, and "
            f"{len(census) - len(pending):,} of {len(census):,} detectors, whose matches changed by "
            f"under {CHANGED:.0%}. `redo=true` gives the exact result."
        )
    if len(census) > len(ledger.logged) and config.mlflow.enabled:
        report.notes.append(f"MLflow gets the first {len(ledger.logged):,} concepts' curves. All are in `history/`.")
    report.details = {"skipped": skipped, "content": content, "sample": drawn.key}
    return ledger


def _kept(
    job: Job, matched: Manifest, pooled: Manifest, report: Manifest
) -> tuple[Sample, Manifest, dict[str, Entry]] | None:
    """The earlier sample and detectors, if new files are all that came since it was drawn."""
    earlier, drawn = earlier_result(job, "detectors", report), job.output.manifest(FOLDER)
    if not (earlier and drawn and drawn.key == earlier.details["sample"] and "features" in drawn.origins):
        return None
    if earlier.origins == report.origins and drawn.origins["features"] == pooled.origins["features"]:
        return None  # only the marks changed, and the exact result is as cheap
    sample = load_sample(job, drawn)
    if reason := why_redraw(job, sample.shared, drawn, pooled):
        report.notes.append(f"All detectors were trained anew, since {reason}.")
        return None
    stored = json.loads((job.output.folder("detectors") / _ENTRIES).read())
    return with_new_items(job, sample, drawn, matched), drawn, {name: Entry(*entry) for name, entry in stored.items()}


def _entry(now: Census, then: Entry | None, *shared: object) -> Entry:
    is_alike = then and (then.marks, then.has_enough) == (now.marks, now.has_enough)
    if then and is_alike and abs(now.matches - then.matches) <= CHANGED * then.matches:
        return then
    return Entry(fingerprint(*shared, now.concept, now.matches, now.digest), now.matches, now.marks, now.has_enough)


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


def _write_detectors(detectors: Detectors, folder: Place) -> None:
    for name, file in to_files(detectors).items():
        (folder / name).write(file)


def _write_bases(rows: list[Floats], sample: str, folder: Place) -> Manifest:
    (folder / BASES_FILE).write(npz(rows=np.array(rows)))
    return Manifest(details={"sample": sample})
