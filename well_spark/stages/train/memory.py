"""What training needs of memory, so that a job that cannot fit says so at its start."""

from dataclasses import dataclass
from functools import partial

import psutil
from pyspark.sql import SparkSession

from well_spark.artefacts.job import Job
from well_spark.core.errors import InputError
from well_spark.dataframes import cluster
from well_spark.learning.preprocessing.projection import SAMPLE_VALUES
from well_spark.learning.settings import TrainSettings

_MB = 2**20
_INTERPRETER_MB = 450  # Python with numba, Arrow and scipy loaded
_BYTES_A_ROW = 150  # the solver's and the v-step's arrays


@dataclass(frozen=True)
class Needs:
    """Megabytes outside the JVM."""

    driver: float
    negative_sample: float  # once a host
    task: float


def memory_needs(settings: TrainSettings, items: int, width: int) -> Needs:
    row = 4 * min(settings.dimensions, width)
    rows = min(items, settings.background_mb * _MB / row)
    labelled = min(items, settings.max_matches)
    block = 2 * min(settings.block_mb * _MB, (items - rows) * row)  # Arrow joins its chunks to take rows
    sample = 4 * min(SAMPLE_VALUES, rows * width)
    return Needs(
        driver=_INTERPRETER_MB + max(2.5 * sample, 2 * rows * row) / _MB,
        negative_sample=rows * row / _MB,
        task=_INTERPRETER_MB + (block + 2 * labelled * row + (rows + labelled) * _BYTES_A_ROW) / _MB,
    )


def check_memory(job: Job, items: int, width: int) -> None:
    """Of Spark's tasks, so it waits until something starts Spark."""
    job._for(None).session.once_started(partial(_check, memory_needs(job.config.train, items, width)))


def _check(needs: Needs, spark: SparkSession) -> None:
    conf, master = cluster.launched_with(spark), cluster.master(spark)

    def megabytes(key: str, default: str) -> float:
        return cluster.megabytes(spark, conf.get(key, default))

    cpus = float(conf.get("spark.task.cpus", "1"))
    if master.startswith("local"):
        needed = needs.driver + needs.negative_sample + needs.task * cluster.slots(spark)
        offered, remedy = psutil.virtual_memory().total / _MB, "use fewer cores, as in spark.master=local[2]"
    elif master.startswith(("yarn", "k8s")) or "spark.executor.pyspark.memory" in conf:
        # These cluster managers kill a container that outgrows what it asked for.
        usual = conf.get("spark.kubernetes.memoryOverheadFactor", "0.4") if master.startswith("k8s") else "0.1"
        share = float(conf.get("spark.executor.memoryOverheadFactor", usual)) * megabytes("spark.executor.memory", "1g")
        overhead = max(megabytes("spark.executor.minMemoryOverhead", "384"), share)
        offered = megabytes("spark.executor.memoryOverhead", f"{overhead:.0f}")
        offered += megabytes("spark.executor.pyspark.memory", "0")
        needed = needs.negative_sample + needs.task * float(conf.get("spark.executor.cores", "1")) / cpus
        remedy = f"give spark-submit --conf spark.executor.memoryOverhead={needed * 1.1:.0f}m"
    else:
        return  # a standalone worker sets Python no limit
    if needed > offered:
        raise InputError(
            f"Training needs about {needed:,.0f} MB for Python on a host, and has {offered:,.0f} MB. "
            f"Lower `train.background_mb`, `train.block_mb` or `train.max_matches`, or {remedy}."
        )
