"""Rows that could not be read are counted and kept, and too many of them fail the run."""

from typing import cast

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from well_spark.core.errors import InputError
from well_spark.inputs.rows import PROVENANCE, lines
from well_spark.storage.filesystem import readable
from well_spark.storage.manifest import Manifest
from well_spark.storage.output import Output
from well_spark.storage.tables import read_table

_OF_FILES = {"media": "media", "media.sidecars": "sidecar", "subtitles": "subtitle"}
Counts = tuple[int, dict[str, int]]  # the number of good rows, and the number with each problem


def keep_bad_rows(
    rows: DataFrame | None,
    key: str,
    output: Output,
    most: float,
    counts: Counts | None = None,
    judged: Counts | None = None,
) -> tuple[int, int, list[str]]:
    """Stores the rows that have a problem as `set_aside/KEY`. Fails if they exceed the share `most`.

    `judged` replaces the counts in that check. `rows` may be None where `counts` has no problem.
    Returns the numbers of good and bad rows, and a note.
    """
    (good, problems), name = counts or _count(cast(DataFrame, rows)), f"set_aside/{key}"
    output.check_ours(name)
    if rows is None or not problems:
        output.remove(name)
        return good, 0, []
    rows.where("problem is not null").select(*PROVENANCE).write.parquet((draft := output.scratch.new()).uri)
    output.commit(draft, name, Manifest())
    counts = judged or (good, problems)
    if (bad := sum(counts[1].values())) > most * (counts[0] + bad):
        setting = "extract.max_set_aside" if key in _OF_FILES else "max_set_aside"
        remedy = "." if key == "exclude" else f", or raise `{setting}` from {most:g}."
        raise InputError(f"{_describe(output, name, *counts)} Correct them{remedy}")
    return good, sum(problems.values()), [_describe(output, name, good, problems)]


def _count(rows: DataFrame) -> Counts:
    counts = rows.groupBy("problem").agg(F.sum(lines()).alias("rows"))
    problems = {row.problem: row.rows for row in counts.collect()}
    return problems.pop(None, 0), problems


def _describe(output: Output, name: str, good: int, problems: dict[str, int]) -> str:
    bad, commonest = sum(problems.values()), max(problems, key=lambda problem: problems[problem])
    example = read_table(output.folder(name)).where(F.col("problem") == commonest).take(1)[0]
    if (key := name.rpartition("/")[2]) in _OF_FILES:
        return (
            f"{bad:,} of {bad + good:,} {_OF_FILES[key]} files were set aside. Commonest cause: {commonest}, "
            f"as in {example.file.removeprefix('file:')}. They are listed in {output.folder(name)}."
        )
    return (
        f"{readable(example.file)}: {bad:,} of {bad + good:,} rows were set aside. Commonest cause: {commonest}, "
        f"as in {example.raw[:80]!r}. They are kept in {output.folder(name)}."
    )
