"""Clears excluded items out of all that a run will not make anew."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from well_spark.config.sources import TableSource
from well_spark.errors import InputError
from well_spark.spark.cluster import from_arrow
from well_spark.stages.changes import LOGS
from well_spark.stages.exclusion import EXCLUDED, allowed
from well_spark.stages.job import Artefact, Job
from well_spark.stages.judge.answers import forget_answers
from well_spark.stages.sources import OWN_MARKS
from well_spark.stages.updates import checkpoints_of, drop_rows
from well_spark.storage.marks_file import MarksFile

_DONE = "_work/taken_down"  # the key of the list that was last cleared out


def take_down(job: Job, artefacts: Sequence[Artefact[Any]], stages: Collection[str]) -> None:
    output, key = job.output, job.manifest(EXCLUDED).key.encode()
    if output.folder(_DONE).exists() and output.folder(_DONE).read() == key:
        return
    _forget_marks(job)
    forget_answers(job)
    reports = [letter / "artifacts/report.html" for letter in output.folder("_work/outbox").children()]
    for place in [*reports, output.folder("compare"), output.folder("_work/check"), output.folder(LOGS)]:
        place.delete()
    output.remove("report.html")
    for table in output.folder("set_aside").children():
        if not getattr(job.config, table.name.partition(".")[0], None):
            output.remove(f"set_aside/{table.name}")
    for artefact in (one for one in artefacts if one is not EXCLUDED and not _is_renewed(job, one, stages)):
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


def _is_renewed(job: Job, artefact: Artefact[Any], stages: Collection[str]) -> bool:
    with suppress(InputError):  # whether it applies rests on what is yet to be made
        return (artefact.stage or "score") in stages and bool(
            artefact.when(replace(job))
        )  # a copy, which keeps nothing that it finds
    return False


def _forget_marks(job: Job) -> None:
    if (place := job.output.folder(OWN_MARKS)).exists():
        marks = (file := MarksFile(place, TableSource(path=str(place)))).read()
        ids = from_arrow(job.spark, pa.table({"id": pa.array([item for item, _ in marks], pa.string())}))
        gone = {row.id for row in allowed(job, ids, "semi").collect()}
        file.change(lambda draft: draft.forget(gone))
