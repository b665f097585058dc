"""Tables that are more than their files: Delta, Iceberg, and those in Spark's catalog. Each is read as it is now."""

import re
from dataclasses import dataclass, field

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from well_spark.config.sources import FeatureSource, TableSource
from well_spark.errors import InputError
from well_spark.formats import fingerprint
from well_spark.storage.connectors import lacks_format
from well_spark.storage.filesystem import InputFile, Place
from well_spark.storage.locations import Session

_LOGS = {"delta": "_delta_log/*.json", "iceberg": "metadata/*.metadata.json", "hudi": ".hoodie/hoodie.properties"}
_NOT_SET_UP = "DATA_SOURCE_NOT_FOUND|ClassNotFound|Failed to find.*data source|DELTA_CONFIGURE_SPARK_SESSION"


@dataclass(frozen=True)
class ManagedTable(InputFile):
    """Counts as one file, whose `modified` changes with the table's version."""

    name: str = ""
    rows: DataFrame = field(kw_only=True, compare=False)


def managed_table(session: Session, source: TableSource | FeatureSource, key: str) -> ManagedTable | None:
    if source.table:
        rows = _opened(session.spark, None, source.table, key)
        return ManagedTable(
            session.at("file:/"), 1, _version(session, source.table, rows), name=source.table, rows=rows
        )
    folder = session.at(source.path)
    kind = source.format if source.format in _LOGS else _kind_of(folder)
    if kind is None:
        _refuse_part(folder, key)
        return None
    version = _logged_version(folder, kind)  # first, so that a change in between is read again next time
    rows = _opened(session.spark, kind, folder.uri, key)
    return ManagedTable(folder, 1, version or _digest(rows), name=str(folder), rows=rows)


def _kind_of(folder: Place) -> str | None:
    if not folder.is_folder():  # HDFS may refuse to look below a file
        return None
    has = (kind for kind, log in _LOGS.items() if (folder / log.partition("/")[0]).is_folder())
    return next((kind for kind in has if kind != "iceberg" or _logged_version(folder, kind)), None)


def _refuse_part(place: Place, key: str) -> None:
    """Its files hold deleted rows too."""
    above = re.sub(r"(/data)?(/[^/]*[=*][^/]*)*(/[^/]*\.parquet)?$", "", place.uri)
    if above != place.uri and above.count("/") > 2 and (kind := _kind_of(table := place.at(above))):
        raise InputError(f"{place} is a part of the {kind.title()} table {table}. Set `{key}.path` to that.")


def _logged_version(folder: Place, kind: str) -> int:
    log, _, pattern = _LOGS[kind].partition("/*")
    entries = [entry for entry in (folder / log).walk((".",)) if pattern and entry[0].endswith(pattern)]
    return int(fingerprint(max(entries, key=lambda entry: (entry[2], entry[0]))), 16) if entries else 0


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


def _version(session: Session, name: str, rows: DataFrame) -> int:
    # Spark has opened the table, and so has parsed the name as nothing but a name.
    facts = {row[0]: row[1] or "" for row in session.spark.sql(f"describe extended {name}").collect()}
    if re.search(r"\.`?(branch|tag)_[^.]+$|\.`(branch|tag)_", name) or session.spark.conf.get("spark.wap.branch", None):
        return _digest(rows)  # Iceberg describes the main branch, whichever is read
    if snapshot := re.search(r"current-snapshot-id=(\d+)", facts.get("Table Properties", "")):
        return int(snapshot[1])
    if facts.get("Provider", "").lower() == "delta" and facts.get("Location"):
        return _logged_version(session.at(facts["Location"]), "delta") or _digest(rows)
    return _digest(rows)


def _digest(rows: DataFrame) -> int:
    """Costs a scan, where nothing else says whether a view or a database has changed."""
    cells = [F.to_json(F.struct(rows[at])) if "map<" in kind else rows[at] for at, (_, kind) in enumerate(rows.dtypes)]
    hashes = F.xxhash64(*cells, *(cell.isNull() for cell in cells)).cast("decimal(38)")
    return int(fingerprint(rows.dtypes, str(rows.agg(F.count("*"), F.sum(hashes)).collect())), 16)
