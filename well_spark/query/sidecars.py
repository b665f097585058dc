"""Writes exported tags as XMP sidecars, in a folder tree that mirrors the media's."""

from collections import Counter
from pathlib import Path

import pyarrow as pa
from pyspark.sql import functions as F

from well_spark.artefacts.job import Job
from well_spark.core.errors import InputError
from well_spark.dataframes.cluster import Batches, rows_in
from well_spark.inputs.listing import shortened
from well_spark.media import MEDIA
from well_spark.query.user_tables import write_table
from well_spark.stages.ingest.files import FILES
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.task_files import to_driver

_MOST_BYTES = 10_000_000


def check_folder(job: Job, folder: Path) -> None:
    if not job.has(FILES):
        raise InputError("`--xmp` writes a sidecar for each file of `media`. Set that, and run `well-spark run` first.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. With `--xmp`, give a folder.")


def write_sidecars(job: Job, folder: Path, tags: Batches, schema: pa.Schema) -> str:
    """An earlier export's sidecar is replaced, or removed with its last tag. Any other file is left as it is."""
    from well_spark.media.xmp import is_our_sidecar  # it needs the `media` extra

    with (held := job.scratch.new()).filling() as local:
        write_table(local / "tags.parquet", schema, tags)
    by_item = job.spark.read.parquet(held.literal).groupBy("id")
    listed = by_item.agg(F.array_sort(F.collect_list("concept")).alias("tags"))
    relative = F.substr("file", F.lit(len(job.about(FILES).root) + 1))
    files = job.table(FILES).where(F.col("kind").isin(*MEDIA) & F.isnull("offset"))
    name = (shortened(relative) if job.config.export.short_sidecars else relative).alias("name")
    files = files.groupBy("id", name).agg(F.array_sort(F.collect_set(relative)).alias("files"))
    rows, done = files.join(listed, "id", "left").select("name", "files", "tags"), Counter[str]()
    media = job.session.at(job.about(FILES).root.removesuffix("/"))
    for row in rows_in(to_driver(rows.mapInArrow, job.scratch)):
        path = folder / f"{row['name']}.xmp"
        is_taken = path.is_symlink() or (path.exists() and not (_is_small(path) and is_our_sidecar(path.read_bytes())))
        if is_taken or ".." in Path(row["name"]).parts or Path(row["name"]).is_absolute():
            done["left"] += bool(row["tags"])
        elif content := row["tags"] and _content(row["tags"], row["files"], media, job.session.at(f"file:{folder}")):
            path.parent.mkdir(parents=True, exist_ok=True)
            (draft := path.with_name(".well-spark.draft")).write_bytes(content)
            draft.replace(path)
            done["written"] += 1
        else:
            path.unlink(missing_ok=True)
            done["unread"] += bool(row["tags"])
    remarks = {
        "left": "have another program's sidecar there, which was left as it is",
        "unread": "got none, since they or their sidecars cannot be read, and a new one would hide their keywords",
    }
    said = "".join(f". {done[key]:,} files {remark}" for key, remark in remarks.items() if done[key])
    return f"Wrote {done['written']:,} sidecars to {folder}{said}"


def _content(tags: list[str], files: list[str], media: StoragePath, folder: StoragePath) -> bytes | None:
    """Returns a sidecar with the tags and the files' existing metadata, or None if that cannot be read."""
    from well_spark.media.pictures import BrokenFile
    from well_spark.media.texts import metadata_in
    from well_spark.media.xmp import Typed, is_our_sidecar, sidecar

    stems = dict.fromkeys([*files, *(file.rpartition(".")[0] for file in files)])
    others = (root / f"{stem}.{kind}" for root in (folder, media) for stem in stems for kind in ("xmp", "XMP"))
    try:
        packets = [content for one in others if one.exists() and not is_our_sidecar(content := one.read(_MOST_BYTES))]
        typed = list[Typed]()
        for name in files:
            with (media / name).open() as file:
                own, texts = metadata_in(file)
            packets, typed = packets + own, typed + texts
        return sidecar(tags, packets, typed)
    except (BrokenFile, OSError):
        return None


def _is_small(path: Path) -> bool:
    return path.is_file() and path.stat().st_size < _MOST_BYTES
