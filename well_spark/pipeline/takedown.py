"""Removes excluded items from every artefact that this run will not rebuild."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Job
from well_spark.artefacts.sources import OWN_TRUSTED_FILE
from well_spark.artefacts.updates import checkpoints_of, drop_rows
from well_spark.config.sources import TableSource
from well_spark.core.errors import InputError
from well_spark.dataframes.cluster import from_arrow
from well_spark.inputs.media import as_path, without_extension
from well_spark.inputs.trusted_file import TrustedFile
from well_spark.stages.incremental.changes import LOGS
from well_spark.stages.ingest.exclusion import EXCLUDED, allowed
from well_spark.stages.ingest.files import FILES, with_item_ids
from well_spark.stages.ingest.identity import normalised
from well_spark.stages.judge.answers import forget_answers
from well_spark.storage.ownership import is_output

_DONE = "_work/taken_down"  # the key of the exclusion list that was last applied
_REPORTS = ("report.html", "evaluation.json")  # they name items
_VERSION = 2  # raise it when a takedown starts to remove more


def take_down(job: Job, artefacts: Sequence[Artefact[Any]], stages: Collection[str]) -> None:
    output, key = job.output, f"{job.manifest(EXCLUDED).key} {_VERSION}".encode()
    if output.folder(_DONE).exists() and output.folder(_DONE).read() == key:
        return
    _forget_human_labels(job)
    forget_answers(job)
    reports = [
        message / "artifacts" / name for message in output.folder("_work/outbox").children() for name in _REPORTS
    ]
    compared = output.folder("compare")
    trials = [one for one in compared.children() if is_output(one)]
    if len(trials) == len(compared.children()):  # it holds nothing of the user's
        trials.append(compared)
    for path in [*reports, *trials, output.folder("_work/check"), output.folder(LOGS)]:
        path.delete()
    for name in _REPORTS:
        output.remove(name)
    for table in output.folder("set_aside").children():
        if not getattr(job.config, table.name.partition(".")[0], None):
            output.remove(f"set_aside/{table.name}")
    for artefact in (one for one in artefacts if one is not EXCLUDED and not _will_be_rebuilt(job, one, stages)):
        output.remove(checkpoints_of(artefact))
        folder, manifest = job.folder(artefact), output.manifest(artefact.name)
        if artefact.name.startswith("_work/"):
            output.remove(artefact.name)
        elif manifest and any(file.path.name.endswith(".parquet") for file in folder.files()):
            draft, is_batched = job.scratch.new(), any("=" in part.name for part in folder.children())
            into = draft / f"batch=b{draft.name}" if is_batched else draft
            if "id" in job.table(artefact).columns and (old := drop_rows(folder, [job.table(EXCLUDED)], into)):
                changed = {"made_from": {"version": str(artefact.version)}, "key": draft.name, "notes": []}
                output.commit(draft, artefact.name, manifest.model_copy(update=changed), old)
    output.write_file(_DONE, key)


def _will_be_rebuilt(job: Job, artefact: Artefact[Any], stages: Collection[str]) -> bool:
    with suppress(InputError):  # whether it applies may depend on an artefact that does not exist yet
        # A copy of the job is asked, so that the inputs that it finds this early are not cached.
        return (artefact.stage or "score") in stages and bool(artefact.when(replace(job)))
    return False


def _forget_human_labels(job: Job) -> None:
    if (path := job.output.folder(OWN_TRUSTED_FILE)).exists():
        trusted = TrustedFile(path, TableSource(path=str(path)))
        trusted.change(lambda draft: draft.forget(_excluded_cells(job, draft.ids)))


def _excluded_cells(job: Job, cells: Collection[str]) -> set[str]:
    """The cells that name an excluded item, by its id or by one of its files."""
    rows = from_arrow(job.spark, pa.table({"id": pa.array(cells, pa.string())}))
    rows = rows.selectExpr("id", "id typed", "string(null) problem")
    gone = allowed(job, rows, "semi").union(allowed(job, with_item_ids(job, rows), "semi"))
    if job.has(FILES):
        # The file list no longer has the excluded files, so a cell could be matched to another file of the same name.
        paths = rows.select("typed", normalised(without_extension(as_path(F.col("typed")))).alias("path"))
        parts = F.split(F.regexp_replace("path", "^([^/]*)$", "./$1"), "/")
        ends = F.transform(parts, lambda _, at: F.array_join(F.slice(parts, at + 1, F.size(parts)), "/"))
        paths = job.scratch.stage(paths).select("typed", F.explode(ends).alias("id")).where("id like '%/%'")
        staying = paths.join(job.table(FILES).selectExpr("path id"), "id", "semi")
        named = allowed(job, paths, "semi").withColumn("goes", F.lit(True))
        longest = named.union(staying.select("typed", "id", F.lit(False))).groupBy("typed")
        by_path = longest.agg(F.max_by("goes", F.length("id")).alias("goes")).where("goes")
        gone = gone.select("typed").union(by_path.select("typed"))
    return {row.typed for row in gone.collect()}
