"""What true human labels add to the F1 of test items' tags, however a person chose them.

python -m benchmarks.corrections [COLLECTION ...]

They are answered from the truth of training items.
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.trials import Trial, trials
from well_spark import Detectors

COLLECTIONS = {
    "mirflickr": ("mirflickr, ResNet", "own", False),
    "strict": ("strict, ResNet", "own", False),
    "coco": ("coco, ResNet", "own", False),
    "mirflickr, with the model": ("mirflickr", "own", True),
    "fashion, no text": ("fashion", "no text", True),
    "cifar10n worst": ("cifar10n worst", "own", False),
    "eurosat, 40% right": ("eurosat", "40% right", False),
}
COUNTS, ROUNDS = (1, 5, 20, 100), 5
WAYS = ("misses", "wrong tags", "both of these", "top results", "only yes", "only no", "examples of each", "at random")


def chosen(way: str, count: int, truth: np.ndarray, scores: np.ndarray, tags: np.ndarray, rng: np.random.Generator):
    """Up to `count` items of one concept."""
    pools = {
        "misses": [truth & ~tags],
        "wrong tags": [~truth & tags],
        "both of these": [truth & ~tags, ~truth & tags],
        "top results": [scores >= np.sort(scores)[-count]],
        "only yes": [truth],
        "only no": [~truth],
        "examples of each": [truth, ~truth],
        "at random": [truth | ~truth],
    }[way]
    return np.concatenate([rng.permutation(np.flatnonzero(pool))[: -(-count // len(pools))] for pool in pools])


def asked(trial: Trial, rounds: int = ROUNDS) -> Detectors:
    """Trains anew after each round of questions, as a user would."""
    arrays = trial.arrays
    training, arrays.trusted = np.flatnonzero(arrays.training), np.zeros(arrays.truth.shape)
    for _ in range(rounds):
        for name, fit in trial.learn().fits.items():
            pairs = training[fit.questions], arrays.names.index(name)
            arrays.trusted[pairs] = 2 * arrays.truth[pairs] - 1
    return trial.learn()[0]


def gains(trial: Trial, ways: tuple[str, ...] = WAYS, counts: tuple[int, ...] = COUNTS) -> Iterator[dict]:
    arrays, rng, plain = trial.arrays, np.random.default_rng(0), trial.learn()[0]
    training, found = np.flatnonzero(arrays.training), arrays.decide(plain, arrays.training)

    def figures(detectors: Detectors) -> pd.Series:
        return trial.outcomes(detectors)[["F1", "mAP"]].mean()

    before = figures(plain)
    for way, count in ((way, count) for way in ways for count in counts):
        arrays.trusted = np.zeros(arrays.truth.shape)
        for column, name in enumerate(plain.concepts):
            truth = arrays.truth[training, at := arrays.names.index(name)]
            items = chosen(way, count, truth, found.score[:, column], found.is_tag[:, column], rng)
            arrays.trusted[training[items], at] = 2 * truth[items] - 1
        yield {"way": way, "count": count, **figures(trial.learn()[0]) - before}
    yield {"way": "questions", "count": 10 * ROUNDS, **figures(asked(trial)) - before}


def main(names: list[str]) -> None:
    found = {name: pd.DataFrame(gains(next(trials(*COLLECTIONS[name])))) for name in names or COLLECTIONS}
    table = pd.concat({name: rows.set_index(["way", "count"]) for name, rows in found.items()}, axis=1)
    for figure in ("F1", "mAP"):
        print(figure, table.xs(figure, axis=1, level=1).to_string(float_format="{:+.3f}".format), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
