"""What a run has made, to search, to tag new files with, and to find duplicates in."""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Self

import pandas as pd

from well_spark.artefacts.job import Job
from well_spark.core.errors import InputError
from well_spark.model.detectors import Detectors
from well_spark.model.tagging import Tag, tag_files
from well_spark.query.search import Hit, Searcher

Named = str | PathLike[str]
_NUMBERS = dict.fromkeys(("probability", "time", "start", "end"), float)


class Results:
    """It keeps what it has read, and follows the output when a run renews that."""

    def __init__(self, job: Job, held: ExitStack | None = None) -> None:
        self._searcher, self._held = Searcher(job), held or ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def __repr__(self) -> str:
        return f"<Results of {self._searcher.job.output.root}>"

    @property
    def detectors(self) -> Detectors:
        return self._searcher.job.output.consistently(lambda: self._searcher.detectors)

    def search(
        self,
        query: str | None = None,
        top: int = 10,
        *,
        like: Named | int | Iterable[Named | int] = (),
        where: str | None = None,
        min_probability: float = 0.0,
        marks: bool = True,
    ) -> pd.DataFrame:
        """`id, probability, time, file, title, start, end`, the likeliest first. `marks` overrule the detectors."""
        if not 0 <= min_probability <= 1:
            raise InputError(f"min_probability is {min_probability}: give a number from 0 to 1.")
        examples = [Path(one) if isinstance(one, PathLike) else str(one) for one in _listed(like)]
        hits = self._searcher.job.output.consistently(
            partial(self._searcher.search, query, examples, where, top, marks)
        )
        kept = [hit for hit in hits if hit.probability >= min_probability]
        return pd.DataFrame(kept, columns=list(Hit._fields)).astype(_NUMBERS)

    def tag(self, files: Named | Iterable[Named]) -> pd.DataFrame:
        """`file, concept, probability, score, shows, time, start, end`, for local files and folders."""
        rows = []
        for path, tags in tag_files(self.detectors, [Path(str(one)).expanduser() for one in _listed(files)]):
            if isinstance(tags, str):
                raise InputError(f"{path}: {tags}. Give whole video or image files.")
            rows += [(str(path), *tag) for tag in tags]
        return pd.DataFrame(rows, columns=["file", *Tag._fields]).astype(_NUMBERS)

    def duplicates(self) -> pd.DataFrame:
        """`id, group, similarity`, for each item that has a copy."""
        from well_spark.query.duplicates import find_duplicates  # DuckDB is slow to import

        searcher = self._searcher
        found = searcher.job.output.consistently(
            lambda: find_duplicates(searcher.job, searcher.detectors, None, searcher.gone)
        )
        return found.to_pandas()


def _listed(given: object) -> list[object]:
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    return [*given] if is_many else [] if given is None else [given]  # type: ignore[misc]
