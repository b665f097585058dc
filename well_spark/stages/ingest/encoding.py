"""A task of `extract`: reads the files that its rows name, and encodes their keyframes on its cores and its GPU."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import IO, TYPE_CHECKING, Any

import joblib
import pyarrow as pa
from pyspark import TaskContext

from well_spark.config.schema import ExtractConfig
from well_spark.core.provenance import Extraction
from well_spark.dataframes import cluster
from well_spark.inputs.media import open_member
from well_spark.inputs.rows import to_batches, to_dicts
from well_spark.inputs.subtitles import CUES_TYPE
from well_spark.inputs.whole_files import open_file
from well_spark.media import require_extra
from well_spark.media.devices import may_have_gpu, try_gpu, visible_gpus
from well_spark.media.processes import in_processes

if TYPE_CHECKING:
    from well_spark.media.models import ModelChoice, Models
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


@dataclass(frozen=True)
class Task:
    models: list[cluster.SharedFile | None]  # the encoder, the audio encoder, the transcriber and any video encoder
    extraction: Extraction
    settings: ExtractConfig
    share: cluster.GpuShare | None = None

    def run(self, batches: cluster.Batches, work: Work | None = None, schema: pa.Schema = RESULT) -> cluster.Batches:
        """`work` makes rows of `schema` from the models and the files. By default it encodes them."""
        rows = to_dicts(batches)
        if first := next(rows, None):  # PyTorch is slow to import
            yield from self._results(chain([first], rows), work or _encoded, schema)

    def _results(self, holders: Iterator[Holder], work: Work, schema: pa.Schema) -> cluster.Batches:
        require_extra()
        import torch

        from well_spark.media.gpu_client import SharedModels
        from well_spark.media.models import load_models

        context, choice, note = TaskContext.get(), self.choice(), None
        assert context is not None
        cores = self._cores(context)
        if gpu := self.gpu(context):
            with closing(SharedModels(choice, gpu, cluster.own_folder())) as models:
                if not (note := models.note):
                    torch.set_num_threads(1)
                    yield from (
                        in_processes(partial(work, models), holders, cores) if cores > 1 else work(models, holders)
                    )
                    return
        elif self.settings.device != "cpu" and may_have_gpu():
            note = try_gpu()[1]
        if note:
            yield pa.RecordBatch.from_pylist([{"problem": note}], schema)
        torch.set_num_threads(cores)
        yield from work(load_models(choice, "cpu"), holders)

    def choice(self) -> "ModelChoice":
        from well_spark.media.models import ModelChoice

        encoder, audio, transcriber, video, *_ = (model and model.path() for model in [*self.models, None])
        return ModelChoice(
            self.extraction, encoder, audio, transcriber, video, self.settings.exact, self.settings.batch
        )

    def gpu(self, context: TaskContext) -> str | None:
        """Returns the GPU that Spark has assigned. If it assigns none, the tasks take the host's GPUs in turn."""
        if self.settings.device == "cpu" or not (gpus := visible_gpus()):
            return None
        assigned = context.resources().get("gpu")
        address = assigned.addresses[0] if assigned else str(context.partitionId() % len(gpus))
        # A container that sees only its own GPUs numbers them from 0, whatever the host calls them.
        return address if (assigned and address in gpus) or not address.isdigit() else gpus[int(address) % len(gpus)]

    def _cores(self, context: TaskContext) -> int:
        """Counts the task's own cores, or its share of those that Spark leaves idle for lack of GPUs."""
        spare = min(self.share.executor_cores, joblib.cpu_count()) // self.share.tasks if self.share else 1
        return max(spare, int(context.cpus()), 1)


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
