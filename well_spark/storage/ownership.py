"""Tells what well-spark wrote in an output from a user's own files of the same names."""

import re

from well_spark.core.errors import InputError
from well_spark.storage.filesystem import StoragePath
from well_spark.storage.manifest import MANIFEST

TRIAL = "_work/trial"  # is in each folder of a comparison
# How each release has begun these files. A manifest would not tell that a user has since put another in its place.
_OPENINGS = {
    "report.html": rb"<!doctype html>.*<title>well-spark",
    "evaluation.json": rb'\{\s*"map": \S+\s*"p_at_3": \S+\s*"p_at_5": \S+\s*"p_at_10": \S+\s*"items"',
    "summary.json": rb'\{\s*"format_version": \d+,\s*"command"',
    "comparison.json": rb'\{\s*"format_version": \d+,\s*"methods"',
}


def is_foreign(place: StoragePath) -> bool:
    """Whether a user's file, or a folder of them, has the name of one of our files or tables."""
    if opening := _OPENINGS.get(place.name):
        return place.exists() and (place.is_folder() or not re.match(opening, place.read(2048), re.DOTALL))
    return not (place / MANIFEST).exists() and place.has_files()


def is_output(folder: StoragePath) -> bool:
    """Whether well-spark has worked in it."""
    signs = ("_work/locks", "_work/check", "_work/readers", "_work/open_run.json", TRIAL)
    if any((folder / name).exists() for name in signs):
        return True
    has_summary = (summary := folder / "summary.json").exists() and not is_foreign(summary)
    return has_summary or any((one / MANIFEST).exists() for one in folder.children())


def refusal(place: StoragePath) -> InputError:
    return InputError(
        f"{place} was not written by well-spark, and would be replaced. Move it, or choose another `output`."
    )
