"""`well_spark.open`: an output's results, with or without the config that made them."""

import tempfile
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import NoReturn
from weakref import finalize

from pyarrow.fs import FileSystem

from well_spark.config.loading import load_config
from well_spark.core.errors import RunError
from well_spark.pipeline.reading import reading_job
from well_spark.query.results import Results
from well_spark.query.stored import stored_job
from well_spark.storage.locations import Session
from well_spark.storage.scratch import Scratch


def open(output: str | PathLike[str], *, filesystem: FileSystem | None = None) -> Results:
    """Open the results of a run, to search, explain and compare them, tag new files and find duplicates.

    Parameters
    ----------
    output : str or path-like
        A run's output folder, as a local path or a URI such as ``s3://bucket/out``. Arrow reads it, without Spark.
        Or the run's config file. The results are then opened as the commands open them, with Spark if it is needed.
    filesystem : pyarrow.fs.FileSystem, optional
        The file system that holds the output folder, if Arrow cannot reach it from the URI alone.

    Returns
    -------
    Results
        It follows the output when a later run updates it. Use it in a ``with`` block to release its temporary files,
        and any Spark session that it started, at the block's end.

    Raises
    ------
    InputError
        If the folder cannot be reached, or holds no features or no detectors.

    Examples
    --------
    >>> import well_spark
    >>> with well_spark.open("out/demo/results") as results:
    ...     hits = results.search("boat", top=3)
    >>> hits["id"].tolist()
    ['video...', 'video...', 'video...']
    """
    location, held = str(output), ExitStack()
    if filesystem is None and Path(location).expanduser().is_file():
        job = held.enter_context(reading_job(load_config(Path(location).expanduser())))
    else:
        session = Session(_no_spark, surely_local=True, has_spark=False)
        local = held.enter_context(tempfile.TemporaryDirectory(prefix="well-spark-"))
        job = stored_job(session, location, Scratch(session.at(local)), filesystem)
    finalize(results := Results(job, held), held.close)
    return results


def _no_spark() -> NoReturn:
    raise RunError("This needs Spark. Open the run's config in place of its output, or run `well-spark run` first.")
