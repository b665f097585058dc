"""How the rule for occurrences and its constants do on generated timelines, and on composed videos.

python -m benchmarks.timelines
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import composed
from benchmarks.real_data import Arrays
from well_spark.learning.detector.labels import Labels
from well_spark.learning.settings import TrainSettings
from well_spark.learning.video import occurrences
from well_spark.learning.video.bags import Bags, means, starts_of
from well_spark.model.decisions import Items
from well_spark.model.detectors import Detectors
from well_spark.model.timelines import as_item, timelines
from well_spark.training.arrays import Collection, learn

LEAST_OVERLAP = 0.3
COLUMNS = ["id", "concept", "start", "end"]
CONCEPTS, WIDTH = 6, 32
# How far a concept stands out, the share of the noise that a shot's segments have in common, and a shot's segments.
GENERATED = {"short shots": (1.0, 0.5, (1, 8)), "noisy": (0.7, 0.0, (3, 12)), "steady shots": (0.8, 0.7, (2, 10))}
VARIANTS = {
    "default": {},
    "threshold alone": {"COST": 1e-9, "SLACK": 0, "STANDARD_ERRORS": 0},
    **{f"cost {one}": {"COST": one} for one in (1, 2)},
    **{f"slack {one}": {"SLACK": one} for one in (0.5, 1)},
    **{f"errors {one}": {"STANDARD_ERRORS": one} for one in (0, 1, 2)},
}


class Trial(NamedTuple):
    training: Collection
    labels: dict[str, Labels]
    tests: Bags
    shows: pd.DataFrame  # a row for each test segment, and a column for each concept


def found_and_right(truth: pd.DataFrame, rows: pd.DataFrame) -> tuple[float, float]:
    """A row is right if it overlaps a true occurrence enough, by intersection over union. Each is matched only once."""
    unmatched, right = defaultdict(list), 0
    for item, concept, start, end in truth[COLUMNS].itertuples(index=False):
        unmatched[item, concept].append((start, end))
    for item, concept, start, end in rows[COLUMNS].itertuples(index=False):
        own = unmatched[item, concept]
        overlaps = [(min(end, last) - max(start, first)) / (max(end, last) - min(start, first)) for first, last in own]
        if max(overlaps, default=0) >= LEAST_OVERLAP:
            right += 1
            own.pop(int(np.argmax(overlaps)))
    return right / len(truth), right / max(len(rows), 1)


def generated(signal: float, shared: float, lengths: tuple[int, int], rng: np.random.Generator) -> Trial:
    """A training video has one shot of a concept and one of none, and a fifth of the labels are drawn anew."""
    centres = np.vstack([signal * rng.normal(size=(CONCEPTS, WIDTH)), np.zeros(WIDTH)])

    def videos(shots: np.ndarray) -> tuple[Bags, np.ndarray]:
        counts = rng.integers(*lengths, shots.shape)
        shown, sizes = np.repeat(shots, counts.ravel()), counts.sum(axis=1)
        common = np.repeat(rng.normal(size=(shots.size, WIDTH)), counts.ravel(), axis=0)
        rows = centres[shown] + np.sqrt(shared) * common + np.sqrt(1 - shared) * rng.normal(size=common.shape)
        seconds = 2 * np.concatenate([np.arange(size) for size in sizes])[:, None] + [0, 2]
        return Bags(rows.astype(np.float32), starts_of(sizes), seconds.astype(np.float32)), shown

    true = rng.integers(CONCEPTS + 1, size=700)
    said = np.where(rng.random(len(true)) < 0.2, rng.integers(CONCEPTS, size=len(true)), true)
    training, _ = videos(rng.permuted(np.column_stack([true, 0 * true + CONCEPTS]), axis=1))
    tests, shown = videos(rng.choice(CONCEPTS + 1, (60, 12), p=[0.1] * CONCEPTS + [0.4]))
    items = {str(at): np.flatnonzero(said == at) for at in range(CONCEPTS)}
    labels = {name: Labels(own, np.ones(len(own)), 0 * own, 0 * own) for name, own in items.items()}
    shows = pd.DataFrame(shown[:, None] == np.arange(CONCEPTS), columns=[*labels])
    return Trial(Collection(training, [WIDTH]), labels, tests, shows)


def of_composed(rng: np.random.Generator) -> Trial:
    arrays = Arrays("strict")
    tagged, _, videos = composed.compose(arrays, arrays.training, rng, 4000)
    _, segments, tests = composed.compose(arrays, arrays.test, rng, 1500)
    shows = pd.DataFrame(arrays.truth[segments], columns=arrays.names)
    return Trial(*composed.training_set(arrays, tagged, videos), tests, shows)


def trained(trial: Trial, on_means: bool, as_group: bool) -> Detectors:
    videos = trial.training.items
    items = Bags(means(videos.rows, videos.starts)) if on_means else videos
    collection = Collection(**vars(trial.training) | {"items": items})
    group_of = dict.fromkeys(trial.labels, "group") if as_group else {}
    return learn(collection, trial.labels, TrainSettings(), 0, group_of=group_of).detectors


def outcome(detectors: Detectors, trial: Trial) -> tuple[float, float]:
    """Returns the share of the true occurrences that is found, and the share of the rows that is right."""
    tests, names = trial.tests, detectors.concepts
    found = timelines(detectors, Items(detectors.project(tests)), as_item(detectors, tests))
    rows = [
        (at, names[column], one.start, one.end)
        for at, present in found
        for column, presence in present.items()
        for one in presence.moments()
    ]
    return found_and_right(pd.DataFrame(_true(trial), columns=COLUMNS), pd.DataFrame(rows, columns=COLUMNS))


def _true(trial: Trial) -> Iterator[tuple[int, str, float, float]]:
    starts, spans = trial.tests.starts, trial.tests.spans
    items = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    for name, shows in trial.shows.items():
        goes_on = shows.to_numpy()[1:] & shows.to_numpy()[:-1] & (items[1:] == items[:-1])
        firsts, lasts = (np.flatnonzero(shows & ~np.insert(goes_on, at, False)) for at in (0, len(goes_on)))
        yield from zip(items[firsts], [name] * len(firsts), spans[firsts, 0], spans[lasts, 1], strict=True)


def main() -> None:
    rng, table = np.random.default_rng(0), {}
    trials = {name: generated(*settings, rng) for name, settings in GENERATED.items()} | {"composed": of_composed(rng)}
    for name, trial in trials.items():
        for on_means in (False, True):
            for as_group in (False,) if name == "composed" else (False, True):  # a picture has several concepts
                detectors = trained(trial, on_means, as_group)
                row = table[f"{name}, {'means' if on_means else 'segments'}{', a group' * as_group}"] = {}
                for variant, constants in VARIANTS.items():
                    with patch.multiple(occurrences, **{"COST": occurrences.COST} | constants):
                        row[variant] = outcome(detectors, trial)
    print("The percentages of the occurrences that are found, and of the rows that are right:")
    figures = pd.DataFrame(table).T
    print(figures.map(lambda pair: "{:.0f} / {:.0f}".format(*np.multiply(pair, 100))).to_string())
    print("The mean F1:\n" + figures.map(lambda pair: 2 * np.prod(pair) / sum(pair)).mean().round(3).to_string())


if __name__ == "__main__":
    main()
