"""Which columns each input has, and how they are found under the names that people give them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from well_spark.core.errors import InputError
from well_spark.text.settings import TEXT_FIELDS

# As Hugging Face's image folders name them.
_IMAGE_FOLDER, _CAPTIONS = {"id": "file_name"}, (("description", "text"), ("description", "caption"))
OWN = "columns"  # the column that maps the file's own column names to their cells, as text


@dataclass(frozen=True)
class Columns:
    key: str  # the config section
    required: tuple[str, ...]
    any_of: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    keeps_own: bool = False  # whether all of the file's columns are kept, in OWN

    @property
    def names(self) -> tuple[str, ...]:
        return self.required + self.any_of + self.optional

    def positions(self, header: Sequence[str], renamed: Mapping[Any, str]) -> dict[str, list[int]]:
        """Returns the indices in the header of each wanted column that it has."""
        folded = [fold(cell) for cell in header]
        if "id" not in (*folded, *renamed) and "file_name" in folded:
            captions = {name: own for name, own in _CAPTIONS if own in folded and name not in folded}
            renamed = {**_IMAGE_FOLDER, **captions, **renamed}
        if "uploader" not in (*folded, *renamed) and "user" in folded:
            renamed = {"uploader": "user", **renamed}
        indices = {
            name: [at for at, cell in enumerate(folded) if cell == fold(renamed.get(name, name))] for name in self.names
        }
        return {name: found for name, found in indices.items() if found}

    def lacking(self, header: Sequence[str], renamed: Mapping[Any, str]) -> list[tuple[str, ...]]:
        """Returns the requirements that a header does not meet. Any one of a requirement's names would meet it."""
        found = self.positions(header, renamed)
        requirements = [(name,) for name in self.names if name in self.required or name in renamed]
        return [names for names in [*requirements, self.any_of] if names and not found.keys() & set(names)]

    def locate(self, header: Sequence[str], renamed: Mapping[Any, str], path: object) -> dict[str, int]:
        """Returns the index of each wanted column, or raises InputError if one is missing or repeated."""
        for names in self.lacking(header, renamed):
            wanted = " or ".join(f'"{renamed.get(name, name)}"' for name in names)
            present = ", ".join(cell.strip()[:40] for cell in header[:20]) or "none"
            raise InputError(
                f"{path}: no column {wanted}; its columns are: {present}. "
                f"Add it, or give its name as `{self.key}.columns.{names[0]}`."
            )
        found = self.positions(header, renamed)
        for name, indices in found.items():
            if len(indices) > 1:
                raise InputError(f'{path}: {len(indices)} columns are named "{name}". Keep one.')
        return {name: indices[0] for name, indices in found.items()}


def named_columns(header: Sequence[str]) -> dict[str, int]:
    """Returns the index of each column whose name is neither empty nor repeated."""
    counts = Counter(map(fold, header))
    return {
        cell.strip("\ufeff").strip(): at for at, cell in enumerate(header) if fold(cell) and counts[fold(cell)] == 1
    }


def fold(name: str) -> str:
    return name.strip("\ufeff").strip().lower()


METADATA = Columns("metadata", ("id",), any_of=TEXT_FIELDS, optional=("split", "uploader"), keeps_own=True)
METADATA_BESIDE_LABELS = Columns("metadata", ("id",), optional=(*TEXT_FIELDS, "split", "uploader"), keeps_own=True)
FEATURES = Columns("features", ("id", "features"), optional=("start", "end", "time"))
LABELS = Columns("labels", ("id", "concept", "score"))
TRUSTED = Columns("trusted", ("id", "concept", "label"), optional=("review_precedence",))
BAGS = Columns("candidates.bags", ("id", "candidates"), optional=("bag",))
LINKS = Columns("candidates.links", ("id", "other", "label"))
EXCLUDE = Columns("exclude", ("id",))
TRUTH = Columns("truth", ("id", "concept"), optional=("label",))
