"""Applies a filter to an output's items.

The columns come from `items/`. Any that it lacks are read from the original metadata, and the next run stores them.
"""

from contextlib import suppress
from functools import partial

import pyarrow as pa
from py4j.protocol import Py4JError
from pyarrow.fs import FileSystem

from well_spark.artefacts.job import Job
from well_spark.config.sources import MetadataSource
from well_spark.core.errors import InputError, RunError, some
from well_spark.dataframes.cluster import Batches
from well_spark.inputs.cells import CELLS, read_cells
from well_spark.inputs.columns import METADATA_BESIDE_LABELS, OWN
from well_spark.inputs.managed import ManagedTable
from well_spark.inputs.metadata import metadata_files, read_metadata
from well_spark.query.filter_expression import Filter
from well_spark.query.local_sql import database
from well_spark.stages.match.columns import Origin, ask_for, only_columns
from well_spark.stages.match.items import ITEMS
from well_spark.storage.arrow_path import ArrowPath
from well_spark.storage.filesystem import InputFile, StoragePath
from well_spark.storage.tables import Table
from well_spark.storage.task_files import to_driver

_ITEMS = pa.schema({"id": pa.string(), "typed": pa.string(), "problem": pa.string()})
_JOINED = f"""
    SELECT items.id, NULL::VARCHAR problem, cells.{OWN} FROM (SELECT DISTINCT * FROM items WHERE problem IS NULL) items
    LEFT JOIN cells ON cells.id = coalesce(typed, items.id)
    UNION ALL SELECT NULL, NULL, {OWN} FROM cells WHERE id IS NULL
"""


def filtered(job: Job, where: str) -> pa.Array:
    """Returns the ids of the items that meet the condition."""
    parsed = Filter.parse(where)
    if not job.has(ITEMS):
        raise InputError("A filter reads the metadata's columns, and there is no metadata. Add it, and run again.")
    stored, origin = job.about(ITEMS).columns, job.about(ITEMS).origin
    if stored is None or not (lacking := sorted({*parsed.names} - {"id", *stored})):
        return parsed.ids(partial(Table(job.folder(ITEMS), ["id", "problem", OWN], 16).take, ids=None))
    if origin is None:
        raise InputError(f"`items/` lacks {some(lacking)}, and names no metadata. Run `well-spark run` first.")
    items = Table(job.folder(ITEMS), _ITEMS.names).take(iter, None, job.scratch)
    with database(cells=(CELLS, _cells(job, origin, parsed.names, lacking)), items=(_ITEMS, items)) as engine:
        ids = parsed.ids(lambda work: work(iter(engine.sql(_JOINED).to_arrow_reader(65_536))))
    if job.session.has_spark:  # an output that was opened without its config is never written to
        with suppress(OSError, Py4JError):  # it may be read-only
            ask_for(job.output, lacking)
    return ids.drop_null()


def _cells(job: Job, origin: Origin, names: list[str], lacking: list[str]) -> Batches:
    try:
        source, files = _metadata(job, origin)
    except (InputError, RunError, OSError, pa.ArrowException) as error:
        raise InputError(
            f"The filter names {some(lacking)}, which `items/` does not hold, and the metadata cannot be read from "
            f"here ({str(error).rstrip('.')}). Use the filter once with the run's config, and then `well-spark run`."
        ) from None
    if files and isinstance(files[0], ManagedTable):
        rows = read_metadata(files, source, METADATA_BESIDE_LABELS, job.scratch).where("problem is null")
        yield from to_driver(rows.select("id", only_columns(names)).mapInArrow, None)
    elif source.format != "yfcc":
        yield from (batch for file in files if not file.is_folder for batch in read_cells(file, source, names))


def _metadata(job: Job, origin: Origin) -> tuple[MetadataSource, list[InputFile]]:
    """Finds the metadata that the config names, or else the metadata that the run read."""
    if source := job.config.metadata:
        return source, metadata_files(job.session, source)
    source, root = origin.source, job.output.root
    if "://" in source.path and not source.path.startswith("file:"):
        system, path = FileSystem.from_uri(source.path.replace("s3a://", "s3://"))
        folder: StoragePath = ArrowPath(job.session, f"arrow://{path}", system)
        if files := [file for file in folder.files() if file.size]:
            return source, files
    if origin.from_output and root.is_local and (moved := job.session.at(f"{root}/{origin.from_output}")).files():
        source = source.model_copy(update={"path": str(moved)})
    return source, metadata_files(job.session, source)
