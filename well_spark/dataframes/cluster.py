"""Hides the differences between Spark 3.5, Spark 4 and Spark Connect, and holds every use of the JVM."""

import hashlib
import io
import math
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyspark
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from well_spark.core.errors import RunError, raised_in_task

Batches = Iterator[pa.RecordBatch]
Step = Callable[[Batches], Batches]
Result = TypeVar("Result")

IS_SPARK_3 = pyspark.__version__.startswith("3.")
SERIALISED = "chunk binary"
_CHUNK_BYTES, _PIECE_BYTES = 2**22, 2**25
_USUAL_EXECUTORS, _MOST_EXECUTORS = 32, 1000  # assumed under dynamic allocation

_sent: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()


def check_version(spark: SparkSession | None = None) -> None:
    for version in (pyspark.__version__, *([spark.version] if spark else [])):
        if not version.startswith(("3.5.", "4.")):
            raise RunError(f"well-spark runs on Spark 3.5 and Spark 4, and this is Spark {version}. Use one of those.")


def is_connect(spark: SparkSession) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


def can_checkpoint(spark: SparkSession) -> bool:
    return not (IS_SPARK_3 and is_connect(spark))


def master(spark: SparkSession) -> str:
    return "connect" if is_connect(spark) else str(spark.sparkContext.master)


def is_one_process(spark: SparkSession) -> bool:
    return master(spark).partition("[")[0] == "local"


def launched_with(spark: SparkSession) -> dict[str, str]:
    """The settings that the context was started with, whatever has been set since."""
    return dict(spark.sparkContext.getConf().getAll())


def megabytes(spark: SparkSession, amount: str) -> float:
    utils = spark.sparkContext._jvm.org.apache.spark.network.util.JavaUtils  # type: ignore[union-attr]
    return float(utils.byteStringAsMb(amount))


def hadoop(spark: SparkSession) -> tuple[Any, Any]:
    """Hadoop's Java package, and its configuration."""
    context = spark.sparkContext
    return context._jvm.org.apache.hadoop, context._jsc.hadoopConfiguration()  # type: ignore[union-attr]


def java_array(spark: SparkSession, kind: Any, value: Any) -> Any:
    array = spark.sparkContext._gateway.new_array(kind, 1)  # type: ignore[union-attr]
    array[0] = value
    return array


def metadata_columns(rows: DataFrame) -> set[str]:
    """Returns the source's hidden metadata columns and their fields. Trying a missing one would log an error."""
    found, each = set(), rows._jdf.queryExecution().analyzed().metadataOutput().iterator()
    while each.hasNext():
        name, kind = (column := each.next()).name(), column.dataType()
        found |= {name, *(f"{name}.{field}" for field in (kind.fieldNames() if kind.typeName() == "struct" else ()))}
    return found


def cores(spark: SparkSession) -> int:
    """Counts the cores that the job may get.

    Executors that are yet to start count too, since only pending tasks make Spark start them.
    """
    if is_connect(spark):
        return spark.range(100_000).select(F.spark_partition_id()).distinct().count()
    promised = 0 if master(spark).startswith("local") else promised_cores(launched_with(spark))
    return max(spark.sparkContext.defaultParallelism, promised)


def promised_cores(settings: Mapping[str, str]) -> int:
    executors = int(settings.get("spark.executor.instances", 0))
    if settings.get("spark.dynamicAllocation.enabled", "").lower() == "true":
        executors = min(int(settings.get("spark.dynamicAllocation.maxExecutors", _USUAL_EXECUTORS)), _MOST_EXECUTORS)
    return executors * int(settings.get("spark.executor.cores", 1))


def slots(spark: SparkSession) -> int:
    """How many tasks run at once."""
    return max(1, int(cores(spark) / float(spark.conf.get("spark.task.cpus", "1") or 1)))


class GpuShare(NamedTuple):
    """Spark runs only as many tasks on an executor as its GPUs allow, which can leave cores idle."""

    executor_cores: int
    tasks: int  # at once on an executor


def gpu_share(spark: SparkSession) -> GpuShare | None:
    """Returns None unless Spark assigns GPUs to tasks."""
    if not float((settings := launched_with(spark)).get("spark.task.resource.gpu.amount", 0)):
        return None
    with_driver = spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size()
    return promised_gpu_share(settings, math.ceil(cores(spark) / max(1, with_driver - 1)))


