"""`duplicates`, `diff` and `review`, which take no lock on the output."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa

from well_spark.config.loading import load_config
from well_spark.config.schema import Config
from well_spark.pipeline.reading import reading_job
from well_spark.query.export import refuse_input
from well_spark.query.results import Results
from well_spark.query.user_tables import check_format, write_table


def write_duplicates(config: Config, target: Path) -> str:
    check_format(target)
    with reading_job(config) as job:
        refuse_input(job, target)
        found = pa.Table.from_pandas(Results(job).duplicates(), preserve_index=False)
    write_table(target, found.schema, found.to_batches())
    return f"Wrote {len(found):,} items in {len(found['group'].unique()):,} groups to {target}"


def differences(config: Config, other: str) -> list[dict[str, Any]]:
    with ExitStack() as stack:
        ours, path = Results(stack.enter_context(reading_job(config))), Path(other).expanduser()
        theirs = Results(stack.enter_context(reading_job(load_config(path)))) if path.is_file() else other
        return list(ours.diff(theirs).to_dict("records"))


def review_lines(config: Config, port: int) -> Iterator[str]:
    from well_spark.ui.review.server import serve
    from well_spark.ui.review.session import ReviewSession  # the other commands have no use for Flask

    with reading_job(config) as job:
        yield from serve(ReviewSession(job), port)
