"""The report stage. What reaches the driver grows with the number of concepts, and not with the number of items."""

import base64
import heapq
import math
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Build, Input, Job, Nothing
from well_spark.artefacts.sources import PICTURES, PictureSource
from well_spark.core.redaction import redact
from well_spark.dataframes.cluster import rows_in
from well_spark.evaluation.stage import EVALUATION, MEASURES, TAG_MEASURES, evaluation_of
from well_spark.inputs.listing import as_one
from well_spark.learning.label_model.verdicts import ENOUGH
from well_spark.learning.metrics import Iteration
from well_spark.media import MEDIA, SHARD
from well_spark.model.detectors import ConceptRecord, Detectors
from well_spark.query.explanations import Explanation, TrainingItems, explanations
from well_spark.query.withheld import NONE
from well_spark.stages.ingest.extract import KEYFRAMES
from well_spark.stages.ingest.pairs import HUMAN_LABELS
from well_spark.stages.match.concepts import CONCEPTS
from well_spark.stages.match.items import ITEMS, captions
from well_spark.stages.match.labels import LABELS, TOPICS
from well_spark.stages.pool.stage import FEATURES
from well_spark.stages.score.items import COLLECTION, MODEL, load_detectors, stored_human_labels
from well_spark.stages.score.moments import best_moments
from well_spark.stages.score.pictures import named_cells, picture_files
from well_spark.stages.score.stage import SCORES
from well_spark.stages.train.fits import FITS
from well_spark.stages.train.negative_sample import NEGATIVE_SAMPLE
from well_spark.stages.train.tables import DETECTORS, HISTORY
from well_spark.storage.filesystem import InputFile
from well_spark.storage.tables import read_table, read_whole
from well_spark.storage.task_files import write_here
from well_spark.text.words import words_of_name
from well_spark.ui.report.best import BEST, MOST_DETAILED
from well_spark.ui.report.page import Card, Concept, Item, Measured, Page, Term, render
from well_spark.ui.report.picks import PICKS, commonest_terms, pick_items

_FROM_PICKS = ("value", "plausibility", "term", "reaches", "is_tag")
_NAMES_AT_ONCE = 50_000
_CURVE_POINTS = 100_000
_MOST_EXPLAINED = 2000  # cards, the best of each section first
_MOST_COMPARISONS = 40_000_000  # of cards with training items, which take about a second
_SMALL_PICTURE = 2000  # bytes
_MOST_MOMENTS = 50  # on a card, whose bar has no room for more


def _report(job: Build[Nothing]) -> Nothing:
    if not job.has(KEYFRAMES) and (source := job.read(PICTURES)):
        _count_pictures(job, source)
    page = _page(job, load_detectors(job))
    job.facts |= {"concepts": len(page.concepts), "pictures": len(page.pictures)}
    job.draft.write(render(page).encode())
    return Nothing()


def _count_pictures(job: Job, source: PictureSource) -> None:
    items = job.table(FEATURES, "id string")
    if source.table:
        named = named_cells(source.table)
    else:
        names = (name for picture in picture_files(source.place) for name in picture.names)
        batches = iter(lambda: [*islice(names, _NAMES_AT_ONCE)], [])
        write_here((pa.table({"id": some}) for some in batches), listed := job.scratch.new())
        named = read_table(listed, "id string")
    found = items.join(named, "id", "semi").count()
    job.facts |= {"items": job.about(FEATURES).items, "items_with_pictures": found}
    if not found:
        place, example = source.table.name if source.table else source.place, items.agg(F.min("id")).collect()[0][0]
        job.notes.append(
            f"`pictures` has no image of any item in {redact(str(place))}. "
            f'Name each by the id of its item, such as "{example}".'
        )


def _picture_files(job: Job) -> InputFile | None:
    if job.config.pictures is None or job.config.pictures.table:
        return None
    return as_one(job.session.at(job.config.pictures.path), {*MEDIA, SHARD, "parquet"})


_IMAGES = Input("images", _picture_files, lambda found: found and (found.size, found.modified))
_OUTPUT_PATH = Input("output", lambda job: redact(str(job.output.root)), lambda path: None)
_NOTED = (KEYFRAMES, ITEMS, TOPICS, LABELS, FEATURES, FITS, DETECTORS, SCORES)
REPORT = Artefact(
    "report.html",
    "report",
    _report,
    Nothing,
    made_from=(
        SCORES,
        *MODEL,
        *COLLECTION,
        HISTORY,
        BEST,
        PICKS,
        CONCEPTS,
        PICTURES,
        _IMAGES,
        _OUTPUT_PATH,
        "report.pictures_mb",
        "score",
    ),
    tuning=("train.iterations",),
    optional=(EVALUATION, KEYFRAMES, TOPICS, LABELS, FITS, HUMAN_LABELS, NEGATIVE_SAMPLE),
    describes=("detectors", "scores", "evaluation.json"),
    version=5,
)