def promised_gpu_share(settings: Mapping[str, str], mean_cores: int) -> GpuShare:
    """A standalone executor takes all of its worker's cores by default, so `mean_cores` is the estimate."""
    amount = float(settings["spark.task.resource.gpu.amount"])
    takes_all = settings.get("spark.master", "").startswith(("spark:", "local"))
    own = int(settings.get("spark.executor.cores", mean_cores if takes_all else 1))
    gpus = int(settings.get("spark.executor.resource.gpu.amount", 1))
    by_gpus = gpus * int(1 / amount) if amount < 1 else gpus / amount
    return GpuShare(own, max(1, int(min(by_gpus, own / float(settings.get("spark.task.cpus", 1))))))


def running_tasks(spark: SparkSession) -> tuple[int, int]:
    """Counts the finished tasks and all tasks of the running Spark stages."""
    tracker = spark.sparkContext.statusTracker()
    steps = [info for at in tracker.getActiveStageIds() if (info := tracker.getStageInfo(at))]
    return sum(step.numCompletedTasks for step in steps), sum(step.numTasks for step in steps)


def rows_in(batches: Iterable[pa.RecordBatch | pa.Table]) -> Iterator[dict[str, Any]]:
    for batch in batches:
        yield from batch.to_pylist()


def collect_ids(rows: DataFrame) -> pa.Array:
    return to_arrow(rows.select("id"))["id"].combine_chunks()


def to_arrow(rows: DataFrame) -> pa.Table:
    if not IS_SPARK_3:
        return rows.toArrow()
    if is_connect(rows.sparkSession):
        return rows._to_table()[0]  # type: ignore[operator]
    from pyspark.sql.pandas.types import to_arrow_schema

    batches = rows._collect_as_arrow()  # type: ignore[operator]
    return pa.Table.from_batches(batches) if batches else to_arrow_schema(rows.schema).empty_table()


def from_arrow(spark: SparkSession, table: pa.Table) -> DataFrame:
    if not IS_SPARK_3:
        return spark.createDataFrame(table.combine_chunks())  # Spark would stop at an empty chunk
    schema = from_arrow_schema(table.schema)
    if is_connect(spark) or not len(table):
        return spark.createDataFrame(table.to_pandas(), schema)
    return spark._create_from_pandas_with_arrow(table.to_pandas(), schema, "UTC")  # type: ignore[call-arg]


def serialised(batches: Batches) -> Batches:
    """Turns a task's rows into SERIALISED chunks of Arrow, which Spark moves without parsing them."""
    for batch in filter(len, batches):
        step = math.ceil(len(batch) * _CHUNK_BYTES / max(batch.nbytes, 1))
        for start in range(0, len(batch), step):
            with pa.ipc.new_stream(sink := io.BytesIO(), batch.schema) as writer:
                writer.write_batch(batch.slice(start, step))
            yield pa.record_batch({"chunk": pa.array([sink.getvalue()], pa.binary())})


def fetch(chunks: DataFrame, size: float) -> Batches:
    """Brings about `size` bytes to the driver piece by piece, so that neither its heap nor its result limit fills."""
    pieces = math.ceil(size / _PIECE_BYTES)
    for row in chunks.repartition(pieces).toLocalIterator() if pieces > 1 else chunks.collect():
        yield from pa.ipc.open_stream(pa.py_buffer(row.chunk))


def arrow_function(work: Callable[..., pa.Array], result_type: pa.DataType) -> Callable[..., Column]:
    """Makes a UDF of a function of Arrow arrays. Unlike `mapInArrow`, it keeps other columns in the JVM."""
    returned = from_arrow_schema(pa.schema({"value": result_type}))["value"].dataType
    if hasattr(F, "arrow_udf"):  # from Spark 4.1
        return F.arrow_udf(lambda *columns: work(*columns).cast(result_type), returned)  # type: ignore[call-overload]

    def through_pandas(*columns: Any) -> Any:
        result = work(*map(pa.Array.from_pandas, columns)).cast(result_type)
        return (pa.RecordBatch.from_struct_array(result) if pa.types.is_struct(result_type) else result).to_pandas()

    through_pandas.__annotations__.clear()  # Spark would take them for the type of UDF
    return F.pandas_udf(through_pandas, returned)  # type: ignore[call-overload]


