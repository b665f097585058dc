"""Tables that are more than their files: Delta, Iceberg, and those in Spark's catalog. Each is read as it is now."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from well_spark.config.sources import FeatureSource, TableSource
from well_spark.core.errors import InputError, RunError
from well_spark.core.formats import fingerprint
from well_spark.dataframes.cluster import metadata_columns
from well_spark.storage.connectors import lacks_format
from well_spark.storage.filesystem import InputFile, StoragePath, as_literal
from well_spark.storage.locations import Session

_LOGS = {"delta": "_delta_log", "iceberg": "metadata", "hudi": ".hoodie"}
_NOT_SET_UP = "DATA_SOURCE_NOT_FOUND|ClassNotFound|Failed to find.*data source|DELTA_CONFIGURE_SPARK_SESSION"
# The columns that tell a row's data file, and its place there: Iceberg's, and those of Delta and Spark's own tables.
_OF_ICEBERG = ("_file", "_pos")
_OF_FILE = ("_metadata.file_path", "_metadata.file_modification_time")  # Delta tells no more, unless it marks rows
_PLACES = (_OF_ICEBERG, (_OF_FILE[0], "_metadata.row_index", _OF_FILE[1]), _OF_FILE)


@dataclass(frozen=True)
class ManagedTable(InputFile):
    """One of its data files, or all of a table that tells of none. `modified` changes with the rows that count."""

    name: str = ""
    part: str = ""
    rows: DataFrame = field(kw_only=True, compare=False)  # of the whole table

    @property
    def is_path(self) -> bool:
        """And no name in a catalog."""
        return self.name == str(self.path)

    @property
    def in_spark(self) -> list[str]:
        return [f"{self.name} ({self.part})" if self.part else self.name]


def managed_table(session: Session, source: TableSource | FeatureSource, key: str) -> list[InputFile]:
    """Its parts; none, if the source is no such table."""
    if source.table:
        return _parts(session.at("file:/"), source.table, _opened(session.spark, None, source.table, key))
    folder = session.at(source.path)
    kind = source.format if source.format in _LOGS else _kind_of(folder)
    if kind is None:
        _refuse_part(folder, key)
        return []
    return _parts(folder, str(folder), _opened(session.spark, kind, folder.uri, key))


def _places(rows: DataFrame) -> tuple[str, ...]:
    # Hudi changes a data file's rows in logs beside it.
    hidden = set() if "_hoodie_commit_time" in rows.columns else metadata_columns(rows) - {*rows.columns}
    return next((names for names in _PLACES if {*names} <= hidden), ())


def _parts(place: StoragePath, name: str, rows: DataFrame, places: tuple[str, ...] = ()) -> list[InputFile]:
    """A data file never changes, but rows may be deleted from it. Finding those that are left reads no column."""
    found = []
    if places := places or _places(rows):
        each = F.xxhash64(*places)
        digests = F.xxhash64(F.max(each), F.count("*")) if places == _OF_FILE else F.bit_xor(each)
        found = rows.groupBy(places[0]).agg(digests).collect()
    return [
        ManagedTable(place, 1, int(fingerprint(rows.dtypes, digest), 16), name=name, part=part, rows=rows)
        for part, digest in sorted(map(tuple, found)) or [("", _digest(rows))]
    ]


def rows_holding(parts: Sequence[ManagedTable]) -> DataFrame:
    """The table's `rows`, or fewer that include these parts: neither Delta nor Iceberg skips a file by its name."""
    first, places = parts[0], _places(parts[0].rows)
    with suppress(PySparkException, Py4JJavaError):  # as for a branch, an expired snapshot or a file that is no Parquet
        fewer = (_appended if places == _OF_ICEBERG else _data_files)(parts) if first.part else None
        # Neither reading knows of deleted rows or of renamed columns, and the parts' digests do.
        if fewer is not None and {*parts} <= {*_parts(first.path, first.name, fewer, places)}:
            return fewer
    return first.rows


