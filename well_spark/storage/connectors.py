"""What Spark needs to reach a store or a table format, and how Arrow gets the same access."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from py4j.protocol import Py4JError, Py4JJavaError
from pyarrow.fs import FileSystem
from pyspark.sql import SparkSession

from well_spark.core.errors import InputError
from well_spark.dataframes import cluster

_MODULES = {
    "s3a": "aws",
    "abfs": "azure",
    "abfss": "azure",
    "wasb": "azure",
    "wasbs": "azure",
    "oss": "aliyun",
    "gs": "gcp",
}
_DELTA = {
    "3.5": "2.12:3.3.2",
    "4.0": "2.13:4.0.1",
    "4.1": "4.1_2.13:4.4.1",
    "4.2": "4.2_2.13:4.4.1",
    "4.3": "4.3_2.13:4.5.0",
}
_ICEBERG = {"3.5": "3.5_2.12:1.10.0", "4.0": "4.0_2.13:1.10.0", "4.1": "4.1_2.13:1.12.0"}
_TIMEOUT_SECONDS = 200  # Arrow gives up after 3 s of silence, and a store is silent while it copies a file
# Arrow would ignore these settings.
_HADOOP_ONLY_SETTINGS = ("proxy.host", "acl.default", "create.storage.class", "accesspoint.arn")


@contextmanager
def needing_file_system(spark: SparkSession, location: str) -> Iterator[None]:
    try:
        yield
    except Py4JJavaError as error:
        if not re.search("ClassNotFound|NoClassDefFound|No FileSystem for scheme", str(error)):
            raise
        scheme, version = location.partition(":")[0], cluster.hadoop(spark)[0].util.VersionInfo.getVersion()
        remedy = "Write s3a:// in its place." if scheme in ("s3", "s3n") else "Add one with --packages or --jars."
        if scheme == "gs" and [*map(int, re.findall(r"\d+", version)[:2])] < [3, 5]:
            remedy = f"Hadoop {version} has none. Add the shaded jar of Google's gcs-connector with --jars."
        elif scheme in _MODULES:
            remedy = _options(f"org.apache.hadoop:hadoop-{_MODULES[scheme]}:{version}")
        raise InputError(f"{location}: Spark has no connector for {scheme}://. {remedy}") from None


def lacks_format(spark: SparkSession, kind: str, path: object) -> InputError:
    version = ".".join(spark.version.split(".")[:2])
    remedy = "Add its connector with --packages."
    if kind == "delta":
        remedy = _options(
            f"io.delta:delta-spark_{_DELTA.get(version, _DELTA[max(_DELTA)])}",
            "spark.sql.extensions=io.delta.sql.DeltaSparkSessionExtension",
            "spark.sql.catalog.spark_catalog=org.apache.spark.sql.delta.catalog.DeltaCatalog",
        )
    elif kind == "iceberg":
        remedy = _options(f"org.apache.iceberg:iceberg-spark-runtime-{_ICEBERG.get(version, _ICEBERG['4.1'])}")
        remedy += "" if version in _ICEBERG else f" That is its newest, for Spark 4.1, and this is Spark {version}."
    return InputError(f"{path}: Spark is not set up to read a table of {kind.title()}. {remedy}")


def _options(package: str, *settings: str) -> str:
    submit = " --conf ".join([f"--packages {package}", *settings])
    return f"Give spark-submit `{submit}`, or well-spark `{' '.join([f'spark.jars.packages={package}', *settings])}`."


def arrow_s3(system: Any, uri: str) -> FileSystem | None:
    """Arrow's access to an S3 bucket, if permanent keys suffice. A role's keys would expire during a long job."""
    if not uri.startswith("s3a://"):
        return None

    def setting(name: str) -> str:
        return str(system.getConf().getTrimmed(f"fs.s3a.{name}", ""))

    if any(map(setting, _HADOOP_ONLY_SETTINGS)):
        return None
    try:
        inner = system.getS3AInternals()
        if system.getS3EncryptionAlgorithm().getMethod():  # a credential provider may hold this setting too
            return None
        keys = inner.shareCredentials("well-spark").resolveCredentials()
        if keys.getClass().getSimpleName() != "AwsBasicCredentials":
            return None
        scheme, _, host = setting("endpoint").rpartition("://")
        arrow = plain_s3(
            access_key=keys.accessKeyId(),
            secret_key=keys.secretAccessKey(),
            region=setting("endpoint.region") or ("us-east-1" if host else inner.getBucketLocation()),
            allow_delayed_open=True,
            connect_timeout=_TIMEOUT_SECONDS,
            request_timeout=_TIMEOUT_SECONDS,
            endpoint_override=host or None,
            scheme=scheme or ("http" if setting("connection.ssl.enabled") == "false" else "https"),
        )
        arrow.get_file_info(uri.removeprefix("s3a://"))
    except (Py4JError, OSError):  # Hadoop before 3.4 shares no keys, and a store may want more than keys
        return None
    return arrow


def plain_s3(**options: Any) -> FileSystem:
    """An S3 file system that writes without `aws-chunked`, which some stores refuse.

    Only an environment variable turns that off, so unpickling the file system in a task sets it again.
    """
    from pyarrow.fs import S3FileSystem

    class Plain(S3FileSystem):
        def __reduce__(self) -> Any:
            return partial(plain_s3, **options), ()

    os.environ.setdefault("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
    return Plain(**options)