def partition_by(rows: DataFrame, number: Column, count: int) -> DataFrame:
    """Gives each `number` below `count` its own partition. Spark's hash alone would put some together."""
    from sklearn.utils import murmurhash3_32

    partitions = murmurhash3_32(np.arange(30 * count, dtype=np.int32), seed=42) % count
    keys = np.resize(np.unique(partitions, return_index=True)[1], count)
    return rows.repartition(count, F.element_at(F.lit(keys.astype(np.int32)), number.cast("int") + 1))


class SharedFile(NamedTuple):
    """A file or folder that tasks can open."""

    name: str

    def path(self) -> str:
        if Path(self.name).is_absolute():
            return self.name
        from pyspark import SparkFiles

        return SparkFiles.get(self.name)


def send(spark: SparkSession, name: str, write: Callable[[Path], object], is_archive: bool = False) -> SharedFile:
    """Sends each host the file that `write` fills.

    It stays until the session ends, so `name` must identify its content.
    """
    names = _sent.setdefault(spark if is_connect(spark) else spark.sparkContext, set())
    if name in names:
        return SharedFile(name)
    if is_connect(spark):
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, name))
            spark.addArtifacts(str(path), archive=is_archive, file=not is_archive)
    else:
        from pyspark import SparkFiles

        # Any later task of any job may fetch it, so it goes in a folder that Spark itself removes.
        write(path := Path(tempfile.mkdtemp(dir=SparkFiles.getRootDirectory()), name))
        (spark.sparkContext.addArchive if is_archive else spark.sparkContext.addFile)(path.as_uri())
    names.add(name)
    return SharedFile(name)


def own_folder() -> Path:
    """Spark's folder for this driver or executor, which Spark removes even if this process is killed."""
    from pyspark import SparkFiles

    return Path(SparkFiles.getRootDirectory())


def temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(dir=own_folder())


class JobGroup:
    """Our jobs in a session that others use too. Its caches and running jobs end when it does."""

    def __init__(self, spark: SparkSession, stack: ExitStack) -> None:
        self.spark, self._stack, self._tag = spark, stack, f"well-spark-{uuid.uuid4().hex}"
        context: Any = None if is_connect(spark) else spark.sparkContext
        self._cancel: Callable[[str], object]
        add, remove, self._cancel = (
            (context.addJobTag, context.removeJobTag, context.cancelJobsWithTag)
            if context
            else (spark.addTag, spark.removeTag, spark.interruptTag)
        )
        add(self._tag)
        stack.callback(remove, self._tag)

    def cancel(self) -> None:
        self._cancel(self._tag)

    def keep(self, rows: DataFrame) -> DataFrame:
        """Computes rows once, for several uses."""
        level = rows.storageLevel
        if not (level.useMemory or level.useDisk):  # if the caller has cached them, they must stay cached
            self._stack.callback(rows.persist().unpersist)
        return rows

    def share(self, array: np.ndarray) -> SharedFile:
        """Shares an array as a file that a host's tasks map into memory. A broadcast would copy it for each."""
        if is_one_process(self.spark):
            path = Path(self._stack.enter_context(temporary_folder()), "rows.npy")
            np.save(path, array)
            return SharedFile(str(path))
        digest = hashlib.sha256(np.ravel(array).data).hexdigest()[:20]
        return send(self.spark, f"{digest}-{'x'.join(map(str, array.shape))}.npy", lambda path: np.save(path, array))

    def in_thread(self, work: Callable[[], Result]) -> Callable[[], Result]:
        """Wraps `work` for another thread, so that its jobs get this thread's tags and scheduler pool."""
        if IS_SPARK_3 and not is_connect(self.spark):
            return pyspark.inheritable_thread_target(work)
        return pyspark.inheritable_thread_target(self.spark)(work)


@contextmanager
def job_group(spark: SparkSession) -> Iterator[JobGroup]:
    check_version(spark)
    with ExitStack() as stack:
        group = JobGroup(spark, stack)
        try:
            yield group
        except BaseException as error:
            group.cancel()  # an interrupted job would go on
            if refusal := raised_in_task(str(error)):
                raise refusal from None
            raise
