"""What each heuristic of the matcher and the learner adds: the default's figures less those with it switched off.

python -m benchmarks.ablations [COLLECTION ...] [HEURISTIC ...]

SigLIP 2's text side needs the `media` extra, and word embeddings the `embeddings` extra.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import composed, youtube
from benchmarks.paper_comparison import VARIANTS
from benchmarks.real_data import EMBEDDED, ROWS, Arrays, features_in
from benchmarks.zero_shot import folds, text_embeddings
from well_spark.learning import precision, selection
from well_spark.learning.detector import expansion, fusion, methods, thinning
from well_spark.learning.detector.labels import Labels
from well_spark.learning.metrics import average_precision
from well_spark.learning.preprocessing import feature_sets, projection, relations
from well_spark.learning.preprocessing.feature_sets import FeatureSets
from well_spark.learning.problem import Problem
from well_spark.learning.settings import TrainSettings
from well_spark.learning.video import attention
from well_spark.learning.video.bags import Bags
from well_spark.learning.well import curriculum, pacing
from well_spark.learning.zero_shot import blending
from well_spark.text.off_topic import OFF_TOPIC_FACTOR
from well_spark.text.settings import MatchSettings
from well_spark.training import arrays as in_memory
from well_spark.training import sample as sampling
from well_spark.training.arrays import Collection
from well_spark.training.sample import Plan, Population, Sample, draw_sample
from well_spark.training.train import Outcome, train

FEW = 2000  # training items of a small collection, in which many concepts are rare
WORD_EMBEDDINGS = "Xenova/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Off:
    """How to switch one heuristic off."""

    patched: Callable[[], AbstractContextManager] = nullcontext
    needs: str | None = None  # a trait of the collections that it can act on
    preprocessing: bool = False  # whether the preprocessing must be learned anew
    settings: dict[str, Any] = field(default_factory=dict)
    relabel: Callable[[Arrays], pd.DataFrame] | None = None


@dataclass
class Trial:
    """One split of a collection. The test truth serves only to measure."""

    collection: Collection
    labels: dict[str, Labels]
    test: Bags
    truth: pd.DataFrame  # of the concepts that are measured
    traits: set[str]
    arrays: Arrays | None = None  # where the labels are matches
    settings: dict[str, Any] = field(default_factory=dict)
    patched: Callable[[], AbstractContextManager] = nullcontext
    _kept: dict[str, Any] = field(default_factory=dict)  # the default's shared step, and its rows of the test items

    def measure(self, off: Off) -> pd.Series:
        """Test mAP, and the mean F1 at the detectors' own thresholds. A concept with no detector scores by chance."""
        labels = self.arrays.known(off.relabel(self.arrays)) if off.relabel and self.arrays else self.labels
        kept = {} if off.preprocessing else self._kept

        def draw_once(plan: Plan, population: Population) -> Sample:
            if not kept:
                kept["sample"] = sample = draw_sample(plan, population)
                kept["test"] = self.test._replace(rows=sample.preprocessing.apply(self.test.rows))
            return kept["sample"]

        def train_measured(plan: Plan, *rest: Any) -> Outcome:
            """The preprocessing still learns from the labels of all concepts."""
            return train(plan._replace(concepts=[*self.truth]), *rest)

        settings = TrainSettings(**self.settings | off.settings)
        with self.patched(), off.patched(), patch.multiple(in_memory, draw_sample=draw_once, train=train_measured):
            detectors = in_memory.learn(self.collection, labels, settings, 0, os.cpu_count() or 1).detectors
        found = pd.DataFrame(detectors.weigh(kept["test"]), columns=detectors.concepts)
        scores, truth = found.reindex(columns=self.truth.columns, fill_value=0).to_numpy(), self.truth.to_numpy()
        tags = (found >= detectors.thresholds).reindex(columns=self.truth.columns, fill_value=False).to_numpy()
        f1 = 2 * (truth & tags).sum(axis=0) / (truth.sum(axis=0) + tags.sum(axis=0))
        return pd.Series({"mAP": np.mean(list(map(average_precision, truth.T, scores.T))), "F1": f1.mean()})


def trial_of(arrays: Arrays, *traits: str, **more: Any) -> Trial:
    truth = pd.DataFrame(arrays.truth[arrays.test], columns=arrays.names)
    has_text = "labels" not in arrays.sources
    return Trial(
        arrays.collection(more.pop("text_embeddings", None)),
        arrays.known(arrays.labels),
        Bags(arrays.features[arrays.test]),
        truth.loc[:, truth.any()],
        {*traits, *["text"] * has_text, *["human labels"] * ("trusted" in arrays.sources)},
        arrays if has_text else None,
        **more,
    )


def photos(row: str) -> Iterator[Trial]:
    yield trial_of(Arrays(row))


