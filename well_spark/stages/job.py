"""What every stage works with."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from well_spark.config.schema import Config
from well_spark.config.sources import MetadataSource, TableSource
from well_spark.curves import Curves
from well_spark.storage.inputs.listing import SIDECAR, SUBTITLES, entries
from well_spark.storage.locations import Session
from well_spark.storage.output import Output

OWN_MARKS = "trusted.csv"  # in the output: where a review keeps its marks, if the config names no place
_TABLES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


@dataclass
class Work:
    """What the running Spark job is a part of, for the lines that tell of progress."""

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


@dataclass(frozen=True)
class Job:
    config: Config
    session: Session
    output: Output
    local: Path  # a folder on the driver that lasts as long as the run
    on_trained: Callable[[list[Curves]], None]
    work: Work = field(default_factory=Work)

    @property
    def spark(self) -> SparkSession:
        """Started on first use, so that a stage with nothing to do needs no JVM."""
        return self.session.spark


def as_found(config: Config, session: Session) -> Config:
    """With what lies beside the media (downloads' records, a table, subtitles), and with a review's marks."""
    found: dict[str, Any] = {}
    if config.trusted is None and (marks := session.at(config.output) / OWN_MARKS).exists():
        found["trusted"] = TableSource(path=str(marks))
    if (
        (media := config.media)
        and (metadata := config.metadata)
        and (metadata.path, metadata.format) == (media.path, "ytdlp")
    ):
        folder = session.at(media.path)
        kinds = {kind for *_, kind in entries(folder)}
        if SIDECAR not in kinds:
            tables = [MetadataSource(path=str(folder / name)) for name in _TABLES if (folder / name).exists()]
            speaks = kinds & SUBTITLES or config.subtitles or config.extract.transcribe
            found["metadata"] = (
                tables[0] if tables else MetadataSource(path=media.path, format="subtitles") if speaks else None
            )
    return config.model_copy(update=found)
