"""Which of the metadata's own columns are copied to `items/`. They may be personal, so only those that filters use."""

import os
from collections.abc import Collection
from urllib.parse import quote, unquote

from pydantic import BaseModel
from pyspark.sql import Column
from pyspark.sql import functions as F

from well_spark.artefacts.job import Input, Job
from well_spark.config.sources import MetadataSource
from well_spark.core.redaction import redact
from well_spark.inputs.columns import OWN
from well_spark.storage.output import Output

_ASKED = "_work/filter_columns"  # an empty file for each, so that readers need no lock
_SUFFIX = ".column"


class Origin(BaseModel):
    """Where a filter finds the other columns, if it has no config."""

    source: MetadataSource
    from_output: str | None = None  # its path, for a local output that is moved together with its inputs


def ask_for(output: Output, names: Collection[str]) -> None:
    for name in names:
        output.folder(f"{_ASKED}/{quote(name, safe='')}{_SUFFIX}").write(b"")


def _asked(job: Job) -> list[str]:
    """The columns that filters have used, and `split`, which `items/` holds in any case."""
    files = (one.name for one in job.output.home("items").folder(_ASKED).children() if one.name.endswith(_SUFFIX))
    return sorted({"split", *(unquote(name.removesuffix(_SUFFIX)) for name in files)})


def _origin(job: Job) -> Origin | None:
    if not (source := job.config.metadata) or source.table:
        return Origin(source=source) if source else None
    path, root = job.session.at(source.path), job.output.home("items").root
    relative = os.path.relpath(str(path), str(root)) if path.is_local and root.is_local else None
    return Origin(source=source.model_copy(update={"path": redact(str(path))}), from_output=relative)


FILTER_COLUMNS = Input("columns of filters", _asked)
ORIGIN = Input("metadata's place", _origin, lambda origin: None)  # the files' stamps have their paths


def only_columns(names: Collection[str]) -> Column:
    return F.map_filter(OWN, lambda name, _: F.lower(name).isin(*names)).alias(OWN)
