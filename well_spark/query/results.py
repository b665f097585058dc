"""The Python interface to a run's results: search, timelines, explanations, tagging, duplicates and differences."""

import math
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow as pa
from PIL import Image

from well_spark.artefacts.job import Job
from well_spark.core.errors import InputError, nearest
from well_spark.model.detectors import Detectors
from well_spark.model.tagging import Tag, tag_files
from well_spark.query.explanations import Explanation, explanations
from well_spark.query.export import current_human_labels, latest_human_labels
from well_spark.query.moments import SCHEMA, moment_rows
from well_spark.query.search import Hit, Searcher
from well_spark.query.stored import stored_job
from well_spark.stages.score.precision import find_cut
from well_spark.text.concepts import name_key

PathName = str | PathLike[str]
Taggable = PathName | bytes | Image.Image
_NUMBERS = dict.fromkeys(("probability", "time", "start", "end"), float)


class Results:
    """The results of a run, as ``well_spark.open`` returns them.

    It caches what it has read, and reads again when a run changes the output. As a context manager, it releases its
    temporary files and any Spark session at the end of the block.

    Attributes
    ----------
    detectors : Detectors
        The run's current detectors.

    Examples
    --------
    >>> import well_spark
    >>> results = well_spark.open("out/demo/results")
    >>> results.search(like="video004", top=1)["id"].tolist()
    ['video004']
    >>> results.moments("boat").columns.tolist()
    ['id', 'file', 'concept', 'start', 'end', 'probability']
    >>> len(results.explain("video004")), results.diff("out/demo/results").empty
    (8, True)
    """

    def __init__(self, job: Job, held: ExitStack | None = None) -> None:
        self._searcher, self._held = Searcher(job), held or ExitStack()
        self._consistently = job.output.consistently

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def __repr__(self) -> str:
        return f"<Results of {self._searcher.job.output.root}>"

    @property
    def detectors(self) -> Detectors:
        return self._consistently(lambda: self._searcher.detectors)

    def search(
        self,
        query: str | None = None,
        top: int = 10,
        *,
        like: PathName | int | Iterable[PathName | int] = (),
        where: str | None = None,
        min_probability: float = 0.0,
        marks: bool = True,
    ) -> pd.DataFrame:
        """Find the items that best fit a query, some examples, or both.

        Parameters
        ----------
        query : str, optional
            Concepts, combined with ``AND``, ``OR``, ``NOT`` and brackets. If the features come from a model with a
            text encoder, any other phrase works too.
        top : int, default=10
            How many items to return at most.
        like : str, int, path or an iterable of them, optional
            Examples: items' ids, local image and video files, or moments of items, such as ``"v17#t=12,18.5"``.
        where : str, optional
            An SQL condition on the metadata's columns, such as ``"price < 500 AND brand = 'x'"``.
        min_probability : float, default=0.0
            Items with a lower probability are left out.
        marks : bool, default=True
            Whether human labels overrule the detectors.

        Returns
        -------
        pandas.DataFrame
            The columns ``id, probability, time, file, title, start, end, moments``, the most probable item first. For a
            video, ``time``, ``start`` and ``end`` give its best moment in seconds. ``moments`` lists every occurrence
            as a dict of ``time, start, end, probability``.
        """
        if not 0 <= min_probability <= 1:
            raise InputError(f"min_probability is {min_probability}: give a number from 0 to 1.")
        examples = [Path(one) if isinstance(one, PathLike) else str(one) for one in _listed(like)]
        hits = self._consistently(partial(self._searcher.search, query, examples, where, top, marks))
        kept = [hit for hit in hits if hit.probability >= min_probability]
        return pd.DataFrame(kept, columns=list(Hit._fields)).drop(columns="length").astype(_NUMBERS)

    def moments(self, concept: str | None = None) -> pd.DataFrame:
        """List every occurrence of the concepts in the collection's videos, as ``export --moments`` does.

        Parameters
        ----------
        concept : str, optional
            The one concept to list. By default all are listed.

        Returns
        -------
        pandas.DataFrame
            The columns ``id, file, concept, start, end, probability``, sorted by ``id`` and ``start``. Times are in
            seconds. Still pictures have no rows.
        """

        def find() -> pa.Table:
            job, detectors = self._searcher.job, self._searcher.detectors
            column = None if concept is None else _column_of(detectors, concept)
            human_labels = current_human_labels(job)
            cut, _ = find_cut(job, detectors, human_labels)
            rows = moment_rows(job, detectors, human_labels, self._searcher.gone, cut, column=column)
            return pa.Table.from_batches(rows, SCHEMA)

        return self._consistently(find).sort_by("id").to_pandas()

    def explain(self, id: str | int, concept: str | None = None) -> pd.DataFrame:
        """Say why an item has its tags, and lacks the others.

        Parameters
        ----------
        id : str or int
            The item's id.
        concept : str, optional
            The one concept to explain. By default all are explained.

        Returns
        -------
        pandas.DataFrame
            A row for each concept, the most probable first, with ``concept, probability, is_tag, log_odds``. The log
            odds are the sum of ``base, pictures, motion, sound, text, other_concepts, human_labels``, where ``base``
            is for an average item without text, and a human label adds plus or minus infinity. ``term, field,
            matcher`` describe the best match in the item's text. ``similar`` lists the training items that are most
            like it, as dicts of ``id, similarity, title, is_labelled``.
        """
        rows = self.explanations(id, concept)
        for row in (one for one in rows if one["log_odds"] is None):
            row["log_odds"] = row["human_labels"] = math.inf if row["is_tag"] else -math.inf
        return pd.DataFrame(rows)

    def explanations(self, item: object, concept: str | None) -> list[Explanation]:
        """The rows of `explain` for the command, with None in place of an infinity."""

        def find() -> list[Explanation]:
            searcher, name = self._searcher, str(item)
            job, detectors, gone = searcher.job, searcher.detectors, searcher.gone
            columns = range(len(detectors.bias)) if concept is None else [_column_of(detectors, concept)]
            pairs = [] if pa.scalar(name) in gone else [(name, column) for column in columns]
            if not (found := explanations(job, pairs, detectors, latest_human_labels(job), searcher.training_items)):
                raise InputError(
                    f'There is no item "{name}" with features. Give an id as `search` lists it, and not in `exclude`.'
                )
            return [*found.values()]

        return sorted(self._consistently(find), key=lambda row: (-row["probability"], -(row["log_odds"] or 0)))

    def diff(self, other: "PathName | Results") -> pd.DataFrame:
        """Find the tags that this output and another disagree on.

        Parameters
        ----------
        other : str, path or Results
            The other output's folder, or its open results.

        Returns
        -------
        pandas.DataFrame
            A row for each concept whose tags differ, the most changed first. ``gained`` counts the tags that only this
            output has, and ``lost`` those that only the other has. ``of_new_items`` and ``of_removed_items`` say how
            many of them are on items that the other side lacks. ``gained_examples`` and ``lost_examples`` list ids.
        """
        from well_spark.query.differences import COLUMNS, Side, differences  # DuckDB is slow to import

        ours = self._searcher
        if not isinstance(other, Results):
            if Path(other).expanduser().is_file():
                raise InputError(f"{other} is a file. Give an output folder, or `well_spark.open` of a config.")
            other = Results(stored_job(ours.job.session, str(other), ours.job.scratch))
        theirs = other._searcher

        def find() -> list[dict[str, Any]]:
            gone = pa.concat_arrays([ours.gone, theirs.gone])
            return differences(Side(ours.job, ours.detectors), Side(theirs.job, theirs.detectors), gone)

        # Calls of `consistently` on one output cannot be nested.
        rows = self._consistently(find if other is self else partial(other._consistently, find))
        return pd.DataFrame(rows, columns=list(COLUMNS)).astype(dict.fromkeys(COLUMNS[1:5], int))

    def tag(self, files: Taggable | Iterable[Taggable]) -> pd.DataFrame:
        """Apply the detectors to new files. They must have been trained on ``media``, or with a ``features.model``.

        Parameters
        ----------
        files : str, path, bytes, PIL image or an iterable of them
            Local image and video files, folders of them, a file's bytes, or a picture. In the result, the ``file`` of
            bytes or of a picture is its place in the list, such as ``"0"``.

        Returns
        -------
        pandas.DataFrame
            The columns ``file, concept, probability, score, shows, time, start, end, moments``. ``shows`` says whether
            the concept is a tag of the whole file, and ``moments`` lists its occurrences as ``search`` does.
        """
        rows = []
        for path, tags in tag_files(self.detectors, map(_taggable, _listed(files))):
            if isinstance(tags, str):
                raise InputError(f"{path}: {tags}. Give whole video or image files.")
            rows += [(str(path), *tag) for tag in tags]
        return pd.DataFrame(rows, columns=["file", *Tag._fields]).astype(_NUMBERS)

    def duplicates(self) -> pd.DataFrame:
        """Find the groups of items that are the same picture or video.

        Returns
        -------
        pandas.DataFrame
            The columns ``id, group, similarity`` for each item that has a duplicate. Group 1 is the largest.
            ``similarity`` is to the item's closest duplicate.
        """
        from well_spark.query.duplicates import find_duplicates  # DuckDB is slow to import

        searcher = self._searcher
        found = self._consistently(lambda: find_duplicates(searcher.job, searcher.detectors, None, searcher.gone))
        return found.to_pandas()


def _column_of(detectors: Detectors, concept: object) -> int:
    if (column := detectors.columns.get(name_key(name := str(concept)))) is None:
        skipped = {name_key(one): why for one, why in detectors.catalogue.skipped.items()}
        if why := skipped.get(name_key(name)):
            raise InputError(f'There is no detector for "{name}": {why}')
        raise InputError(f'There is no detector for "{name}". Did you mean "{nearest(name, detectors.concepts)}"?')
    return column


def _taggable(given: object) -> Path | bytes | Image.Image:
    if isinstance(given, bytes | bytearray | memoryview):
        return bytes(given)
    if not isinstance(given, str | PathLike | Image.Image):
        raise InputError(f"`tag` takes paths, bytes or PIL images, and got a {type(given).__name__}.")
    return given if isinstance(given, Image.Image) else Path(given).expanduser()


def _listed(given: object) -> list[object]:
    is_many = isinstance(given, Iterable) and not isinstance(given, str | bytes | bytearray | memoryview)
    return [*given] if is_many else [] if given is None else [given]  # type: ignore[misc]
