"""check: what a run would read, match and need, from a sample and without training."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, islice

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.artefacts.job import Job
from well_spark.artefacts.sources import STORED_DETECTORS, check_sources
from well_spark.commands.extract_effort import extract_effort
from well_spark.commands.size_effect import effect_of_size
from well_spark.config.schema import Config
from well_spark.core.errors import how_to_install, some
from well_spark.dataframes.cluster import to_arrow
from well_spark.dataframes.columns import is_test, no_common_ids
from well_spark.dataframes.matching import with_ancestors
from well_spark.inputs.columns import LABELS, TRUSTED, TRUTH
from well_spark.inputs.features import feature_files, read_keyframes
from well_spark.media.text_model import is_installed
from well_spark.pipeline.reading import writable
from well_spark.pipeline.runner import Runner
from well_spark.pipeline.session import lazy_session
from well_spark.pipeline.sharing import check_shared
from well_spark.pipeline.steps import allowed_steps, inputs_of
from well_spark.stages.ingest.files import FILES, inventory
from well_spark.stages.ingest.found import with_found
from well_spark.stages.ingest.pairs import load_pairs
from well_spark.stages.judge.stage import estimate_calls
from well_spark.stages.match.concepts import CONCEPTS, TERMS, WORDNET
from well_spark.stages.match.items import METADATA, read_items, scan
from well_spark.stages.train.memory import check_memory, memory_needs
from well_spark.storage.output import Output
from well_spark.storage.snapshot import Snapshot
from well_spark.text.concepts import Concept
from well_spark.text.languages import MOST_TEXTS, NAMES, described, language_shares, other_language
from well_spark.text.matcher import Matcher
from well_spark.text.overlaps import likely_groups, overlaps
from well_spark.text.terms import EXPANSIONS, concept_terms, language_of_names

SAMPLE_ROWS, SAMPLE_BYTES = 200_000, 200_000_000
_MOST_LISTED = 200
_MOST_OVERLAPS, _ITEMS_TO_GROUP = 30, 20_000
_WIDEST_ENCODER, _MOST_FILES = 2048, 2000
_NO_WORDNET = (
    'WordNet was not found, so "poodle" will not count for "dog". '
    "To use it, install it (Debian: wordnet-base), or set `match.wordnet` to its folder."
)

Line = tuple[str, str]  # a subject, and what was found


def check_lines(config: Config) -> Iterator[str]:
    inputs = inputs_of(config, allowed_steps(config))
    with lazy_session(config) as session, writable(session, session.at(config.output)) as root:
        check_sources(config, session, inputs)
        # This folder stays until the next check, since messages point to the rows that were set aside in it.
        output = Output(root / "_work/check", lambda: None)
        output.root.delete()
        stored = Job(config, session, Snapshot(session.at(config.output), output.scratch))
        try:
            session.once_started(partial(check_shared, config, session, inputs, output.scratch))
            for subject, found in _check(with_found(Job(config, session, output)), stored):
                yield f"{subject:<10}{found}"
        finally:
            output.tidy()


def _check(job: Job, stored: Job) -> Iterator[Line]:
    """Raises the error that the run would, after the lines that lead up to it. `stored` reads the output."""
    if job.config.media:
        Runner(job, (), ()).refresh(replace(FILES, make=partial(inventory, most_read=_MOST_FILES)), "extract")
    config = with_found(job).config
    feature_ids, width = yield from _features(job)
    if config.media:
        yield "extract", extract_effort(job, stored)
    concepts = job.read(CONCEPTS)
    if config.concepts:
        yield "concepts", f"{len(concepts):,}" if concepts else f"{config.concepts.discover} will be discovered"
    if concepts and config.metadata and config.match.wordnet and not job.read(WORDNET):
        yield "wordnet", _NO_WORDNET
    if config.media and config.extract.size:
        yield "size", effect_of_size(job, concepts)
    found = list(islice(dict.fromkeys(overlaps(concepts, job.read(WORDNET))), _MOST_OVERLAPS + 1))
    yield from (("overlap", line) for line in found[:_MOST_OVERLAPS])
    if len(found) > _MOST_OVERLAPS:
        yield "overlap", "and more"
    names, matches, items = [concept.name for concept in concepts] or None, None, None
    if config.metadata:
        items = yield from _metadata(job)
        yield from _languages(job, items.where(~is_test()), concepts)
        yield from _join(job, "metadata", items, config.metadata.path, feature_ids)
        matches = items.where(~is_test()).select("id", F.inline("matches")).where(~F.col("matcher").isin(*EXPANSIONS))
    for columns in (LABELS, TRUSTED, TRUTH):
        if source := getattr(config, columns.key):
            pairs, named = load_pairs(job, columns, names)
            yield columns.key, f"{job.facts[f'{columns.key}_rows']:,.0f} rows"
            yield from _notes(job)
            yield from _join(job, columns.key, pairs, source.path, feature_ids)
            if columns is LABELS:
                names, matches = named, with_ancestors(pairs, named)
    if feature_ids is not None and config.detectors is None:
        count = feature_ids.count()
        needs = memory_needs(config.train, count, width)
        memory = (
            f"Python needs about {needs.driver:,.0f} MB on the driver, {needs.task:,.0f} MB for each task "
            f"and {max(1, needs.negative_sample):,.0f} MB that a host's tasks share, beside Java's memory"
        )
        yield "memory", memory
        check_memory(job, count, width)
    if config.judge:
        detectors, discovered = job.read(STORED_DETECTORS), config.concepts and config.concepts.discover
        yield "judge", estimate_calls(job, detectors.concepts if detectors else names or [], discovered or 0)
    if names and matches is not None:
        yield from _matches(
            job, names, matches if feature_ids is None else matches.join(feature_ids, "id", "semi"), items
        )


def _notes(job: Job) -> Iterator[Line]:
    while job.notes:
        yield "note", job.notes.pop(0)


def _features(job: Job) -> Generator[Line, None, tuple[DataFrame | None, int]]:
    """Returns the ids that have features, and the features' width."""
    ids, width = None, 0
    if job.config.media:
        files = job.table(FILES).where("is_source")
        count, size = files.agg(F.count("*"), F.sum("bytes")).collect()[0]
        yield "media", f"{count:,} files, {(size or 0) / 1e6:,.0f} MB"
        if count > _MOST_FILES:
            yield "note", f"Only the first {_MOST_FILES:,} were read, for their text and for copies."
        yield from (("note", note) for note in job.manifest(FILES).notes)
        ids, width = files.select("id").distinct(), _WIDEST_ENCODER
    for source in job.config.features:
        listed = feature_files(job.session, source, job.config.metadata)
        read = read_keyframes(listed, source, job.scratch, len(job.config.features) + bool(job.config.media) > 1)
        items = job.scratch.stage(read.ids.groupBy("id").count())
        count, keyframes = items.agg(F.count("*"), F.sum("count")).collect()[0]
        yield "features", f"{count:,} items, {keyframes:,} keyframes of {read.width:,} values"
        ids, width = items.select("id") if ids is None else ids.union(items.select("id")).distinct(), width + read.width
    return ids, width


