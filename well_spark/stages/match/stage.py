"""The order of work in the match stage."""

from collections.abc import Sequence
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.config.sources import TableSource
from well_spark.formats import fingerprint
from well_spark.spark import matching
from well_spark.spark.columns import is_test
from well_spark.stages.detectors import load_detectors
from well_spark.stages.job import Job
from well_spark.stages.match.discover import FILE, discovered_concepts
from well_spark.stages.match.scan import build_items, good_items
from well_spark.stages.nights import GROWN, earlier_result
from well_spark.stages.pairs import load_pairs, source_key
from well_spark.storage.filesystem import Place
from well_spark.storage.inputs.columns import LABELS
from well_spark.storage.inputs.concepts import MAX_BYTES, decode_concepts
from well_spark.storage.inputs.tables import input_files, no_files
from well_spark.storage.manifest import Manifest, Origin
from well_spark.storage.tables import count_rows, read_table
from well_spark.storage.wide_rows import size_batches
from well_spark.text import labelling
from well_spark.text.concepts import Concept, format_concepts
from well_spark.text.wordnet import NO_WORDNET, WordNet, find_wordnet


def match(job: Job) -> Manifest:
    config = job.config
    if config.detectors:
        # Only the splits and the items' own words are of use. Of the concepts, the detectors know the names.
        listed = {concept.name: concept for concept in run_concepts(job)}
        return build_items(job, [listed.get(name, Concept(name)) for name in load_detectors(job).concepts], None)
    wordnet = None if config.labels else find_wordnet(config.match.wordnet)
    concepts, notes = _concepts(job, wordnet)
    if config.labels:
        items = build_items(job, [], None) if config.metadata else Manifest()
        key = fingerprint(items.key, source_key(job, config.labels, "labels"), format_concepts(concepts))
        labels = job.output.build("labels", key, partial(_ready_labels, job, config.labels, concepts, items))
    elif config.metadata is None and config.may_know_meanings:
        items = Manifest(notes=["There is no text, so the detectors rest on what the concepts' names mean."])
        labels = job.output.build("labels", fingerprint(format_concepts(concepts)), partial(_no_labels, job, concepts))
    else:
        items = build_items(job, concepts, wordnet)
        labels = _matched_labels(job, concepts, items)
        if wordnet is None and config.match.wordnet:
            notes.append(NO_WORDNET)
    labels.absorb(items)
    labels.notes += notes
    return labels


def _matched_labels(job: Job, concepts: Sequence[Concept], scanned: Manifest) -> Manifest:
    output, config = job.output, job.config
    if current := output.current("labels", key := fingerprint(scanned.key, config.match, config.seed)):
        return current
    output.check_ours("labels")
    report, folder = Manifest(key=key, fresh=True), output.scratch()
    report.origins = scanned.origins | {"labels": Origin(settings=fingerprint(config.match, config.seed), parts=[])}
    items, total = good_items(job), int(scanned.facts["items"] - scanned.facts["test_items"])
    earlier, repeated = earlier_result(job, "labels", report), scanned.facts["repeated_ids"]
    if earlier and not repeated and total <= GROWN * earlier.details["items"]:
        stored = {name: (output.folder("labels") / f"_{name}").read() for name in labelling.FILES}
        labeller, before = labelling.from_files(stored, output.root)[1], earlier.facts["labels"]
        new = report.origins["items"].since(earlier.origins["items"])
        items = read_table(output.folder("items"), new).where("problem is null")
        report.notes, report.details, commit = earlier.notes, earlier.details, output.extend
    else:
        labeller, report.notes = matching.fit_labeller(
            items.where(~is_test()), total, concepts, config.match, config.seed
        )
        report.details, before, commit = {"concepts": labeller.names, "given": False, "items": total}, 0, output.publish
        stored = dict(labelling.to_files([], labeller))
    size_batches(job.spark, 1)
    labels = matching.label(items, labeller)
    (matching.best_labels(labels) if repeated else labels).write.parquet(folder.uri)
    for name, content in stored.items():
        (folder / f"_{name}").write(content)
    report.facts["labels"] = before + count_rows(folder)
    commit(folder, "labels", report)
    return report


def _no_labels(job: Job, concepts: Sequence[Concept], folder: Place) -> Manifest:
    job.spark.createDataFrame([], matching.LABELS).write.parquet(folder.uri)
    names = [concept.name for concept in concepts]
    origins = {"labels": Origin(settings=fingerprint(names), parts=[])}
    return Manifest(origins=origins, facts={"labels": 0}, details={"concepts": names, "given": True})


def _ready_labels(
    job: Job, source: TableSource, concepts: Sequence[Concept], items: Manifest, folder: Place
) -> Manifest:
    rows, names, report = load_pairs(job, source, LABELS, [concept.name for concept in concepts] or None)
    report.absorb(write_given(rows.where(F.col("score") > 0), folder))
    report.details = {"concepts": names, "given": True}
    files = [fingerprint(file.stamp) for file in input_files(job.session, source, "labels")]
    report.origins = items.origins | {"labels": Origin(settings=fingerprint(source, names), parts=files)}
    return report


def write_given(pairs: DataFrame, folder: Place) -> Manifest:
    nothing = F.lit(None).cast("string")
    labels = pairs.groupBy("id", "concept").agg(F.max("score").alias("score"))
    labels.withColumns({"term": nothing, "field": nothing, "matcher": F.lit("given")}).write.parquet(folder.uri)
    return Manifest(facts={"labels": count_rows(folder)})


def _concepts(job: Job, wordnet: WordNet | None) -> tuple[list[Concept], list[str]]:
    source = job.config.concepts
    if source is None:
        return [], []
    if source.path is None:
        return discovered_concepts(job, source.discover or 0, wordnet)
    return listed_concepts(job, source.path, source.encoding), []


def run_concepts(job: Job) -> list[Concept]:
    """As they are listed now, or were discovered."""
    if (source := job.config.concepts) is None:
        return []
    found = job.output.folder(FILE)
    return (
        listed_concepts(job, source.path, source.encoding)
        if source.path
        else listed_concepts(job, found.uri, "utf-8")
        if found.exists()
        else []
    )


def listed_concepts(job: Job, location: str, encoding: str) -> list[Concept]:
    path = job.session.at(location)
    contents = [file.path.read(MAX_BYTES + 1) for file in path.files()]
    if not contents:
        raise no_files(location, "concepts", path)
    return decode_concepts(b"\n".join(contents), encoding, location)
