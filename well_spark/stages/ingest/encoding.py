"""A task of `extract`: reads the files that its rows name, and encodes their keyframes on its cores and its GPU."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import IO, TYPE_CHECKING, Any

import pyarrow as pa

from well_spark.dataframes import cluster
from well_spark.dataframes.task_models import TaskModels
from well_spark.inputs.media import open_member
from well_spark.inputs.rows import to_batches, to_dicts
from well_spark.inputs.subtitles import CUES_TYPE
from well_spark.inputs.whole_files import open_file
from well_spark.media.processes import in_processes

if TYPE_CHECKING:
    from well_spark.media.models import Models
    from well_spark.media.segments import File

Holder = dict[str, Any]  # a file or a part of a shard, with its `members`

Work = Callable[["Models", Iterator[Holder]], cluster.Batches]
_ROWS_AT_ONCE = 64
RESULT = pa.schema(
    {
        "id": pa.string(),
        "time": pa.float64(),
        "features": pa.list_(pa.float32()),
        "thumbnail": pa.binary(),
        "file": pa.string(),
        "stamp": pa.int64(),
        "end": pa.float64(),
        "sound": pa.list_(pa.float32()),
        "motion": pa.list_(pa.float32()),
        "speech": CUES_TYPE,
        "damage": pa.string(),
        "problem": pa.string(),  # without a stamp, it is a note for the user
    }
)


class Task(TaskModels):
    def run(self, batches: cluster.Batches, work: Work | None = None, schema: pa.Schema = RESULT) -> cluster.Batches:
        """`work` makes rows of `schema` from the models and the files. By default it encodes them."""
        rows = to_dicts(batches)
        if not (first := next(rows, None)):  # PyTorch is slow to import
            return
        with self.opened() as (models, processes, note):
            if note:
                yield pa.RecordBatch.from_pylist([{"problem": note}], schema)
            own, holders = partial(work or _encoded, models), chain([first], rows)
            yield from in_processes(own, holders, processes) if processes > 1 else own(holders)


def _encoded(models: "Models", holders: Iterator[Holder]) -> cluster.Batches:
    return to_batches(_rows(models, holders), RESULT, _ROWS_AT_ONCE)


def files_in(holders: Iterator[Holder]) -> Iterator["File"]:
    from well_spark.media.segments import File

    for holder in holders:
        for member in holder["members"]:
            yield File(member["file"], partial(_open, holder, member), member["has_subtitles"], member)


def _rows(models: "Models", holders: Iterator[Holder]) -> Iterator[dict[str, Any]]:
    from well_spark.media.segments import Reader

    for one in Reader(models, with_thumbnails=True).segments(files_in(holders)):
        row = one.file.owner | {name: getattr(one, name) for name in ("problem", "features", "sound", "motion")}
        if one.keyframe:
            row |= one.keyframe._asdict() | {"thumbnail": one.thumbnail, "picture": None}
        yield row | {"speech": [cue._asdict() for cue in one.speech] if one.speech else None}


def _open(holder: Holder, member: dict[str, Any]) -> IO[bytes]:
    if member["offset"] is None:
        return open_file(holder)
    with open_file(holder) as shard:
        return open_member(shard, member["offset"], member["bytes"])
