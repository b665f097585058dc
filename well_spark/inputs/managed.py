"""Delta tables, Iceberg tables and tables in Spark's catalog. Each is read at its current version."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from well_spark.config.sources import FeatureSource, MediaSource, TableSource
from well_spark.core.errors import InputError, RunError
from well_spark.core.formats import fingerprint
from well_spark.dataframes.cluster import metadata_columns
from well_spark.storage.connectors import lacks_format
from well_spark.storage.filesystem import InputFile, StoragePath, as_literal
from well_spark.storage.locations import Session

_LOGS = {"delta": "_delta_log", "iceberg": "metadata", "hudi": ".hoodie"}
_NOT_SET_UP = "DATA_SOURCE_NOT_FOUND|ClassNotFound|Failed to find.*data source|DELTA_CONFIGURE_SPARK_SESSION"
# The columns that give a row's data file and position: Iceberg's, and those of Delta and Spark's own tables.
_OF_ICEBERG = ("_file", "_pos")
_OF_FILE = ("_metadata.file_path", "_metadata.file_modification_time")  # all that Delta gives without deletion vectors
_ROW_LOCATORS = (_OF_ICEBERG, (_OF_FILE[0], "_metadata.row_index", _OF_FILE[1]), _OF_FILE)


@dataclass(frozen=True)
class ManagedTable(InputFile):
    """One data file of a table, or a whole table that names no files. `modified` changes with its live rows."""

    name: str = ""
    part: str = ""
    mapping: str = ""  # changes whenever a Delta table with column mapping gets a new column
    rows: DataFrame = field(kw_only=True, compare=False)  # of the whole table

    @property
    def is_path(self) -> bool:
        """Whether the table is named by its path, and not in a catalog."""
        return self.name == str(self.path)

    @property
    def in_spark(self) -> list[str]:
        return [f"{self.name} ({self.part})" if self.part else self.name]


def managed_table(session: Session, source: TableSource | FeatureSource | MediaSource, key: str) -> list[InputFile]:
    """Returns the table's parts, or none if the source is no managed table."""
    if source.table:
        rows = _opened(session.spark, None, source.table, key)
        return _parts(session.at("file:/"), source.table, rows, _column_mapping(rows, source.table))
    folder = session.at(source.path)
    table_format = source.format if source.format in _LOGS else _format_of(folder)
    if table_format is None:
        _refuse_part(folder, key)
        return []
    rows = _opened(session.spark, table_format, folder.uri, key)
    mapping = _column_mapping(rows, f"delta.`{folder.uri.replace('`', '``')}`") if table_format == "delta" else ""
    return _parts(folder, str(folder), rows, mapping)


def _column_mapping(rows: DataFrame, table: str) -> str:
    """With column mapping, the names in the data files are not the table's, and a name may pass to a new column."""
    if _row_locators(rows) in ((), _OF_ICEBERG):
        return ""
    # Delta's parser takes no parameters. Spark has already parsed a catalog's name as an identifier.
    properties = rows.sparkSession.sql(f"SHOW TBLPROPERTIES {table}").collect()
    return next((value for key, value in properties if key == "delta.columnMapping.maxColumnId"), "")


def _row_locators(rows: DataFrame) -> tuple[str, ...]:
    # Hudi changes a data file's rows in logs beside it.
    hidden = set() if "_hoodie_commit_time" in rows.columns else metadata_columns(rows) - {*rows.columns}
    return next((names for names in _ROW_LOCATORS if {*names} <= hidden), ())


def _parts(
    path: StoragePath, name: str, rows: DataFrame, mapping: str, locators: tuple[str, ...] = ()
) -> list[InputFile]:
    """A data file never changes, but rows may be deleted from it. Finding those that are left reads no column."""
    found = []
    if locators := locators or _row_locators(rows):
        each = F.xxhash64(*locators)
        digests = F.xxhash64(F.max(each), F.count("*")) if locators == _OF_FILE else F.bit_xor(each)
        found = rows.groupBy(locators[0]).agg(digests).collect()
    columns = (rows.dtypes, mapping) if mapping else rows.dtypes
    return [
        ManagedTable(path, 1, int(fingerprint(columns, digest), 16), name=name, part=part, mapping=mapping, rows=rows)
        for part, digest in sorted(map(tuple, found)) or [("", _digest(rows))]
    ]


