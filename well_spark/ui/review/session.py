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
from well_spark.inputs.trusted_file import Draft, Pair, Row, TrustedFile, deciding
from well_spark.query.explanations import Explanation, explanations
from well_spark.query.search import Searcher
from well_spark.stages.ingest.extract import KEYFRAMES
from well_spark.stages.judge.answers import Answer, answers_of
from well_spark.stages.match.items import captions
from well_spark.stages.score.items import stored_human_labels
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
    skipped: list[Pair] = []


class Action(BaseModel):
    """An answer or an undo. It sets its author's own labels of one item, so sending it twice changes nothing."""

    key: Name  # a time, a space and the author
    id: Name
    labels: Labels  # by concept; None removes one
    was: Labels = {}  # the other authors' labels that the page showed
    precedence: dict[Name, float | None] = {}  # an undo restores what each label had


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
        return self._preview.overview(self._checks.for_training(self.human_labels.read().human_labels))

    def show(self, view: View) -> dict[str, Any]:
        """Returns the view's cards, and the concept that their labels go to if there is only one."""
        return self.job.output.consistently(lambda: self._show(view))

    def _show(self, view: View) -> dict[str, Any]:
        with suppress(InputError):  # a run is under way, and what was read before still serves
            self._follow_runs()
        detectors, stored, summary = self._preview.detectors, self.human_labels.read(), None
        answers, human_labels = answers_of(self.job), stored.human_labels
        self._judged = {(one.id, name_key(one.concept)): one.label for one in answers if one.label is not None}
        self._judged_checks = judged_checks(answers)
        key = name_key(view.concept or "")
        if view.kind == "search" and not key and name_key(view.query or "") in detectors.columns:
            key = name_key(view.query or "")
        if key not in detectors.columns and (key or view.kind in ("questions", "judged")):
            reason = detectors.catalogue.skipped.get(view.concept or "", "Choose another concept")
            raise InputError(f'There is no detector for "{view.concept}". {reason[:1].upper()}{reason[1:]}')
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
        shown = {"concept": summary, "cards": self._cards(pairs, spans), "no_picture": self._why_no_picture()}
        return shown | self._standing(stored, (item for item, _ in pairs))

    def label(self, actions: Sequence[Action]) -> dict[str, Any]:
        """Stores the actions. Returns their items' rows, and the reason for each that was refused."""
        refusals = dict[str, str | None]()

        def revise(draft: Draft) -> None:
            # A request that was given up may arrive after the action's undo, and must not bring the label back.
            refusals.update({one.key: self._apply(one, draft) for one in actions if one.key not in self._refusals})

        stored = self.human_labels.change(revise) if actions else self.human_labels.read()
        self._refusals |= refusals
        refused = {one.key: reason for one in actions if (reason := self._refusals[one.key])}
        return {"refusals": refused} | self._standing(stored, (one.id for one in actions))

    def why(self, item: str, concept: str) -> Explanation:
        """As of the last run. The page itself shows the labels that were given since."""
        searcher, detectors = self._searcher, self._searcher.detectors
        pair = item, detectors.columns.get(name_key(concept), -1)
        pairs = [pair] if pair[1] >= 0 and pa.scalar(item) not in searcher.gone else []
        found = explanations(self.job, pairs, detectors, stored_human_labels(self.job), searcher.training_items)
        if pair not in found:
            raise InputError("This item or concept is no longer in the output. Reload the page.")
        return found[pair]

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
        """Returns the judge's answers. Those on spot checks come last, and in the order in which they count."""
        return sorted(
            (pair for pair in self._judged if pair[1] == key), key=lambda pair: self._checks.drawn.get(pair, 0)
        )

    def _group_of(self, name: str) -> tuple[str, ...]:
        """Returns the concepts of this concept's group, including itself."""
        catalogue, column = self._preview.detectors.catalogue, self._preview.detectors.columns.get(name_key(name))
        if column is None:
            return (name,)
        return tuple(catalogue.groups.get(catalogue.concepts[column].group or "", [catalogue.concepts[column].name]))

    def _apply(self, action: Action, draft: Draft) -> str | None:
        """Applies an action, or returns why not. Nobody may overrule a label that they have not seen."""
        rows, author = draft.rows_of(action.id), Row(False, 0, action.key).author
        if any(row.action == action.key for some in rows.values() for row in some):
            return None
        implied = 0 if 1 in action.labels.values() else None  # for the other members of a group
        for name in (name for one in {*map(self._group_of, action.labels)} for name in one):
            other = deciding(row for row in rows.get(name_key(name), ()) if row.author != author)
            wanted = action.labels.get(name, implied)
            if other and wanted is not None and other.label not in (wanted, action.was.get(name)):
                return f"Someone else has labelled it as {'' if other.label else 'not '}{name} meanwhile. That is kept"
        taken = [
            draft.put(action.id, name, None if label is None else bool(label), action.key, action.precedence.get(name))
            for name, label in action.labels.items()
        ]
        return None if all(taken) else "Its row in the file has a note, so the label stays. Change it, or edit the file"

    def _standing(self, stored: Draft, items: Iterable[str]) -> dict[str, Any]:
        """Returns the totals, and all rows of these items."""
        detectors, human_labels = self._preview.detectors, stored.human_labels
        records = detectors.catalogue.concepts
        rows = {
            item: [
                row._asdict() | {"concept": records[column].name, "label": int(row.label), "author": row.author}
                for key, some in stored.rows_of(item).items()
                if (column := detectors.columns.get(key)) is not None
                for row in some
            ]
            for item in items
        }
        checks = self._checks.tally(human_labels, self._judged_checks)
        return {"rows": rows, "saved": len(human_labels), "checks": checks}

    def _why_no_picture(self) -> str:
        if self.job.has(KEYFRAMES):
            return "No picture: it has no media file, or one of sound alone."
        if self.job.config.pictures:
            return "No picture: `pictures` has no readable image that is named by this id."
        return "No picture: the config names neither `media` nor `pictures`."

    def _cards(self, pairs: Sequence[Pair], spans: Mapping[str, dict[str, Any]]) -> list[dict[str, Any]]:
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
            cards[-1] |= {"judged": self._judged.get((item, key)), "rank": self._checks.drawn.get((item, key))}
            if moment.get("file"):  # a table's bytes have none
                self._files[item], cards[-1]["has_file"] = moment["file"], True
            if moment.get("thumbnail"):  # a file of sound has none
                cards[-1]["thumbnail"] = base64.b64encode(moment["thumbnail"]).decode()
        return cards
