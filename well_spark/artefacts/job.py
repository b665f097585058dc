"""What a stage declares, and what it works with."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Generic, TypeVar

from pydantic import BaseModel
from pyspark.sql import DataFrame, SparkSession

from well_spark.config.schema import Config
from well_spark.core.errors import InputError
from well_spark.inputs.set_aside import Counts, keep_bad_rows
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.locations import Session
from well_spark.storage.manifest import Manifest
from well_spark.storage.output import Output
from well_spark.storage.tables import Schema, read_table
from well_spark.training.curves import Curves

Details = TypeVar("Details", bound=BaseModel)
Value = TypeVar("Value")


class Nothing(BaseModel):
    """The details of an artefact that has none."""


@dataclass(frozen=True, eq=False)
class Input(Generic[Value]):
    """Something from outside the output, such as files or a model. It is looked up once in a command."""

    name: str  # stored in manifests; `pipeline.reasons` has the words that a user sees
    find: Callable[["Job"], Value]
    stamp: Callable[[Value], object] = lambda value: value  # a value that changes whenever the input does


@dataclass(frozen=True, eq=False)
class Artefact(Generic[Details]):
    """A folder or file in the output, and all that it is made from: artefacts, inputs, and config keys with dots."""

    name: str
    stage: str | None  # the command that makes it, or None for any command that needs it
    make: Callable[["Build[Details]"], Details]
    details: type[Details]
    made_from: tuple["Source", ...] = ()  # if any of these changes, it is rebuilt in full
    parts: tuple["Source", ...] = ()  # if only these change, `make` may keep whatever is still valid
    tuning: tuple[str, ...] = ()  # config keys that it reads, and that do not change the result
    optional: tuple["Artefact[Any]", ...] = ()  # like `made_from`, but they need not exist
    describes: tuple[str, ...] = ()  # the artefacts that it reports on; it is removed when one is replaced
    when: Callable[["Job"], object] = lambda job: True  # whether a job has this artefact at all
    is_kept: bool = False  # it is never removed, since the user edits it or it remembers earlier runs
    may_lack: bool = False  # it is optional to every stage but its own
    tracked: str | None = None  # the schema of `id` and the columns whose changes its readers follow
    version: int = 1  # raise it when the same sources start to give another result

    @property
    def sources(self) -> tuple["Source", ...]:
        return *self.made_from, *self.parts, *self.optional


Source = Artefact[Any] | Input[Any] | str


@dataclass
class Work:
    """The work that the running Spark job is a part of, for progress lines."""

    unit: str = ""
    total: int = 0
    before: float = 0  # done by earlier jobs
    size: float = 0  # of this one
    started: float = 0

    @contextmanager
    def on(self, total: int, unit: str) -> Iterator[None]:
        self.total, self.unit, self.before, self.size, self.started = total, unit, 0, total, time.monotonic()
        try:
            yield
        finally:
            self.total = 0


def pace(done: float, total: int, unit: str, started: float) -> str:
    line = f"{done:,.0f} of {total:,} {unit}"
    if not 0 < done < total:
        return line
    rate = done / max(time.monotonic() - started, 1e-3)
    left = timedelta(seconds=round((total - done) / rate))
    return f"{line}, {rate:,.{0 if rate >= 100 else 1}f} a second, about {left} left"


@dataclass
class Job:
    """A command's view of the whole config and the whole output."""

    config: Config
    session: Session
    output: Output
    on_trained: Callable[[list[Curves]], None] = lambda curves: None
    work: Work = field(default_factory=Work, init=False)
    facts: dict[str, float] = field(default_factory=dict, init=False)
    notes: list[str] = field(default_factory=list, init=False)
    _found: dict[Input[Any], Any] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.scratch = self.output.scratch

    def _for(self, source: Source | None) -> "Job":
        return self

    @property
    def spark(self) -> SparkSession:
        """Started on first use, so that a stage with nothing to do needs no JVM."""
        return self._for(None).session.spark

    def read(self, source: Input[Value]) -> Value:
        if source not in (job := self._for(source))._found:
            job._found[source] = source.find(job)
        return job._found[source]

    def has(self, artefact: Artefact[Any]) -> bool:
        return bool(artefact.when(job := self._for(artefact)) and job.output.manifest(artefact.name))

    def manifest(self, artefact: Artefact[Any]) -> Manifest:
        if manifest := (output := self._for(artefact).output).manifest(artefact.name):
            return manifest
        path, command = output.folder(artefact.name), artefact.stage or "run"
        raise InputError(f"{path} does not exist yet. Run `well-spark {command}` first.")

    def about(self, artefact: Artefact[Details]) -> Details:
        return artefact.details.model_validate(self.manifest(artefact).details)

    def folder(self, artefact: Artefact[Any]) -> StoragePath:
        return self._for(artefact).output.table(artefact.name)

    def table(self, artefact: Artefact[Any], schema: Schema | None = None) -> DataFrame:
        return read_table(self.folder(artefact), schema)

    def set_aside(
        self, rows: DataFrame | None, key: str, most: float, counts: Counts | None = None, judged: Counts | None = None
    ) -> int:
        """Keeps and counts the rows that have a `problem`, and returns how many have none."""
        good, bad, notes = keep_bad_rows(rows, key, self._for(None).output, most, counts, judged)
        self.facts |= {f"{key}_rows": good, f"{key}_set_aside": bad}
        self.notes += notes
        return good


class Build(Job, Generic[Details]):
    """The job that builds one artefact. It sees only the declared sources, and fills its `draft`."""

    def __init__(
        self, job: Job, artefact: Artefact[Details], config: Config, earlier: Manifest | None, changed: set[str]
    ) -> None:
        self._job, self.artefact, self.config = job, artefact, config
        self.work, self.on_trained, self.facts, self.notes = job.work, job.on_trained, {}, []
        self.scratch = job.output.home(artefact.name).scratch
        self.draft = self.scratch.new()
        # The details of the stored artefact, if only its `parts` have changed since.
        self.earlier = artefact.details.model_validate(earlier.details) if earlier else None
        self.changed = changed  # the names of the sources that have changed
        self.needed = earlier.needs if earlier else {}  # the keys that its sources had at the last build
        self.replaces: list[str] | None = None  # in an update, the stored files to delete; the others are kept
        self.key: str | None = None  # a key of the content, if different sources may give the same content
        self.retry: str | None = None

    def _for(self, source: Source | None) -> Job:
        if source is not None and source not in (self.artefact, *self.artefact.sources):
            raise AssertionError(
                f"{self.artefact.name} reads {getattr(source, 'name', source)}, and does not declare it"
            )
        return self._job

    def batch(self) -> StoragePath:
        """A new folder in the draft. The letter keeps readers from taking the value for a number."""
        return self.draft / f"batch=b{uuid.uuid4().hex}"

    def keep(self) -> None:
        """Declares that the stored artefact is still valid, so that its files and its key stay as they are."""
        self.replaces, self.key = [], self.manifest(self.artefact).key
