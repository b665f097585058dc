"""Stores all judges' answers in `answers/`. They cost time or money, so each is written as soon as it comes."""

import json
import uuid
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from well_spark.artefacts.job import Job
from well_spark.config.schema import Config
from well_spark.core.errors import InputError
from well_spark.dataframes.cluster import from_arrow, to_arrow
from well_spark.media.judges.questions import question_of
from well_spark.stages.ingest.exclusion import EXCLUDED, allowed
from well_spark.stages.match.concepts import CONCEPTS
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.output import Output
from well_spark.text.concepts import Concept

Kind = Literal["question", "spot check"]
FOLDER = "answers"
_TABLE, _NEW = f"{FOLDER}/answers.parquet", f"{FOLDER}/_new"  # `_new` has a file for each unmerged answer
_CHECKS = 3  # one in so many answers is a spot check


class Answer(NamedTuple):
    id: str
    concept: str
    label: bool | None  # None: neither yes nor no
    probability: float | None
    model: str
    kind: Kind
    question: str
    reply: str
    picture: str | None = None  # a digest of the item's files; after a space, their size and time, to skip rehashing

    @property
    def says(self) -> float:
        """The probability of the judge's yes, or else 1 or 0."""
        return float(bool(self.label)) if self.probability is None else self.probability


_SCHEMA = pa.schema(dict.fromkeys(Answer._fields, pa.string()) | {"label": pa.bool_(), "probability": pa.float64()})


def stored_in(root: StoragePath) -> list[Answer]:
    """Reads all answers. The unmerged ones are read first, so that a concurrent merge hides none."""
    rows = []
    try:
        for file in (root / _NEW).children():
            with suppress(FileNotFoundError):
                rows.append(json.loads(file.read()))
        if (table := root / _TABLE).exists():
            rows += pq.read_table(pa.BufferReader(table.read())).to_pylist()
        answers = {(one.id, one.concept, one.model, one.question): one for one in (Answer(**row) for row in rows)}
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{root / FOLDER}: cannot be read ({error}). Restore it, or delete it to have the judge asked anew."
        ) from None
    return [answers[key] for key in sorted(answers)]


def add(output: Output, answer: Answer) -> None:
    output.write_file(f"{_NEW}/{uuid.uuid4().hex}.json", json.dumps(answer._asdict()).encode())


def merge(output: Output, without: Collection[str] = ()) -> None:
    if without or output.folder(_NEW).exists():
        store(output, [one for one in stored_in(output.root) if one.id not in without])


def store(output: Output, answers: Iterable[Answer]) -> None:
    """Replaces all stored answers."""
    pq.write_table(pa.Table.from_pylist([one._asdict() for one in answers], _SCHEMA), file := pa.BufferOutputStream())
    output.write_file(_TABLE, file.getvalue().to_pybytes())
    output.folder(_NEW).delete()


def permitted(job: Job, ids: Iterable[str]) -> set[str]:
    """Returns the ids that are not taken down."""
    if not job.has(EXCLUDED):
        return {*ids}
    rows = from_arrow(job.spark, pa.table({"id": pa.array({*ids}, pa.string())}))
    return {*to_arrow(allowed(job, rows))["id"].to_pylist()}


def forget_answers(job: Job) -> None:
    """Deletes every model's answers on items that are taken down."""
    if ids := {one.id for one in stored_in(job.output.root)}:
        merge(job.output, ids - permitted(job, ids))


def questions_for(job: Job, names: Iterable[str]) -> dict[str, str]:
    listed = {concept.name: concept for concept in job.read(CONCEPTS)}
    return {name: question_of(listed.get(name) or Concept(name)) for name in names}


def answers_of(job: Job, root: StoragePath | None = None) -> list[Answer]:
    """Returns the answers of the config's model to the questions in their current wording."""
    if not job.config.judge:
        return []
    answers = [one for one in stored_in(root or job.output.root) if one.model == job.config.judge.model]
    questions = questions_for(job, {one.concept for one in answers})
    return [one for one in answers if one.question == questions[one.concept]]


def allowance(config: Config) -> Mapping[Kind, int]:
    """Returns how many answers each concept may get. Stored detectors cannot learn, and so get no questions."""
    assert config.judge
    most, has_checks = config.judge.answers, bool(config.export.precision)
    if config.detectors:
        return {"question": 0, "spot check": most * has_checks}
    return {"question": most - most // _CHECKS * has_checks, "spot check": most // _CHECKS * has_checks}


def due(config: Config, answers: Iterable[Answer], names: Iterable[str], kind: Kind) -> dict[str, int]:
    """Returns how many more answers each concept may get."""
    given, most = Counter(one.concept for one in answers if one.kind == kind), allowance(config)[kind]
    return {name: max(0, most - given[name]) for name in names}
