"""Brings pretrained models to Spark's tasks, and opens them there on the task's cores or on its GPU."""

import tarfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import joblib
from pyspark import TaskContext
from pyspark.sql import SparkSession

from well_spark.core.provenance import Extraction
from well_spark.dataframes import cluster
from well_spark.media import require_extra
from well_spark.media.checkpoint import Checkpoint
from well_spark.media.devices import may_have_gpu, try_gpu, visible_gpus

if TYPE_CHECKING:
    from well_spark.media.models import ModelChoice, Models


class Computing(Protocol):
    """The keys of `extract` that say how the models compute."""

    @property
    def device(self) -> str: ...

    @property
    def exact(self) -> bool: ...

    @property
    def batch(self) -> int | None: ...


class Opened(NamedTuple):
    models: "Models"
    processes: int = 1  # that should decode files for them
    note: str | None = None  # why a GPU is not used


@dataclass(frozen=True)
class TaskModels:
    models: list[cluster.SharedFile | None]  # the encoder, the audio encoder, the transcriber and any video encoder
    extraction: Extraction
    settings: Computing
    share: cluster.GpuShare | None = None

    @contextmanager
    def opened(self) -> Iterator[Opened]:
        require_extra()
        import torch

        from well_spark.media.gpu_client import SharedModels
        from well_spark.media.models import load_models

        context, choice, note = TaskContext.get(), self.choice(), None
        assert context is not None
        if gpu := self.gpu(context):
            with closing(SharedModels(choice, gpu, cluster.own_folder())) as models:
                if not (note := models.note):
                    torch.set_num_threads(1)
                    yield Opened(models, self._cores(context))
                    return
        elif self.settings.device != "cpu" and may_have_gpu():
            note = try_gpu()[1]
        torch.set_num_threads(self._cores(context))
        yield Opened(load_models(choice, "cpu"), note=note)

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


def ship(spark: SparkSession, checkpoint: Checkpoint) -> cluster.SharedFile:
    """Sends the model from the driver to the executors, so that they need no access to the model hub."""
    if cluster.is_one_process(spark):
        return cluster.SharedFile(str(checkpoint.folder))

    def pack(target: Path) -> None:
        with tarfile.open(target, "w", dereference=True) as archive:
            for path in checkpoint.files:
                archive.add(path, path.name)

    return cluster.send(spark, f"encoder-{checkpoint.checksum}.tar", pack, is_archive=True)
