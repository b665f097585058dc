"""The judge's answers that training may use, with their items' projected features."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from well_spark.artefacts.job import Artefact, Build, Input, Job
from well_spark.core.formats import arrays_in, fingerprint, npz
from well_spark.dataframes.cluster import collect_ids, from_arrow, rows_in
from well_spark.dataframes.sampling import in_share
from well_spark.inputs.trusted_file import Pair
from well_spark.learning.video.bags import Bags
from well_spark.model.vectors import unpack
from well_spark.stages.ingest.pairs import HUMAN_LABELS
from well_spark.stages.judge.answers import Answer, answers_of
from well_spark.stages.judge.rounds import JudgeLabels
from well_spark.stages.match.items import ITEMS
from well_spark.stages.pool.stage import FEATURES, TIMELINES
from well_spark.stages.train.negative_sample import NEGATIVE_SAMPLE, load_sample
from well_spark.stages.train.population import learnable
from well_spark.stages.train.projected import PROJECTED, projected_features
from well_spark.storage.tables import Table
from well_spark.text.concepts import name_key
from well_spark.training.sample import Sample

_FILE = "heard.npz"


def human_labels_on(job: Job, ids: Iterable[str]) -> dict[Pair, tuple[bool, bool]]:
    """Returns these items' human labels, each with whether it answers a spot check."""
    if not job.has(HUMAN_LABELS):
        return {}
    table = Table(job.folder(HUMAN_LABELS), ["id", "concept", "label", "is_check"])
    rows = rows_in(table.take(iter, pa.array({*ids}, pa.string())))
    return {(row["id"], name_key(row["concept"])): (row["label"], row["is_check"]) for row in rows}


def trainable(answers: Iterable[Answer]) -> list[Answer]:
    return [one for one in answers if one.kind == "question" and one.label is not None]


def judge_labels_of(job: Job, sample: Sample, answers: Sequence[Answer]) -> dict[str, JudgeLabels]:
    """Groups the answers by concept. Only answers on current training items count."""
    ids = {one.id for one in answers}
    features, human_labels = _features_of(job, sample, ids), human_labels_on(job, ids)
    found: dict[str, list[tuple[Bags, float, int]]] = {}
    for one in sorted(answers, key=lambda one: one.id):
        label, is_check = human_labels.get((one.id, name_key(one.concept)), (None, False))
        if one.id in features and not is_check:
            found.setdefault(one.concept, []).append(
                (features[one.id], one.says, 0 if label is None else 2 * label - 1)
            )
    columns = {name: list(zip(*own, strict=True)) for name, own in sorted(found.items())}
    return {
        name: JudgeLabels(Bags.joined(own), np.array(says), np.array(known))
        for name, (own, says, known) in columns.items()
    }


def _features_of(job: Job, sample: Sample, ids: set[str]) -> dict[str, Bags]:
    negative_sample, positions = sample.negative_sample, zip(*sample.current.to_pydict().values(), strict=True)
    rows = {item: negative_sample.take(np.array([at])) for item, at in positions if item in ids}
    if outside := [*ids - rows.keys()]:  # they were in an earlier negative sample
        items = in_share(learnable(job), job.config.train.share, job.config.seed)
        wanted = from_arrow(job.spark, pa.table({"id": outside}))
        kept = collect_ids(items.join(wanted, "id", "semi"))
        is_timed = len(negative_sample.starts) > 0
        table = projected_features(job, sample.preprocessing, is_timed, sample.segments)
        for batch in table.take(iter, kept, job.scratch):
            some = unpack(batch["vector"], negative_sample.width)
            some = some if is_timed else Bags(some.rows)
            rows |= {item: some.take(np.array([at])) for at, item in enumerate(batch["id"].to_pylist())}
    return rows


class JudgeLabelsDetails(BaseModel):
    model: str
    concepts: list[str]


def _make(job: Build[JudgeLabelsDetails]) -> JudgeLabelsDetails:
    assert job.config.judge
    labels = judge_labels_of(job, load_sample(job), job.read(_ANSWERS))
    arrays = {f"{at} {part}": array for at, one in enumerate(labels.values()) for part, array in enumerate(_flat(one))}
    (job.draft / _FILE).write(npz(**arrays))
    made = JudgeLabelsDetails(model=job.config.judge.model, concepts=[*labels])
    job.key = fingerprint(made, [hashlib.sha256(array.tobytes()).hexdigest() for array in arrays.values()])
    return made


def _flat(labels: JudgeLabels) -> list[np.ndarray]:
    return [*labels.rows, labels.says, labels.known]


def load_judge_labels(job: Job) -> dict[str, JudgeLabels]:
    arrays, found = arrays_in((job.folder(JUDGE_LABELS) / _FILE).read()), {}
    for at, name in enumerate(job.about(JUDGE_LABELS).concepts):
        rows, starts, spans, says, known = (arrays[f"{at} {part}"] for part in range(5))
        found[name] = JudgeLabels(Bags(rows, starts, spans), says, known)
    return found


_ANSWERS = Input("judge's answers", lambda job: trainable(answers_of(job)))
_KEYS = ("judge.model", "train.share", "train.segments", "seed")
JUDGE_LABELS: Artefact[JudgeLabelsDetails] = Artefact(
    "_work/answers",
    None,
    _make,
    JudgeLabelsDetails,
    (_ANSWERS, HUMAN_LABELS, NEGATIVE_SAMPLE, PROJECTED, ITEMS, FEATURES, TIMELINES, *_KEYS),
    when=lambda job: job.config.judge and not job.config.detectors,
)