def _metadata(job: Job) -> Generator[Line, None, DataFrame]:
    files = (listed := job.read(METADATA).listed).files
    head = files[: 1 + sum(total < SAMPLE_BYTES for total in accumulate(file.size for file in files))]
    rows = read_items(job, listed._replace(files=head)).limit(SAMPLE_ROWS)
    terms = concept_terms(*job.read(TERMS))
    rows = job.scratch.stage(scan(rows, Matcher(terms, job.config.match.fields.model_dump())))
    items, good = rows.where("problem is null"), job.set_aside(rows, "metadata", job.config.max_set_aside)
    counts = F.count_distinct("id"), F.count_if(is_test()), F.count_if(F.col("length") == 0)
    ids, tests, wordless = items.agg(*counts).collect()[0]
    line = f"{good:,.0f} rows: {ids:,} ids, {tests:,} in the test split, {wordless:,} with no words"
    is_sample = head != files or good + job.facts["metadata_set_aside"] >= SAMPLE_ROWS
    yield "metadata", f"the first {line}. The counts below are of these alone" if is_sample else line
    if "subtitles_rows" in job.facts:
        yield "speech", f"{job.facts['subtitles_rows']:,.0f} subtitle files"
    yield from _notes(job)
    return items


def _languages(job: Job, items: DataFrame, concepts: Sequence[Concept]) -> Iterator[Line]:
    drawn = items.where("length > 0").orderBy(F.xxhash64("id")).limit(MOST_TEXTS)
    sample = to_arrow(drawn.select(F.left("words", F.lit(1000)).alias("words"), F.size("matches").alias("matches")))
    if not concepts or job.config.labels or not (shares := language_shares(sample["words"].combine_chunks())):
        return
    own, matched = language_of_names(concepts), np.mean(sample["matches"].to_numpy() > 0)
    line = f"{described(shares)}. {shares.get(own, 0):.0%} of the texts are {NAMES[own]}, as the concepts are"
    yield "language", f"{line}, and {matched:.0%} mention a concept"
    if other_language(shares, own):
        remedy = "Add aliases in those languages."
        if job.config.match.text_model and is_installed():
            remedy = (
                f"A multilingual text model will look for concepts with under {job.config.match.fill_below} matches."
            )
        elif job.config.match.text_model:
            remedy += f" Or use a multilingual text model. {how_to_install('media')}"
        yield "language", f"Much of the text cannot match the concepts' names. {remedy}"


