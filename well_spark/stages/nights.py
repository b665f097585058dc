"""When a run that finds new files may keep what an earlier one learned."""

import numpy as np

from well_spark.learning.profile import DRIFTED, compare, profile
from well_spark.learning.shared import Shared
from well_spark.provenance import Provenance
from well_spark.stages.job import Job
from well_spark.storage.manifest import Manifest
from well_spark.storage.pooled import first_rows, table_of

GROWN = 1.25  # times the items that a sample was drawn from
CHANGED = 0.1  # of the matches that a detector was trained with


def earlier_result(job: Job, name: str, now: Manifest) -> Manifest | None:
    """If all that has happened since is that input files were added."""
    earlier = job.output.manifest(name)
    return earlier if earlier and not job.output.redo and len(now.origins) > 1 and now.grew_from(earlier) else None


def why_redraw(job: Job, shared: Shared, drawn: Manifest, pooled: Manifest) -> str | None:
    if pooled.facts["items"] > GROWN * drawn.details["items"]:
        return f"the items have grown from {drawn.details['items']:,.0f} to {pooled.facts['items']:,.0f}"
    assert shared.profile is not None
    widths = Provenance(**pooled.details["provenance"]).widths
    folder = job.output.folder(table_of(job.output, job.config.train.segments).name)
    new = [folder / name for name in pooled.origins["features"].since(drawn.origins["features"])]
    rows = [first_rows(batch, sum(widths)) for batch in new[:: 1 + len(new) // 8]]
    if rows and compare(shared.profile, profile(np.concatenate(rows), widths)).shift > DRIFTED:
        return "the new items' features have drifted"
    return None