def rows_holding(parts: Sequence[ManagedTable]) -> DataFrame:
    """Returns as few rows as possible that include these parts. Neither Delta nor Iceberg skips files by name."""
    first, locators = parts[0], _row_locators(parts[0].rows)
    with suppress(PySparkException, Py4JJavaError):  # as for a branch, an expired snapshot or a file that is no Parquet
        fewer = (_appended if locators == _OF_ICEBERG else _data_files)(parts) if first.part else None
        # These shortcuts miss deleted rows and renamed columns, which the parts' digests reveal.
        if fewer is not None and {*parts} <= {*_parts(first.path, first.name, fewer, first.mapping, locators)}:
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
    """Reads the parts as plain Parquet, unless they are the whole table. Partition columns come from folder names."""
    rows, files = parts[0].rows, [unquote(one.part) for one in parts]
    if parts[0].mapping or len(files) >= len(rows.inputFiles()):
        return None
    options = {"basePath": re.sub(r"(/[^/]*=[^/]*)*/[^/]*$", "", files[0]), "mergeSchema": "true"}
    return rows.sparkSession.read.options(**options).parquet(*map(as_literal, files)).select(*rows.columns)


def rows_of_parts(parts: Sequence[ManagedTable], rows: DataFrame, columns: Sequence[Column]) -> DataFrame:
    """Selects these columns, and `file`, from the result of `rows_holding`."""
    first = parts[0]
    if not first.part:
        return rows.select(*columns, F.lit(first.name).alias("file"))
    part = F.col(_row_locators(rows)[0])
    file = F.concat(F.lit(f"{first.name} ("), part, F.lit(")")).alias("file")
    return rows.where(part.isin([one.part for one in parts])).select(*columns, file)


def check_unchanged(files: Sequence[InputFile]) -> None:
    """Call this after reading. A concurrent compaction or delete takes rows out of the parts that were listed."""
    first = files[0] if files else None
    if (
        isinstance(first, ManagedTable)
        and first.part
        and {*files} - {*_parts(first.path, first.name, first.rows, first.mapping)}
    ):
        raise RunError(f"{first.name}: changed while it was read. Run again.")


def _format_of(folder: StoragePath) -> str | None:
    if not folder.is_folder():  # HDFS may refuse to look below a file
        return None
    has = (table_format for table_format, log in _LOGS.items() if (folder / log).is_folder())
    return next((table_format for table_format in has if table_format != "iceberg" or _has_iceberg_log(folder)), None)


def _has_iceberg_log(folder: StoragePath) -> bool:
    return any(uri.endswith(".metadata.json") for uri, *_ in (folder / "metadata").walk((".",)))


def _refuse_part(path: StoragePath, key: str) -> None:
    """Refuses a path inside a managed table, because its files hold deleted rows too."""
    above = re.sub(r"(/data)?(/[^/]*[=*][^/]*)*(/[^/]*\.parquet)?$", "", path.uri)
    if above != path.uri and above.count("/") > 2 and (table_format := _format_of(table := path.at(above))):
        raise InputError(f"{path} is a part of the {table_format.title()} table {table}. Set `{key}.path` to that.")


def _opened(spark: SparkSession, table_format: str | None, name: str, key: str) -> DataFrame:
    try:
        return spark.read.format(table_format).load(name) if table_format else spark.read.table(name)
    except (PySparkException, Py4JJavaError) as error:
        message = str(error.java_exception if isinstance(error, Py4JJavaError) else error)
        if re.search(f"{_NOT_SET_UP}|Cannot find catalog plugin", message):
            found = re.search("delta|iceberg|hudi", message.lower())
            raise lacks_format(spark, table_format or (found[0] if found else "this kind"), name) from None
        remedy = "name it in its catalog, as" if table_format else "check the `spark.sql.catalog` settings, and"
        raise InputError(
            f"{name}: Spark cannot open it ({message.splitlines()[0][:300]}). Please {remedy} `{key}.table`."
        ) from None


def _digest(rows: DataFrame) -> int:
    """Hashes all rows. That costs a scan, but nothing else tells whether a view or a database has changed."""
    cells = [F.to_json(F.struct(rows[at])) if "map<" in kind else rows[at] for at, (_, kind) in enumerate(rows.dtypes)]
    hashes = F.xxhash64(*cells, *(cell.isNull() for cell in cells)).cast("decimal(38)")
    return int(fingerprint(rows.dtypes, str(rows.agg(F.count("*"), F.sum(hashes)).collect())), 16)
