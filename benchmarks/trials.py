"""Every collection that has pictures and true labels, with its own labels, with none, or with generated ones."""

import os
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import well_spark
from benchmarks.real_data import DETECTORS_ONLY, Arrays, inputs
from benchmarks.zero_shot import TEXT_SIDE, folds
from well_spark import Detectors
from well_spark.learning.metrics import average_precision
from well_spark.learning.preprocessing.step import TextEmbeddings
from well_spark.model.detectors import ConceptRecord
from well_spark.text.concepts import name_key
from well_spark.training.arrays import Learned

COMMONEST = 0.12  # a larger share of the items leaves too few others for labels that are 20% right
FEWEST_JUDGED = 10  # test tags and true items, for a figure to be compared with its interval
EXTRACTED = Path(__file__).parents[1] / "out/benchmarks"
_ROWS = {"cifar10n": "cifar10n single"}
_FILLERS = "my our new old best first last small large nice quick daily weekend morning evening".split()  # noqa: SIM905


def _clips(name: str) -> Arrays:
    """The mean of each clip's keyframes. They are extracted once, which takes minutes."""
    if not (features := EXTRACTED / name / "out/features").exists():
        with tarfile.open(Path(os.environ["WELL_SPARK_DATA"], name, "media.tar")) as archive:
            archive.extractall(EXTRACTED / name / "media", filter="data")
        config = DETECTORS_ONLY | {
            "media": "media",
            "concepts": inputs(name)["concepts"],
            "extract": {"sound": False, "motion": False},
        }
        for command in ("extract", "pool"):
            well_spark(command, config, EXTRACTED / name)
    return Arrays(name, features=str(features))


def _splits(name: str) -> list[Arrays]:
    """SigLIP 2's embeddings of pictures come in three folds, and all else in its own split."""
    match name.split(", "):
        case [row, "ResNet"]:
            return [Arrays(row)]
        case ["speech"]:
            return [Arrays("speech")]
        case ["yt8m"]:
            return [Arrays("yt8m", every=12)]
        case ["ucf10" | "arid6"]:
            return [_clips(name)]
    return folds(_ROWS.get(name, name))


def family(name: str) -> str:
    """Collections of the same items."""
    return name.split()[0].strip(",").replace("strict", "mirflickr").replace("speech", "yt8m")


@dataclass
class Trial:
    """One split. Its test truth serves only to measure."""

    arrays: Arrays
    text_embeddings: TextEmbeddings | None
    measured: np.ndarray  # the concepts that count

    def learn(self) -> Learned:
        return self.arrays.learn(text_embeddings=self.text_embeddings)

    def outcomes(self, detectors: Detectors) -> pd.DataFrame:
        """A row for each measured concept that has a true test item. One without a detector ranks by chance."""
        arrays, rows = self.arrays, {}
        found = arrays.decide(detectors, arrays.test)
        parts = found.score, found.shows, found.is_tag, found.probability, found.probability_with_text
        for name, truth, is_measured in zip(arrays.names, arrays.truth[arrays.test].T, self.measured, strict=True):
            if is_measured and truth.any():
                rows[name] = {"mAP": truth.mean(), "F1": 0, "best F1": 0, "export's F1": 0}
                if (at := detectors.columns.get(name_key(name))) is not None:
                    rows[name] = _outcome(detectors.catalogue.concepts[at], truth, *(one[:, at] for one in parts))
        return pd.DataFrame(rows).T


def f1(truth: np.ndarray, tags: np.ndarray) -> float:
    return 2 * np.sum(truth & tags) / (truth.sum() + tags.sum())


def _outcome(record: ConceptRecord, truth: np.ndarray, *decided: np.ndarray) -> dict[str, float]:
    scores, shows, tags, probability, with_text = decided
    right = np.cumsum(truth[np.argsort(-scores)])
    found = {"mAP": average_precision(truth, scores), "F1": f1(truth, shows), "export's F1": f1(truth, tags)}
    found["any tags"] = tags.any()
    found["best F1"] = np.max(2 * right / (np.arange(1, len(right) + 1) + right[-1]))
    for kind, chosen in {
        "shown": shows,
        "tags": tags,
        "sure": probability >= 0.9,
        "sure tags": with_text >= 0.9,
    }.items():
        found |= {kind: chosen.sum(), f"right {kind}": truth[chosen].sum()}
    if record.tag_precision and min(tags.sum(), truth.sum()) >= FEWEST_JUDGED:
        real = {"tag_precision": truth[tags].mean(), "share_found": tags[truth].mean()}
        for figure, value in real.items():
            low, middle, high = getattr(record, figure)
            found |= {f"{figure} holds": low <= round(value, 3) <= high, f"{figure} width": high - low}
            found[f"{figure} error"] = middle - value
        found |= {"AP holds": record.low <= round(found["mAP"], 3) <= record.high}
        found |= {
            "good": record.verdict == "good",
            "right good": record.verdict == "good" and real["tag_precision"] >= 0.7,
        }
    return found