def _appended(parts: Sequence[ManagedTable]) -> DataFrame | None:
    """What has been appended to an Iceberg table with these parts, and since."""
    first, spark = parts[0], parts[0].rows.sparkSession
    table, joint = (first.path.uri, "#") if first.is_path else (first.name, ".")
    entries, snapshots = (spark.read.format("iceberg").load(table + joint + one) for one in ("entries", "snapshots"))
    own = entries.where(F.col("data_file.file_path").isin([one.part for one in parts]))
    start = snapshots.join(own, "snapshot_id", "semi").orderBy("committed_at").select("parent_id").first()
    if not start or start.parent_id is None:
        return None
    return spark.read.format("iceberg").option("start-snapshot-id", start.parent_id).load(table)


def _data_files(parts: Sequence[ManagedTable]) -> DataFrame | None:
    """As plain Parquet, unless they are the whole table. Their folders' names hold the columns of its partitions."""
    rows, files = parts[0].rows, [unquote(one.part) for one in parts]
    if len(files) >= len(rows.inputFiles()):
        return None
    options = {"basePath": re.sub(r"(/[^/]*=[^/]*)*/[^/]*$", "", files[0]), "mergeSchema": "true"}
    return rows.sparkSession.read.options(**options).parquet(*map(as_literal, files)).select(*rows.columns)


def rows_of_parts(parts: Sequence[ManagedTable], rows: DataFrame, columns: Sequence[Column]) -> DataFrame:
    """These columns of `rows_holding`, and `file`."""
    first = parts[0]
    if not first.part:
        return rows.select(*columns, F.lit(first.name).alias("file"))
    part = F.col(_places(rows)[0])
    file = F.concat(F.lit(f"{first.name} ("), part, F.lit(")")).alias("file")
    return rows.where(part.isin([one.part for one in parts])).select(*columns, file)


def check_unchanged(files: Sequence[InputFile]) -> None:
    """After reading them. A writer that compacts or deletes meanwhile takes rows out of the parts that were listed."""
    first = files[0] if files else None
    if isinstance(first, ManagedTable) and first.part and {*files} - {*_parts(first.path, first.name, first.rows)}:
        raise RunError(f"{first.name}: changed while it was read. Run again.")


def _kind_of(folder: StoragePath) -> str | None:
    if not folder.is_folder():  # HDFS may refuse to look below a file
        return None
    has = (kind for kind, log in _LOGS.items() if (folder / log).is_folder())
    return next((kind for kind in has if kind != "iceberg" or _has_iceberg_log(folder)), None)


def _has_iceberg_log(folder: StoragePath) -> bool:
    return any(uri.endswith(".metadata.json") for uri, *_ in (folder / "metadata").walk((".",)))


def _refuse_part(place: StoragePath, key: str) -> None:
    """Its files hold deleted rows too."""
    above = re.sub(r"(/data)?(/[^/]*[=*][^/]*)*(/[^/]*\.parquet)?$", "", place.uri)
    if above != place.uri and above.count("/") > 2 and (kind := _kind_of(table := place.at(above))):
        raise InputError(f"{place} is a part of the {kind.title()} table {table}. Set `{key}.path` to that.")


def _opened(spark: SparkSession, kind: str | None, name: str, key: str) -> DataFrame:
    try:
        return spark.read.format(kind).load(name) if kind else spark.read.table(name)
    except (PySparkException, Py4JJavaError) as error:
        said = str(error.java_exception if isinstance(error, Py4JJavaError) else error)
        if re.search(f"{_NOT_SET_UP}|Cannot find catalog plugin", said):
            found = re.search("delta|iceberg|hudi", said.lower())
            raise lacks_format(spark, kind or (found[0] if found else "this kind"), name) from None
        remedy = "name it in its catalog, as" if kind else "check the `spark.sql.catalog` settings, and"
        raise InputError(
            f"{name}: Spark cannot open it ({said.splitlines()[0][:300]}). Please {remedy} `{key}.table`."
        ) from None


def _digest(rows: DataFrame) -> int:
    """Costs a scan, where nothing else says whether a view or a database has changed."""
    cells = [F.to_json(F.struct(rows[at])) if "map<" in kind else rows[at] for at, (_, kind) in enumerate(rows.dtypes)]
    hashes = F.xxhash64(*cells, *(cell.isNull() for cell in cells)).cast("decimal(38)")
    return int(fingerprint(rows.dtypes, str(rows.agg(F.count("*"), F.sum(hashes)).collect())), 16)
