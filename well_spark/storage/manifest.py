"""The record beside each stored artefact: what it was made from, and what happened."""

from typing import Any

from pydantic import BaseModel, field_serializer

from well_spark.core.formats import FORMAT_VERSION
from well_spark.core.redaction import redact

MANIFEST = "_well_spark.json"  # Parquet readers pass over names that start with an underscore


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    key: str = ""  # changes when the content may have
    made_from: dict[str, str] = {}  # a fingerprint of each setting and input
    needs: dict[str, str] = {}  # the key of each artefact that it read
    files: list[str] = []  # the relative paths of a table's Parquet files; any others belong to a running update
    retry: str | None = None  # why it is to be made again, even if nothing changes
    facts: dict[str, float] = {}  # for the summary and MLflow
    notes: list[str] = []  # for the user; repeated by each run while the artefact is current
    details: dict[str, Any] = {}  # for later stages, which read them as the artefact's own type

    @field_serializer("notes")
    def _without_credentials(self, notes: list[str]) -> list[str]:
        return [redact(note) for note in notes]
