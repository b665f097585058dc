"""Chooses what a review shows, and stores the human labels that it gets."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any, Literal

import pyarrow as pa
from pydantic import BaseModel, Field

from well_spark.artefacts.job import Job
from well_spark.artefacts.sources import OWN_TRUSTED_FILE
from well_spark.config.sources import TableSource
from well_spark.core.errors import InputError
from well_spark.inputs.trusted_file import Draft, Pair, TrustedFile
from well_spark.query.search import Searcher
from well_spark.stages.judge.answers import Answer, answers_of
from well_spark.stages.match.items import captions
from well_spark.stages.score.moments import Moments, add_pictures, best_moments
from well_spark.stages.score.spot_checks import SPOT_CHECKS, judged_checks
from well_spark.stages.train.tables import BASES, DETECTORS
from well_spark.storage.filesystem import StoragePath
from well_spark.text.concepts import name_key
from well_spark.ui.review.checks import SpotChecks
from well_spark.ui.review.preview import Preview, Summary

RESULTS = 30
_SPAN = ("time", "start", "end", "moments", "length")
Name = Annotated[str, Field(min_length=1)]
Labels = dict[Name, Literal[0, 1] | None]


class View(BaseModel):
    kind: Literal["questions", "checks", "search", "judged"] = "questions"
    concept: str | None = None
    query: str | None = None
    like: list[str] = []
    where: str | None = None
    first: Pair | None = None  # a pair that must be among the cards, for an undo
    skipped: list[Pair] = []


class Step(BaseModel):
    """One answer about an item: its new `labels`, by concept, and those that the page showed before."""

    key: Name  # a step that is sent twice counts once
    id: Name
    labels: Labels
    was: Labels = {}


class ReviewSession:
    def __init__(self, job: Job) -> None:
        if job.config.detectors:
            raise InputError(
                "Stored `detectors` are not trained here, so labels cannot change them. Review their own run."
            )
        self.job, self._searcher, self._read_from = job, Searcher(job), list[object]()
        self._files, self._refusals, self._judged = dict[str, str](), dict[str, str | None](), dict[Pair, bool]()
        self._judged_checks = dict[Pair, Answer]()
        self._follow_runs()
        source = job.config.trusted or TableSource(path=str(job.output.folder(OWN_TRUSTED_FILE)))
        path = job.session.at(source.path) if job.config.trusted else job.output.folder(OWN_TRUSTED_FILE)
        self.human_labels = TrustedFile(path, source)

    def overview(self) -> list[Summary]:
        with suppress(InputError):
            self._follow_runs()
        return self._preview.overview(self._checks.for_training(self.human_labels.read()))

    def show(self, view: View) -> dict[str, Any]:
        """Returns the view's cards, and the concept that their labels go to if there is only one."""
        return self.job.output.consistently(lambda: self._show(view))

    def _show(self, view: View) -> dict[str, Any]:
        with suppress(InputError):  # a run is under way, and what was read before still serves
            self._follow_runs()
        detectors, human_labels, summary = self._preview.detectors, self.human_labels.read(), None
        answers = answers_of(self.job)
        self._judged = {(one.id, name_key(one.concept)): one.label for one in answers if one.label is not None}
        self._judged_checks = judged_checks(answers)
        key = name_key(view.concept or "")
        if view.kind == "search" and not key and name_key(view.query or "") in detectors.columns:
            key = name_key(view.query or "")
        if key not in detectors.columns and (key or view.kind in ("questions", "judged")):
            raise InputError(f'There is no detector for "{view.concept}". Reload the page.')
        skipped = {(item, name_key(name)) for item, name in view.skipped}
        gone = {*self._searcher.gone.to_pylist()}
        questions, spans = list[str](), dict[str, dict[str, Any]]()
        if key:
            rivals = {name_key(name) for name in self._group_of(key)}
            passed = {item for (item, own), shows in human_labels.items() if own == key or (shows and own in rivals)}
            passed |= {item for item, own in skipped | self._checks.asked if own == key}  # a check trains nothing
            passed |= gone
            for_training = self._checks.for_training(human_labels)
            summary, questions = self._preview.after(detectors.columns[key], for_training, passed)
        if view.kind == "search":
            hits = self._searcher.search(view.query, view.like, view.where, RESULTS, with_human_labels=False)
            spans = {hit.id: {name: getattr(hit, name) for name in _SPAN} for hit in hits}
            pairs = [(item, key) for item in spans]
        elif view.kind == "questions":
            pairs = [(item, key) for item in questions]
        else:
            listed = self._checks.drawn if view.kind == "checks" else self._to_overrule(key)
            listed = [(item, concept) for item, concept in listed if item not in gone and concept in detectors.columns]
            left = (pair for pair in listed if pair not in human_labels and pair not in skipped)
            pairs = list(islice(left, self.job.config.review.questions))
        if view.first and (first := (view.first[0], name_key(view.first[1])))[1] in detectors.columns:
            pairs = pairs if first in pairs or first[0] in gone else [first, *pairs]
        return {"concept": summary, "cards": self._cards(pairs, spans, human_labels)} | self._totals(human_labels)

    def label(self, steps: Sequence[Step]) -> dict[str, Any]:
        """Stores the steps. Returns each step's current labels, and the reason if it was refused."""
        refusals = dict[str, str | None]()

        def revise(draft: Draft) -> None:
            refusals.update({one.key: self._apply(one, draft) for one in steps if one.key not in self._refusals})

        human_labels = self.human_labels.change(revise) if steps else self.human_labels.read()
        self._refusals |= refusals
        outcomes = {
            one.key: {"refusal": self._refusals[one.key], "marks": self._labels(one.id, one.labels, human_labels)}
            for one in steps
        }
        return {"outcomes": outcomes} | self._totals(human_labels)

    def file_of(self, item: str) -> StoragePath | None:
        """Returns a shown item's file. Only the collection's own keyframes or pictures can name a path."""
        file = self._files.get(item)
        return self.job.session.at(f"file:{file}" if file.startswith("/") else file) if file else None

    def _follow_runs(self) -> None:
        keys: list[object] = [
            self.job.has(one) and self.job.manifest(one).key for one in (DETECTORS, BASES, SPOT_CHECKS)
        ]
        if keys != self._read_from:
            self._preview, self._checks = Preview(self.job, self._searcher.detectors), SpotChecks(self.job)
            self._read_from = keys

    def _to_overrule(self, key: str) -> list[Pair]:
        """Returns the judge's answers, less the spot checks, which a person must answer unbiased and in order."""
        return [pair for pair in self._judged if pair[1] == key and pair not in self._checks.asked]

    def _group_of(self, name: str) -> list[str]:
        """Returns the concepts of this concept's group, including itself."""
        catalogue, column = self._preview.detectors.catalogue, self._preview.detectors.columns.get(name_key(name))
        if column is None:
            return [name]
        return catalogue.groups.get(catalogue.concepts[column].group or "", [catalogue.concepts[column].name])

    def _labels(self, item: str, concepts: Iterable[str], human_labels: Mapping[Pair, bool]) -> dict[str, int]:
        names = {name for group in {id(one): one for one in map(self._group_of, concepts)}.values() for name in group}
        return {name: int(human_labels[pair]) for name in names if (pair := (item, name_key(name))) in human_labels}

    def _apply(self, step: Step, draft: Draft) -> str | None:
        """Applies a step, or returns why not. Nobody may overrule a label that they have not seen."""
        has_yes = 1 in step.labels.values()
        for name, label in self._labels(step.id, step.labels, draft.human_labels).items():
            if label != step.was.get(name) and label != step.labels.get(name, 0 if has_yes else label):
                return f"Someone else has labelled it as {'' if label else 'not '}{name} meanwhile. That is kept"
        taken = [
            draft.put(step.id, name, None if label is None else bool(label)) for name, label in step.labels.items()
        ]
        return None if all(taken) else "Its row in the file has a note, so the label stays. Change it, or edit the file"

    def _totals(self, human_labels: Mapping[Pair, bool]) -> dict[str, Any]:
        return {"saved": len(human_labels), "checks": self._checks.tally(human_labels, self._judged_checks)}

    def _cards(
        self, pairs: Sequence[Pair], spans: Mapping[str, dict[str, Any]], human_labels: Mapping[Pair, bool]
    ) -> list[dict[str, Any]]:
        """A search's hits have their own moments, in `spans`. Other items are shown where their concept fits best."""
        detectors = self._preview.detectors
        columns = [(item, detectors.columns.get(key, 0)) for item, key in pairs]
        moments: Moments = {(item, column): spans[item] for item, column in columns if item in spans}
        if moments:
            add_pictures(self.job, moments, display=True)
        if others := [pair for pair in columns if pair not in moments]:
            moments |= best_moments(self.job, others, detectors, display=True)
        described, cards = captions(self.job, pa.array({item for item, _ in pairs}, pa.string())), []
        for item, key in pairs:
            moment = moments[item, detectors.columns.get(key, 0)]
            card = {"id": item, "concept": detectors.concepts[detectors.columns[key]] if key else None}
            cards.append(card | described.get(item, {}) | {name: moment[name] for name in _SPAN})
            cards[-1] |= {"marks": self._labels(item, [key], human_labels), "judged": self._judged.get((item, key))}
            if "file" in moment:
                self._files[item] = moment["file"]
            if moment.get("thumbnail"):  # a file of sound has none
                cards[-1]["thumbnail"] = base64.b64encode(moment["thumbnail"]).decode()
        return cards
