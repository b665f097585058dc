"""What training leaves for users: the detectors, and the tables beside them."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from well_spark.artefacts.job import Artefact, Build, Job, Nothing, Source
from well_spark.core.formats import npz
from well_spark.learning.arrays import Ints
from well_spark.learning.label_model.model import Observed, before_answers
from well_spark.learning.label_model.verdicts import ENOUGH, REMEDIES
from well_spark.learning.metrics import Iteration
from well_spark.model.detectors import to_files
from well_spark.stages.judge.labels import JUDGE_LABELS, load_judge_labels
from well_spark.stages.judge.rounds import Rounds
from well_spark.stages.match.concepts import CONCEPTS
from well_spark.stages.match.labels import LABELS
from well_spark.stages.pool.stage import DESCRIBED
from well_spark.stages.train.fits import FITS, unnested
from well_spark.stages.train.negative_sample import NEGATIVE_SAMPLE, load_sample
from well_spark.stages.train.store import fits_in
from well_spark.stages.train.text_embeddings import TEXT_EMBEDDINGS, text_embeddings_of
from well_spark.storage.tables import read_whole
from well_spark.storage.task_files import write_here
from well_spark.text.tokens import spans
from well_spark.training.assembly import Assembly, Trained
from well_spark.training.task import bulk_note, trained_of

BASES_FILE = "detectors.npz"


def trained_in(job: Job) -> list[Trained]:
    found = {row["concept"]: trained_of(row) for row in fits_in(job.folder(FITS), *Trained._fields)}
    return [found[name] for name in job.about(FITS).concepts]


def _detectors(job: Build[Nothing]) -> Nothing:
    fits, trained = job.about(FITS), trained_in(job)
    sample, group_of = load_sample(job), {concept.name: concept.group for concept in job.read(CONCEPTS)}
    assembly = Assembly(
        sample.preprocessing, sample.negative_sample, text_embeddings_of(job), group_of, not job.about(LABELS).given
    )
    if job.has(JUDGE_LABELS):
        trained = Rounds(trained, sample.negative_sample, job.about(JUDGE_LABELS).model).corrected(
            load_judge_labels(job)
        )
    detectors = assembly.detectors(trained, fits.skipped, fits.features, fits.method)
    for name, file in to_files(detectors).items():
        (job.draft / name).write(file)
    job.key, records = detectors.digest, detectors.catalogue.concepts
    job.notes += filter(None, [bulk_note(fits_in(job.folder(FITS), "bulk", "bulk_id"))])
    job.facts["groups"] = len(detectors.groups)
    job.facts["from_meaning_alone"] = sum(one.rests_on == ["meaning"] for one in records)
    job.facts |= {verdict.replace(" ", "_"): sum(one.verdict == verdict for one in records) for verdict in REMEDIES}
    if estimates := [one.precision for one in records if one.precision and one.matches >= ENOUGH]:
        job.facts["label_precision"] = float(np.mean(estimates))
    return Nothing()


def _bases(job: Build[Nothing]) -> Nothing:
    """Each detector and its line before any human label, for a review."""
    found = {row["concept"]: row for row in fits_in(job.folder(FITS), "base", "observed")}
    rows = [found[name] for name in job.about(FITS).concepts]
    observed = [Observed.from_numbers(row["observed"]) for row in rows]
    model = before_answers(observed)
    arrays = {"weights": np.array([row["base"] for row in rows]), "posterior": np.array(model.posterior)}
    arrays |= {"is_visible": model.is_visible, "observed": np.array([row["observed"] for row in rows])}
    (job.draft / BASES_FILE).write(npz(**arrays))
    return Nothing()


def _history(job: Job) -> Iterator[pa.Table]:
    for fits in read_whole(job.folder(FITS), ["concept", "stopped_at", "history"]):
        points, iteration = unnested(fits, {"history": "point"}), _places(fits["history"])
        chosen = iteration == np.repeat(fits["stopped_at"], pc.list_value_length(fits["history"]))
        values = dict(zip(Iteration._fields, points["point"].flatten(), strict=True))
        yield pa.table({"concept": points["concept"], "iteration": iteration, **values, "chosen": chosen})


def _missing(job: Job) -> Iterator[pa.Table]:
    """Unmatched sampled items that look like the concept."""
    names = {"missing_rows": "row", "missing_scores": "score", "missing_probabilities": "probability"}
    return _with_ids(job, (unnested(fits, names) for fits in read_whole(job.folder(FITS), ["concept", *names])))


def _questions(job: Job) -> Iterator[pa.Table]:
    asked = (
        unnested(fits, {"questions": "row"}).append_column("rank", pa.array(_places(fits["questions"]) + 1))
        for fits in read_whole(job.folder(FITS), ["concept", "questions"])
    )
    return _with_ids(job, asked)


def _places(lists: pa.ChunkedArray) -> Ints:
    """Of each entry in its list."""
    lengths = pc.list_value_length(lists).to_numpy()
    return spans(np.zeros_like(lengths), lengths).astype(np.int32)


def _with_ids(job: Job, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """In place of their `row` in the negative sample."""
    sample = load_sample(job)
    for table in (one.filter(~np.isin(one["row"], sample.stale)) for one in tables):
        yield table.drop_columns("row").add_column(0, "id", sample.items["id"].take(table["row"]))


def _of_fits(name: str, make: Callable[[Build[Nothing]], Nothing], *more: Source) -> Artefact[Nothing]:
    return Artefact(name, "train", make, Nothing, (FITS, NEGATIVE_SAMPLE, *more), when=FITS.when)


def _table(name: str, tables: Callable[[Job], Iterator[pa.Table]]) -> Artefact[Nothing]:
    def make(job: Build[Nothing]) -> Nothing:
        write_here(tables(job), job.draft)
        return Nothing()

    return _of_fits(name, make)


DETECTORS = _of_fits("detectors", _detectors, LABELS, CONCEPTS, TEXT_EMBEDDINGS, DESCRIBED, JUDGE_LABELS)
BASES, HISTORY = _of_fits("_work/before_marks", _bases), _table("history", _history)
MISSING, QUESTIONS = _table("missing", _missing), _table("questions", _questions)
