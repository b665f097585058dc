"""The record in each stored folder: its format, what it was made from, and what happened."""

from typing import Any

from pydantic import BaseModel, Field, field_serializer

from well_spark.formats import FORMAT_VERSION
from well_spark.redaction import redact

MANIFEST = "_well_spark.json"  # Parquet readers pass over names that start with an underscore


class Origin(BaseModel):
    """Of a table that can grow: all else that it depends on, and the batches or files that it covers."""

    settings: str
    parts: list[str]

    def since(self, earlier: "Origin") -> list[str]:
        return sorted({*self.parts} - {*earlier.parts})


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    key: str = ""  # the fingerprint of the inputs and settings
    origins: dict[str, Origin] = {}  # of this table and those that it was made from, by their names
    facts: dict[str, float] = {}
    notes: list[str] = []  # what the user should know, said again when the stage is skipped
    details: dict[str, Any] = {}  # what later stages need to know
    fresh: bool = Field(default=False, exclude=True)  # made by this run

    @field_serializer("notes")
    def _without_credentials(self, notes: list[str]) -> list[str]:
        return [redact(note) for note in notes]

    def grew_from(self, earlier: "Manifest") -> bool:
        """Whether all that has happened since is that input files were added."""
        return self.origins.keys() == earlier.origins.keys() and all(
            origin.settings == earlier.origins[name].settings and {*earlier.origins[name].parts} <= {*origin.parts}
            for name, origin in self.origins.items()
        )

    def absorb(self, other: "Manifest") -> None:
        self.facts |= other.facts
        self.notes += other.notes