def _join(job: Job, key: str, rows: DataFrame, path: str, feature_ids: DataFrame | None) -> Iterator[Line]:
    if feature_ids is None:
        return
    joined = rows.select("id").distinct().join(feature_ids.withColumn("found", F.lit(1)), "id", "left")
    count, found, example = joined.agg(
        F.count("*"), F.count("found"), F.min(F.when(F.isnull("found"), F.col("id")))
    ).collect()[0]
    source = "features" if not job.config.media else "media files or features" if job.config.features else "media files"
    if not found:
        raise no_common_ids(rows, path, feature_ids, f"the {source}")
    lacking = f'; "{example}" is one that does not' if found < count else ""
    yield "ids", f"{found:,} of the {count:,} in {key} have {source}{lacking}"


def _matches(job: Job, names: list[str], matches: DataFrame, items: DataFrame | None) -> Iterator[Line]:
    found = (
        matches.where("score > 0")
        .groupBy("concept")
        .agg(F.count_distinct("id").alias("items"), F.max_by("id", F.struct("score", "id")).alias("best"))
    )
    rows = {row.concept: row for row in found.collect()}
    few = [name for name in names if name not in rows or rows[name].items < job.config.train.min_matches]
    listed = sorted(rows.values(), key=lambda row: (-row.items, row.concept))[:_MOST_LISTED]
    shown = (
        items.where(F.col("id").isin([row.best for row in listed])).select("id", "title", "text").collect()
        if items
        else []
    )
    texts = {row.id: row[1:] for row in shown}
    for row in listed:
        text = " · ".join(filter(None, texts.get(row.best, ())))
        yield "matches", f"{row.items:>7,}  {row.concept}: such as {row.best}{f' {text[:70]!r}' if text else ''}"
    if len(rows) > len(listed):
        yield "matches", f"and {len(rows) - len(listed):,} rarer concepts"
    free = {one.name for one in job.read(CONCEPTS) if not one.group} & {row.concept for row in listed}
    ids = (matches if items is None else items.where(~is_test())).select("id").distinct()
    ids = job.scratch.stage(ids.orderBy(F.xxhash64("id")).limit(_ITEMS_TO_GROUP))
    drawn = matches.where("score > 0").where(F.col("concept").isin(*free, "")).join(F.broadcast(ids), "id")
    matched = {row[0]: {*row[1]} for row in drawn.groupBy("concept").agg(F.collect_list("id")).collect()}
    for group in likely_groups(matched, ids.count()):
        remedy = "If they are rivals, put `[one of: NAME]` above them."
        yield "group", f"{some(group, 50)} hardly ever match together. {remedy}"
    least = job.config.train.min_matches
    if few and job.config.may_be_zero_shot:
        yield "too few", f"{some(few, 50)}: under {least} matches, so the model looks for them by their names alone."
    elif few:
        yield "too few", f"{some(few, 50)}: under {least} matches, so likely to be skipped. Add aliases."