def few_photos(row: str) -> Iterator[Trial]:
    for part in range(3):
        arrays = Arrays(row)
        arrays.training &= np.cumsum(arrays.training) // FEW == part
        yield trial_of(arrays)


def with_dropout() -> Iterator[Trial]:
    yield trial_of(Arrays("graded"), settings=VARIANTS["default, with dropout"])


def two_fields() -> Iterator[Trial]:
    """No real collection has two fields of text, so generated labels of 20% precision stand for the second."""
    arrays = Arrays("strict")
    web = pd.concat([arrays.labels.assign(field=1), Arrays("uniform20").labels.assign(score=1.0, field=2)])
    web = web.drop_duplicates(["id", "concept"])
    known, fields = arrays.known(web), arrays.matrix(web, "field")[arrays.training].T.astype(int)
    labels = {name: own._replace(field=of[own.item]) for (name, own), of in zip(known.items(), fields, strict=True)}
    yield replace(trial_of(arrays), labels=labels, traits={"fields"})


def extreme_labels() -> Iterator[Trial]:
    """For each concept, the 50 training items with the highest scores and the 50 with the lowest are marked."""
    arrays = Arrays("mirflickr")
    order = np.argsort(arrays.learn()[0].score(arrays.features[arrays.training]), axis=0)
    arrays.mark(np.vstack([order[:50], order[-50:]]))
    yield trial_of(arrays, "human labels")


def embedded(row: str, with_names: bool) -> Iterator[Trial]:
    for arrays in folds(row):
        yield trial_of(arrays, "zero-shot", text_embeddings=text_embeddings(row)) if with_names else trial_of(arrays)


def speech() -> Iterator[Trial]:
    arrays = Arrays("speech")
    heard, sound = features_in(str(Path(arrays.sources["features"]).with_name("audio.npy")))
    widths = [arrays.features.shape[1], sound.shape[1]]
    arrays.features = np.hstack([arrays.features, sound[heard.get_indexer(arrays.ids)]])
    trial = trial_of(arrays, "feature sets")
    yield replace(trial, collection=replace(trial.collection, widths=widths))


def videos(right: float | None = None, related: bool = True) -> Iterator[Trial]:
    """Every twelfth concept is measured."""
    data = youtube.YouTube()
    rows, widths = np.hstack([data.pictures, data.sound]), [data.pictures.shape[1], data.sound.shape[1]]
    yield Trial(
        Collection(Bags(rows[~data.test]), widths),
        data.known(data.noisy(right) if right else data.labels),
        Bags(rows[data.test]),
        pd.DataFrame(data.truth[data.test], columns=data.names).iloc[:, :: youtube.EVERY],
        {"feature sets", "large", *["relations"] * related},
        settings={"relations": related},
    )


def sampled_videos() -> Iterator[Trial]:
    """As in a larger collection, the relations learn from only a quarter of the training items."""
    for trial in videos():
        yield replace(trial, patched=partial(patch.object, relations, "MOST_ITEMS", 10_000))


def composed_videos(throughout: bool = False) -> Iterator[Trial]:
    arrays, rng = Arrays("strict"), np.random.default_rng(0)
    tagged, _, training = composed.compose(arrays, arrays.training, rng, 4000, throughout)
    shown, _, test = composed.compose(arrays, arrays.test, rng, 4000, throughout)
    truth = pd.DataFrame(arrays.truth[shown], columns=arrays.names)
    yield Trial(*composed.training_set(arrays, tagged, training), test, truth, {"segments"})


COLLECTIONS: dict[str, Callable[[], Iterator[Trial]]] = {
    **{row: partial(photos, row) for row in ROWS},
    **{f"small {row}": partial(few_photos, row) for row in ("mirflickr", "coco")},
    "graded with dropout": with_dropout,
    "two fields": two_fields,
    "extreme labels": extreme_labels,
    **{f"{row} with names": partial(embedded, row, True) for row in ("mirflickr", "fashion", "cifar10n worst")},
    **{row: partial(embedded, row, False) for row in EMBEDDED},
    "speech": speech,
    "composed": composed_videos,
    "composed throughout": partial(composed_videos, True),
    "yt8m": videos,
    "yt8m sampled": sampled_videos,
    "yt8m20": partial(videos, 0.2),
    "yt8m unrelated": partial(videos, related=False),
}


def setting(module: object, name: str, value: object, needs: str | None = None, preprocessing: bool = False) -> Off:
    return Off(partial(patch.object, module, name, value), needs, preprocessing)


def relabelling(change: Callable[[pd.DataFrame], pd.DataFrame]) -> Off:
    return Off(needs="text", relabel=lambda arrays: change(arrays.labels))


