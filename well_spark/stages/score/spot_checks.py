"""Draws a random sample of the tags. The answers to these spot checks measure the tags' precision."""

from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import NamedTuple

import pyarrow as pa
from pydantic import BaseModel
from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Build, Input, Job
from well_spark.artefacts.sources import STORED_DETECTORS
from well_spark.dataframes.cluster import from_arrow, rows_in, to_arrow
from well_spark.dataframes.scoring import TAG_SCHEMA, tag_rows
from well_spark.inputs.trusted_file import Pair
from well_spark.stages.ingest.pairs import ASKED_FOLDER, HUMAN_LABELS, with_pair_hash
from well_spark.stages.judge.answers import Answer, answers_of
from well_spark.stages.match.items import ITEMS
from well_spark.stages.pool.stage import FEATURES
from well_spark.stages.score.answered import Answered, Check, answered
from well_spark.stages.score.items import COLLECTION, MODEL, has_words, load_detectors, scan_items
from well_spark.stages.train.tables import DETECTORS
from well_spark.storage.tables import read_table, read_whole
from well_spark.storage.task_files import write_here
from well_spark.text.concepts import name_key

_EACH, _FEWEST, _MOST = 30, 300, 30_000  # for each concept, and in all
_SINCE_FOLDER = "_since"  # each rank's `Check.since`
_OUTDATED = (
    "No spot checks have been drawn from today's tags. `well-spark run` draws them, with `export.precision` set."
)


class Drawn(BaseModel):
    stored_detectors: str | None = None  # their digest


def _draw(job: Build[Drawn]) -> Drawn:
    detectors, asked = load_detectors(job), read_table(job.folder(SPOT_CHECKS) / ASKED_FOLDER, "pair_hash long")
    tags = scan_items(job, detectors, has_words(job), None, None)(partial(tag_rows, detectors), TAG_SCHEMA)
    tags = with_pair_hash(tags, detectors.concepts)
    if job.has(HUMAN_LABELS):  # pairs that were trained on would inflate the precision
        tags = tags.join(job.table(HUMAN_LABELS).where("not is_check"), "pair_hash", "anti")
    tags = tags.withColumn("order", F.xxhash64("pair_hash", F.lit(job.config.seed)))
    drawn = to_arrow(tags.orderBy("order").limit(min(max(_FEWEST, _EACH * len(detectors.bias)), _MOST)))
    drawn = drawn.sort_by("order").append_column("rank", pa.array(range(1, len(drawn) + 1), pa.int32()))
    earlier = {check.pair: check.since for check in stored_checks(job)}
    number, shown = max(earlier.values(), default=0) + 1, drawn.select(["id", "concept", "rank"])
    since = [earlier.get(Check(**row).pair, number) for row in shown.to_pylist()]
    write_here([shown], job.draft)
    write_here([pa.table({"rank": drawn["rank"], "since": pa.array(since, pa.int32())})], job.draft / _SINCE_FOLDER)
    asked = asked.union(from_arrow(job.spark, drawn.select(["pair_hash"])))
    asked.distinct().coalesce(1).write.parquet((job.draft / ASKED_FOLDER).uri)
    job.facts["spot_checks"] = len(drawn)
    return Drawn(stored_detectors=_stored_digest(job))


SPOT_CHECKS: Artefact[Drawn] = Artefact(
    "spot_checks",
    "score",
    _draw,
    Drawn,
    made_from=(*MODEL, *COLLECTION, HUMAN_LABELS, "seed"),
    when=lambda job: job.config.export.precision,
    is_kept=True,
    version=2,
)


def _stored_digest(job: Job) -> str | None:
    return stored.digest if (stored := job.read(STORED_DETECTORS)) else None


def stored_checks(job: Job) -> list[Check]:
    """Returns the last draw, by rank, even if the config no longer asks for one."""
    folder = job.folder(SPOT_CHECKS)
    since = {row["rank"]: row["since"] for row in rows_in(read_whole(folder / _SINCE_FOLDER))}
    rows = rows_in(read_whole(folder, ["id", "concept", "rank"]))
    return sorted((Check(**row, since=since.get(row["rank"], 0)) for row in rows), key=lambda check: check.rank)


def judged_checks(answers: Iterable[Answer]) -> dict[Pair, Answer]:
    return {(one.id, name_key(one.concept)): one for one in answers if one.kind == "spot check"}


JUDGED_CHECKS = Input("answers", lambda job: judged_checks(answers_of(job)), lambda found: [*found.values()])


class Draw(NamedTuple):
    checks: list[Check]
    is_current: bool  # it was drawn from the current detectors and items

    @classmethod
    def of(cls, job: Job) -> "Draw":
        if not job.has(SPOT_CHECKS):
            return cls([], False)
        keys = {one.name: job.manifest(one).key for one in (DETECTORS, FEATURES, ITEMS) if job.has(one)}
        is_current = keys.items() <= job.manifest(SPOT_CHECKS).needs.items()
        return cls(stored_checks(job), is_current and job.about(SPOT_CHECKS).stored_detectors == _stored_digest(job))

    def by_people(self, labels: Collection[Pair]) -> Answered:
        return answered(self.checks, labels) if self.is_current else Answered([], [_OUTDATED])

    def with_judge(self, labels: Collection[Pair], judged: Mapping[Pair, Answer]) -> list[Pair]:
        """Returns the sample of a judge's and people's answers together. An unclear reply leaves no gap."""
        if not (judged and self.is_current):
            return []
        unclear = {pair for pair, one in judged.items() if one.label is None and pair not in labels}
        return answered([check for check in self.checks if check.pair not in unclear], {*labels, *judged}).sample
