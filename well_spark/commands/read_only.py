"""`check`, `duplicates` and `review`, which take no lock on the output."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa

from well_spark.artefacts.job import Job
from well_spark.artefacts.sources import check_sources
from well_spark.commands.check import check
from well_spark.config.schema import Config
from well_spark.media.devices import device_setting
from well_spark.pipeline.reading import reading_job, writable
from well_spark.pipeline.session import lazy_session
from well_spark.pipeline.sharing import check_shared
from well_spark.pipeline.steps import allowed_steps, inputs_of
from well_spark.query.export import refuse_input
from well_spark.query.results import Results
from well_spark.query.user_tables import check_format, write_table
from well_spark.stages.ingest.found import with_found
from well_spark.storage.output import Output


def check_lines(config: Config) -> Iterator[str]:
    inputs = inputs_of(config, allowed_steps(config))
    with lazy_session(config) as session, writable(session, session.at(config.output)) as root:
        check_sources(config, session, inputs)
        # It stays until the next check, since messages point to the rows that were set aside there.
        (apart := Output(root / "_work/check", lambda: None)).root.delete()
        try:
            session.once_started(partial(check_shared, config, session, inputs, apart.scratch))
            with device_setting(config.extract.device):
                for subject, found in check(with_found(Job(config, session, apart))):
                    yield f"{subject:<10}{found}"
        finally:
            apart.tidy()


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