def without(matcher: str) -> Off:
    return relabelling(lambda labels: labels[labels["matcher"] != matcher])


def unchanged(first: Any, *_: Any) -> Any:
    return first


def unconfirmed(problem: Problem, *_: Any) -> Problem:
    """Every expansion counts as a match of the concept, at its usual importance."""
    importance = problem.importance * np.where(problem.expansion > 0, expansion.IMPORTANCE, 1)
    return replace(problem, importance=importance.astype(np.float32), expansion=0 * problem.expansion)


HEURISTICS: dict[str, Off] = {
    "stems": without("stem"),
    "narrower terms": without("narrower"),
    # They are off by default, so this row's sign is the other way round.
    "no word embeddings": Off(
        needs="text", relabel=lambda arrays: arrays.matched(MatchSettings(embeddings=WORD_EMBEDDINGS))
    ),
    "off-topic matches": relabelling(
        lambda labels: labels.assign(score=labels["score"] / np.where(labels["off_topic"], OFF_TOPIC_FACTOR, 1))
    ),
    "confirming expansions": setting(expansion, "confirm_expansions", unconfirmed, "text"),
    "confirming by degrees": setting(expansion, "RAMP", 1e-6, "text"),
    "absence by text length": Off(
        partial(patch.object, sampling, "absence_of", lambda counts: np.ones(len(counts))), "text", True
    ),
    "stretch toward words": setting(projection, "STRENGTH", 0, "text", True),
    "sharpening": setting(projection, "SHARPENING", 0, preprocessing=True),
    "unit length": setting(projection, "_is_spherical", lambda kind: False, preprocessing=True),
    "search for C": Off(partial(patch.multiple, selection, LOWEST=selection.START, HIGHEST=selection.START)),
    "smaller C for missing labels": setting(selection, "SHRINK", 1),
    "pacing": setting(pacing, "SEVERITY", 0),
    "milder pacing where labels are few": setting(
        pacing, "precision", SimpleNamespace(**vars(precision) | {"recall": lambda *_, **__: 1})
    ),
    "rising C": setting(pacing, "rising_c", unchanged),
    "early stopping": setting(selection, "LEAST_TOLERANCE", 1),
    "other sense": setting(curriculum, "LEAST_Z", np.inf),
    "other sense's second test": setting(curriculum, "MOST_PRECISION", np.inf),
    "weighing fields": setting(methods, "weigh_fields", unchanged, "fields"),
    "human labels add no rows": setting(methods, "FEWEST_MATCHES", np.inf, "human labels"),
    "zero-shot blend": setting(blending, "blended", lambda problem, base, *_: base, "zero-shot"),
    "held-out scores": setting(methods, "held_out", lambda problem, kept, examples: kept),
    "weighing feature sets": setting(fusion, "PRIOR_DEVIATION", 0, "feature sets"),
    "scaling feature sets": setting(
        feature_sets,
        "FeatureSets",
        lambda parts, scales: FeatureSets(parts, 0 * scales + len(parts) ** -0.5),
        "feature sets",
        True,
    ),
    "thinning": setting(thinning, "thinned", unchanged, "large"),
    "relations": Off(needs="relations", preprocessing=True, settings={"relations": False}),
    "relations' later layers": setting(relations, "LAYERS", 1, "relations", True),
    "relations' pacing": setting(relations, "_soft_labels", lambda scores, targets: targets, "relations", True),
    "the SVM beside relations": setting(fusion, "LEAST_GAIN", np.inf, "relations"),
    "mean or best segment": setting(attention, "PEAKS", (1.0,), "segments"),
    "pacing segments": setting(attention, "AGES", (), "segments"),
    "segments as fewer negatives": setting(attention, "REDUNDANCY", 0, "segments"),
}


def gains(collection: str, heuristics: dict[str, Off]) -> pd.DataFrame:
    """Means over the collection's splits. The row `default` holds the figures themselves."""
    found = []
    for trial in COLLECTIONS[collection]():
        own = {"default": trial.measure(Off())}
        for name, off in heuristics.items():
            if off.needs is None or off.needs in trial.traits:
                own[name] = own["default"] - trial.measure(off)
        found.append(pd.DataFrame(own).T)
    return sum(found) / len(found)


def main(names: list[str]) -> None:
    if unknown := set(names) - COLLECTIONS.keys() - HEURISTICS.keys():
        raise SystemExit(f"Unknown: {sorted(unknown)}. Choose among {[*COLLECTIONS, *HEURISTICS]}.")
    heuristics = {name: HEURISTICS[name] for name in names if name in HEURISTICS} or HEURISTICS
    for collection in [name for name in names if name in COLLECTIONS] or COLLECTIONS:
        print(collection, gains(collection, heuristics).to_string(float_format="{:.4f}".format), sep="\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
