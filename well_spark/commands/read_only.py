"""`duplicates` and `review`, which take no lock on the output."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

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


def review_lines(config: Config, port: int) -> Iterator[str]:
    from well_spark.ui.review.server import serve
    from well_spark.ui.review.session import ReviewSession  # the other commands have no use for Flask

    with reading_job(config) as job:
        yield from serve(ReviewSession(job), port)
