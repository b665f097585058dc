from pyspark.sql import Column
from pyspark.sql import functions as F

from well_spark.core.hashing import UPLOAD_KEYS, keys_of, xxhash64  # noqa: F401


def key_of(text: Column) -> Column:
    """Null where there is no text."""
    return F.when(text != "", F.xxhash64(text))
