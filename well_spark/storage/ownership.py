"""Tells what well-spark wrote in an output from a user's own files of the same names."""

import re

from well_spark.core.errors import InputError
from well_spark.storage.commits import UNFINISHED
from well_spark.storage.filesystem import HIDDEN, StoragePath
from well_spark.storage.manifest import MANIFEST

TRIAL = "_work/trial"  # an empty file that identifies each folder of a comparison
# How these files begin in every release. A manifest would not show that a user has since overwritten the file.
_OPENINGS = {
    "report.html": rb"<!doctype html>.*<title>well-spark",
    "evaluation.json": rb'\{\s*"map": \S+\s*"p_at_3": \S+\s*"p_at_5": \S+\s*"p_at_10": \S+\s*"items"',
    "summary.json": rb'\{\s*"format_version": \d+,\s*"command"',
    "comparison.json": rb'\{\s*"format_version": \d+,\s*"methods"',
}
# Manifests list only Parquet files, and those of earlier releases list none, so our files are known by their names.
_OUR_FILES = re.compile(rf"part-.*\.parquet|detectors\.json|model\.json|arrays\.npz|{UNFINISHED}")
# Beside hidden files, these are left in any folder by file managers, Hadoop and object stores.
_LITTER = re.compile(r"Thumbs\.db|desktop\.ini|Icon\r|.*\$folder\$|.*\.crc", re.IGNORECASE)


def is_foreign(path: StoragePath) -> bool:
    """Whether a user's file, or a folder of them, has the name of one of our files or tables."""
    if opening := _OPENINGS.get(path.name):
        return path.exists() and (path.is_folder() or not re.match(opening, path.read(2048), re.DOTALL))
    return not (path / MANIFEST).exists() and path.has_files()


def check_no_user_files(table: StoragePath) -> None:
    """Refuses a folder of ours into which a user has put a file, since replacing the folder would delete that."""
    for path in sorted(table.names((*HIDDEN, "@eaDir"))):
        name = path.rpartition("/")[2]
        if not (_OUR_FILES.fullmatch(name) or _LITTER.fullmatch(name)):
            raise InputError(
                f"{table / path} was not written by well-spark, and would be lost when its folder is replaced. "
                f"Move it out of {table}."
            )


def is_output(folder: StoragePath) -> bool:
    """Whether well-spark has worked in this folder."""
    signs = ("_work/locks", "_work/check", "_work/readers", "_work/open_run.json", TRIAL)
    if any((folder / name).exists() for name in signs):
        return True
    has_summary = (summary := folder / "summary.json").exists() and not is_foreign(summary)
    return has_summary or any((one / MANIFEST).exists() for one in folder.children())


def refusal(path: StoragePath) -> InputError:
    return InputError(
        f"{path} was not written by well-spark, and would be replaced. Move it, or choose another `output`."
    )
