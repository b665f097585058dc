"""Records which items an update of a table has touched, so that later stages can skip all the others.

Each update of a `tracked` table logs the rows that were added and removed, under its keys before and after. If no chain
of logs leads from the key that an artefact read to the current key, that artefact is rebuilt in full.
"""

import time
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Build, Job
from well_spark.artefacts.updates import difference, drop_rows, is_gone, split_files
from well_spark.core.formats import fingerprint
from well_spark.dataframes.cluster import to_arrow
from well_spark.dataframes.features import MOST_HELD_IDS
from well_spark.stages.ingest.exclusion import EXCLUDED, allowed, excluded
from well_spark.storage.lookup import holding
from well_spark.storage.tables import are_few, narrow_rows

LOGS = "_work/changes"
_TYPES = {"string": pa.string(), "long": pa.int64(), "boolean": pa.bool_()}
_LOGS_KEPT = 8  # of each table, for stages that have missed some incremental runs


def _logs_of(table: Artefact[Any]) -> str:
    return f"{LOGS}/{table.name.rpartition('/')[2]}"


def record(job: Job, build: Build[Any], then: str, now: str) -> None:
    """Logs an update before it is committed. If the commit never comes, the log leads to no key and is ignored."""
    output, folder = job.output.home(build.artefact.name), _logs_of(build.artefact)
    if len(log := _difference(job, build)) <= MOST_HELD_IDS:
        pq.write_table(log, sink := pa.BufferOutputStream())
        name = f"{time.time_ns()}-{fingerprint(then)}-{fingerprint(now)}"
        output.write_file(f"{folder}/{name}", sink.getvalue().to_pybytes())
    for old in output.folder(folder).children()[:-_LOGS_KEPT]:
        old.delete()


def _difference(job: Job, build: Build[Any]) -> pa.Table:
    """The tracked rows that came or went, each with a `sign`, but not those of excluded items."""
    tracked, sides = str(build.artefact.tracked), (build.draft.files(), split_files(build)[1])
    gone = excluded(job)
    if not (are_few([*sides[0], *sides[1]]) and all(isinstance(one, pa.Table) for one in gone)):
        rows = difference(build, tracked).where("id is not null")
        rows = rows.groupBy(rows.columns[:-1]).agg(F.sum("sign").alias("sign")).where("sign != 0")
        return to_arrow(allowed(job, rows).limit(MOST_HELD_IDS + 1))
    schema = pa.schema({name: _TYPES[kind] for name, kind in map(str.split, tracked.split(","))})
    came, went = (narrow_rows(files, schema) for files in sides)
    signs = np.repeat([1, -1], [len(came), len(went)])
    log = (
        pa.concat_tables([came, went])
        .append_column("sign", [signs])
        .group_by(schema.names)
        .aggregate([("sign", "sum")])
    )
    log = log.rename_columns([*schema.names, "sign"]).filter(pc.field("id").is_valid() & (pc.field("sign") != 0))
    return log.filter(~is_gone(log, gone))


def _logs(job: Build[Any], source: Artefact[Any]) -> list[pa.Table] | None:
    """The logs of the source's updates since the last build, or None if their chain is broken."""
    then = fingerprint(job.needed.get(source.name))
    now, chain = fingerprint(job.manifest(source).key if job.has(source) else None), []
    folder = job._for(source).output.home(source.name).folder(_logs_of(source))
    for log in reversed(folder.children() if then != now else []):
        _, before, after = log.name.split("-")
        if after == now != then:
            chain.append(log)
            now = before
    return [pq.read_table(pa.BufferReader(log.read())) for log in chain] if then == now else None


def touched(job: Build[Any], *sources: Artefact[Any]) -> pa.Array | None:
    """The ids whose rows have changed in any of these since `job.earlier` was made, except excluded ones.

    It returns None if they are not known, or are too many.
    """
    ids = pa.array([], pa.string())
    for source in sources:
        if not job.earlier or (logs := _logs(job, source)) is None:
            return None
        ids = pc.unique(pa.chunked_array([ids, *(chunk for log in logs for chunk in log["id"].chunks)]))
    return ids if len(ids) <= MOST_HELD_IDS else None


def as_they_were(job: Build[Any], source: Artefact[Any], rows: pa.Table) -> pa.Table:
    """Takes the current rows of the `touched` items, and returns their distinct rows as of the last build."""
    names, logs = rows.schema.names, _logs(job, source) or []
    undone = [log.select(names).append_column("sign", pc.negate(log["sign"])) for log in logs]
    signed = pa.concat_tables([rows.append_column("sign", pa.repeat(1, len(rows))), *undone], promote_options="default")
    return signed.group_by(names).aggregate([("sign", "sum")]).filter(pc.field("sign_sum") > 0).select(names)


class Update:
    """Drops the rows of the touched items from a table. The caller then builds those of `ids`, or all if that is None.

    The table's `parts` name EXCLUDED first, so that tables which have yet to follow a new list are seen to be stale.
    """

    def __init__(self, job: Build[Any], ids: pa.Array | None, may_drop: object = True) -> None:
        """If rows would have to be dropped and it `may_drop` none, the whole table is to be rebuilt."""
        self.ids = ids
        if ids is None:
            return
        folder = job.folder(job.artefact)
        is_excluding = job.has(EXCLUDED) and EXCLUDED.name in job.changed
        files = folder.files() if is_excluding else holding(folder, ids)
        if files and not may_drop:
            self.ids = None
        elif files:
            gone = [pa.table({"id": ids}), *(excluded(job) if is_excluding else [])]
            job.replaces = drop_rows(folder, gone, job.draft, holders=() if is_excluding else files)
        else:
            job.replaces = []

    @property
    def is_idle(self) -> bool:
        return self.ids is not None and not len(self.ids)