Change = Callable[[Arrays, np.random.Generator], None]


def as_given(arrays: Arrays, rng: np.random.Generator) -> None:
    """yt8m has no text, and its labels are those of its truth."""
    if not {"title", "description", "tags"} & {*arrays.metadata} and "labels" not in arrays.sources:
        arrays.sources["labels"] = arrays.sources["truth"]
        arrays.labels = arrays.table("truth").assign(score=1.0, expansion=0)


def write_titles(arrays: Arrays, named: np.ndarray, rng: np.random.Generator) -> None:
    """In place of all other text and labels."""
    names, fillers = np.array(arrays.names), rng.choice(_FILLERS, (len(named), 2))
    titles = [", ".join([*words, *names[own]]) for words, own in zip(fillers, named, strict=True)]
    arrays.metadata = arrays.metadata.assign(title=titles, description="", tags="")
    arrays.sources.pop("labels", None)


def no_text(arrays: Arrays, rng: np.random.Generator) -> None:
    arrays.metadata = arrays.metadata.assign(title="", description="", tags="")
    arrays.sources.pop("labels", None)


def generated(precision: float, recall: float = 0.6) -> Change:
    """Titles that name a concept for some of its items, and for others at random."""

    def change(arrays: Arrays, rng: np.random.Generator) -> None:
        share = arrays.truth.mean(axis=0)
        false_alarms = recall * share * (1 / precision - 1) / (1 - share)
        named = rng.random(arrays.truth.shape) < np.where(arrays.truth, recall, false_alarms)
        write_titles(arrays, named & (share < COMMONEST), rng)

    return change


def ten_labels(arrays: Arrays, rng: np.random.Generator) -> None:
    """Ten of each concept's own labels, as ready ones."""
    as_given(arrays, rng)
    labels = arrays.labels[arrays.labels["id"].isin(arrays.ids[arrays.training]) & (arrays.labels["expansion"] == 0)]
    arrays.labels = labels.sample(frac=1, random_state=rng).groupby("concept").head(10)
    arrays.sources["labels"] = "ten"


def shuffled(arrays: Arrays, rng: np.random.Generator) -> None:
    """Titles that name each concept as often as it shows, but at random."""
    write_titles(arrays, rng.random(arrays.truth.shape) < arrays.truth.mean(axis=0), rng)


def facets(arrays: Arrays) -> pd.Series:
    path = Path(arrays.sources["truth"]).with_name("facets.csv")
    return pd.read_csv(path, index_col="concept")["facet"] if path.exists() else pd.Series("class", arrays.names)


def grouped(first: Change) -> Change:
    def change(arrays: Arrays, rng: np.random.Generator) -> None:
        first(arrays, rng)
        arrays.concepts = [replace(one, group=facets(arrays)[one.name]) for one in arrays.concepts]

    return change


LABELS: dict[str, Change] = {
    "own": as_given,
    "no text": no_text,
    "ten labels": ten_labels,
    "shuffled": shuffled,
    "own, grouped": grouped(as_given),
    "no text, grouped": grouped(no_text),
    **{f"{percent}% right": generated(percent / 100) for percent in (20, 40, 60, 90)},
    **{f"{percent}% named, 40% right": generated(0.4, percent / 100) for percent in (25, 95)},
}


@cache
def _meanings(phrases: tuple[tuple[str, tuple[str, ...]], ...]) -> TextEmbeddings:
    return TEXT_SIDE.text_embeddings(dict(phrases))


def trials(name: str, labels: str = "own", model: bool = False) -> Iterator[Trial]:
    """With the `model`, its name is given, and so there is a zero-shot score."""
    for seed, arrays in enumerate(_splits(name)):
        LABELS[labels](arrays, np.random.default_rng(seed))
        text_embeddings = _meanings(tuple((one.name, tuple(one.phrases)) for one in arrays.concepts)) if model else None
        is_rare = arrays.truth.mean(axis=0) < COMMONEST
        yield Trial(arrays, text_embeddings, is_rare | (not labels.endswith("right")))
