"""The names of the folders that hold an item, as its tags: `dog/1.jpg` is tagged dog."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from well_spark.artefacts.job import Input, Job
from well_spark.storage.filesystem import StoragePath

TABLES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")  # those that are found among the media
# What cameras, phones and exports call their folders. 100APPLE holds no apples.
_STOCK = (
    r"^(\P{L}*|\d{3}[A-Z_\d]{5}|(?i:dcim|camera( roll| uploads)?|takeout|google photos|photos from \d+|"
    r"images?|photos?|pictures?|videos?|.*\.tar))$"
)
_SPLITS = r"(?i)^(train(ing)?|test(ing)?|val(id(ation)?)?|dev)([ _-]?(set|data|images|videos))?\d*$"
_CAMEL_HUMP = r"(?<=\p{Ll})(?=\p{Lu})"


def _has_no_table(job: Job) -> bool:
    config = job.config
    if config.media is None or config.labels:
        return False
    if config.metadata:
        return config.metadata.format == "subtitles" or config.metadata.path == config.media.path
    folder = job.session.at(config.media.path)
    return not any((folder / name).exists() for name in TABLES)


# A table says what the user wants to learn from, and the folders may be the truth that it is measured against.
USES_FOLDERS = Input("metadata", _has_no_table)


def is_split_up(folder: StoragePath) -> bool:
    """Whether a folder holds a test or validation split."""
    names = ("test", "val", "valid", "validation")
    return any((folder / spelling).is_folder() for name in names for spelling in (name, name.title()))


def folder_tags(path: Column, has_splits: bool) -> Column:
    """From a path below the root. A folder `train` is a class if it holds no folders and has no split beside it."""
    folders = F.split(F.regexp_replace(path, "/?[^/]*$", ""), "/")

    def is_typed(name: Column, at: Column) -> Column:
        is_split = name.rlike(_SPLITS) & ((at < F.size(folders) - 1) | F.lit(has_splits) & (at == 0))
        return ~(name.rlike(_STOCK) | is_split)

    names = F.filter(folders, is_typed)
    return F.array_union(names, F.transform(names, lambda name: F.regexp_replace(name, _CAMEL_HUMP, " ")))