def _page(job: Job, detectors: Detectors) -> Page:
    catalogue, trained, evaluation = detectors.catalogue, job.has(DETECTORS), evaluation_of(job)
    measured = evaluation.get("concepts", {})
    concepts = {one.name: _concept(one, measured.get(one.name, {})) for one in catalogue.concepts}
    page = Page(
        output=job.read(_OUTPUT_PATH),
        method=catalogue.method,
        figures={"items": job.about(SCORES).items}
        | {name: count for name, count in job.facts.items() if name == "items_with_pictures"}
        | {name: evaluation[name] for name in (*MEASURES, *TAG_MEASURES) if name in evaluation},
        notes=[note for one in _NOTED if job.has(one) for note in job.manifest(one).notes] + job.notes,
        caveats=evaluation.get("notes", []),
        mistakes={name: evaluation.get(name, []) for name in ("confusions", "false_positives", "misses")},
        has_all_scores=not job.config.score.model_dump(exclude={"items"}, exclude_defaults=True),
        skipped=catalogue.skipped,
        aliases={one.name: one.aliases for one in job.read(CONCEPTS) if one.aliases},
        concepts=list(concepts.values()),
        items=[],
        pictures=[],
    )
    tags, least = job.about(BEST).tags, detectors.probabilities(detectors.thresholds).tolist()
    for at, concept in enumerate(concepts.values()):
        concept.least, concept.tags = round(least[at], 4), tags.get(concept.name, 0) if at < MOST_DETAILED else None
        concept.plain = None if concept.name.isascii() else " ".join(words_of_name(concept.name))
        concept.precision = concept.precision if concept.matches >= ENOUGH else None
    if len(concepts) > MOST_DETAILED:
        page.notes.append(f"Only the first {MOST_DETAILED:,} concepts have results and curves here.")
    names = pa.array(detectors.concepts[:MOST_DETAILED])
    picks = pick_items(job, len(names))
    picks = picks.append_column("column", pc.index_in(picks["concept"], names))
    picks = picks.sort_by([("place", "ascending"), ("section", "descending"), ("column", "ascending")])
    _add_cards(job, page, detectors, picks)
    if trained:
        for row in commonest_terms(job).to_pylist():
            concepts[row["concept"]].terms.append(Term(**row))
        _add_curves(job, concepts, names)
    return page


def _concept(record: ConceptRecord, measured: dict[str, Any]) -> Concept:
    if "verdict" not in measured:
        return Concept(**record.model_dump(), ap=measured.get("ap"))
    rest = record.model_dump(exclude={"verdict", "quality", "low", "high", "tag_precision", "share_found"})
    return Concept(**rest, ap=measured["ap"], measured=Measured(**measured), verdict=measured["verdict"])


def _add_cards(job: Job, page: Page, detectors: Detectors, picks: pa.Table) -> None:
    """`picks` are sorted by rank, so the best items get the pictures that the size budget allows."""
    ids = picks["id"].unique()
    described = captions(job, ids)
    page.items = [Item(id=item, **described.get(item, {})) for item in ids.to_pylist()]
    positions, pictures = {item.id: at for at, item in enumerate(page.items)}, dict[bytes, int]()
    left, moments = job.config.report.pictures_mb * 2**20 * 3 / 4, {}  # base 64 takes the other quarter
    if wanted := picks.select(["id", "column"]).slice(0, int(left / _SMALL_PICTURE)):
        pairs = [(row["id"], row["column"]) for row in wanted.to_pylist()]
        moments = best_moments(job, pairs, detectors, True, stored_human_labels(job))
    reasons = _reasons(job, detectors, picks.slice(0, _MOST_EXPLAINED))
    for row in rows_in(picks.to_batches(4096)):
        if (
            row["section"] == "missing" and row["value"] < (page.concepts[row["column"]].least or 0) - 0.01
        ):  # the value is rounded
            continue
        card = Card(item=positions[row["id"]], **{name: row[name] for name in _FROM_PICKS})
        card.why = reasons.get((row["id"], row["column"]))
        if moment := moments.get((row["id"], row["column"])):
            if (thumbnail := moment.get("thumbnail")) and thumbnail not in pictures:
                left -= len(thumbnail)
                if left >= 0:
                    pictures[thumbnail] = len(pictures)
            card.time, card.start, card.end = moment["time"], moment["start"], moment["end"]
            if card.time is not None:
                likeliest = heapq.nlargest(_MOST_MOMENTS, moment["moments"], lambda one: one["probability"])
                card.length, card.moments = moment["length"], sorted((one["start"], one["end"]) for one in likeliest)
            page.items[card.item].name = moment["file"].rpartition("/")[2] if "file" in moment else None
            card.picture = pictures.get(thumbnail or b"")
            if card.picture is not None and card.time is None and moment["file"].startswith("/"):
                page.items[card.item].file = Path(moment["file"]).as_uri()
        page.concepts[row["column"]].cards.setdefault(row["section"], []).append(card)
    page.pictures = [base64.b64encode(thumbnail).decode() for thumbnail in pictures]


def _reasons(job: Job, detectors: Detectors, picks: pa.Table) -> dict[tuple[str, int], Explanation]:
    pairs = [(row["id"], row["column"]) for row in picks.select(["id", "column"]).to_pylist()]
    training, human_labels = TrainingItems.of(job, NONE), stored_human_labels(job)
    compared = _MOST_COMPARISONS // len(training.ids) if training else 0
    found = explanations(job, pairs[compared:], detectors, human_labels)
    found |= explanations(job, pairs[:compared], detectors, human_labels, training)
    for one in found.values():
        one |= {key: round(value, 2) for key, value in one.items() if isinstance(value, float)}
        one["similar"] = [near | {"title": (near["title"] or "")[:40]} for near in one["similar"]]
    return {
        pair: {key: value for key, value in one.items() if value or key == "log_odds"} for pair, one in found.items()
    }


def _add_curves(job: Job, concepts: dict[str, Concept], names: pa.Array) -> None:
    step = math.ceil(job.config.train.iterations / max(10, _CURVE_POINTS // len(concepts)))
    wanted = pc.field("iteration").isin(range(0, job.config.train.iterations, step)) | pc.field("chosen")
    parts = (one.filter(wanted & pc.field("concept").isin(names)) for one in read_whole(job.folder(HISTORY)))
    for row in pa.concat_tables(parts).sort_by("iteration").to_pylist():
        for name in ("iteration", *Iteration._fields):
            value = float(f"{row[name]:.4g}") if math.isfinite(row[name]) else None
            concepts[row["concept"]].curves.setdefault(name, []).append(value)
