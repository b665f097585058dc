"""How much the label model's constants owe to the collections that they are reported on.

python -m benchmarks.constants

For each family of collections in turn, the constants that set thresholds are chosen anew on the other families alone,
by a coordinate search that starts a quarter away from the defaults. The family is then measured with those. The
zero-shot rule of `rivals` is fitted without it likewise.
"""

from collections.abc import Iterator
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from benchmarks.tags import GENERATED, REAL
from benchmarks.trials import Trial, family, trials
from well_spark.learning.label_model import constants, model
from well_spark.learning.zero_shot import rivals

VARIED = ("LOG_SLOPE", "MIDPOINT", "RECALL", "SKEW", "CEILING", "UNTYPICAL", "NAME_REACH", "CAREFUL", "NAME_ERROR")
STEP = 1.25


class Ranked(NamedTuple):
    """A trained split, of which only the thresholds are still open."""

    observed: list[model.Observed]
    columns: list[int]
    scores: np.ndarray
    truth: np.ndarray

    @classmethod
    def of(cls, trial: Trial) -> "Ranked":
        (detectors, fits, _), arrays = trial.learn(), trial.arrays
        truth = pd.DataFrame(arrays.truth[arrays.test] & trial.measured, columns=arrays.names)[detectors.concepts]
        columns, scores = np.flatnonzero(truth.any()).tolist(), detectors.score(arrays.features[arrays.test])
        observed = [fit.trained.observed for fit in fits.values()]
        return cls(observed, columns, scores[:, columns], truth.to_numpy()[:, columns])

    def f1(self) -> float:
        found = list(model.conclude(model.before_answers(self.observed), self.observed))
        tags = self.scores >= [found[at].curve.threshold for at in self.columns]
        return float(np.mean(2 * (tags & self.truth).sum(axis=0) / (tags.sum(axis=0) + self.truth.sum(axis=0))))


def scaled(name: str, steps: int) -> object:
    value = getattr(constants, name)
    return tuple(part * STEP**steps for part in value) if isinstance(value, tuple) else value * STEP**steps


def thresholds() -> pd.DataFrame:
    splits, known = {row: Ranked.of(next(trials(*row))) for row in (*REAL, *GENERATED)}, dict[tuple, pd.Series]()
    families = pd.Series([family(row[0]) for row in splits], list(splits))

    def f1(steps: dict[str, int]) -> pd.Series:
        if (key := tuple(steps.values())) not in known:
            with patch.multiple(constants, **{name: scaled(name, count) for name, count in steps.items()}):
                known[key] = pd.Series([one.f1() for one in splits.values()], list(splits))
        return known[key]

    found = {}
    for held_out in families.unique():
        steps = {name: (-1) ** at for at, name in enumerate(VARIED)}
        for name in VARIED * 2:
            options = [steps | {name: steps[name] + change} for change in (0, -1, 1)]
            steps = max(options, key=lambda one: f1(one)[families != held_out].groupby(families).mean().mean())
        sides = {"defaults": dict.fromkeys(VARIED, 0), "chosen without it": steps}
        found[held_out] = {side: f1(own)[families == held_out].mean() for side, own in sides.items()}
    return pd.DataFrame(found).T


def _evidence(name: str) -> Iterator[np.ndarray]:
    trial = next(trials(name, "no text", True))
    zero_shot_head, meant, shows = trial.learn()[0].zero_shot_head, trial.text_embeddings, trial.arrays.truth
    listed, reference_words = map(
        zero_shot_head.zero_shot, (np.array([*meant.concepts.values()]), meant.reference_words.vectors)
    )
    rows = normalize(trial.arrays.features)
    yield np.dstack(rivals.evidence(rows, listed, *rivals.total_fit(rows, listed, reference_words))).reshape(-1, 2)
    yield shows.ravel()
    weight = np.tile(1 / (shows.mean(axis=0) + 0.03), len(rows))  # so that common concepts do not decide
    yield 1e4 * weight / weight.sum() / (1 + (family(name) == "mirflickr"))


def zero_shot_rule() -> pd.DataFrame:
    """The last two columns are `UNNAMED`."""
    evidence, found = {name: tuple(_evidence(name)) for name in ("mirflickr", "strict", "fashion", "cifar10n")}, {}
    for held_out in ("none", *{family(name): None for name in evidence}):
        rows, *rest = map(
            np.concatenate, zip(*(own for name, own in evidence.items() if family(name) != held_out), strict=True)
        )
        fits = (LogisticRegression(C=10).fit(some, *rest) for some in (rows, rows[:, :1]))
        found[held_out] = np.concatenate([np.append(one.coef_, one.intercept_) for one in fits])
    return pd.DataFrame(found, ["STANDING", "SHARE", "LEVEL", "slope", "intercept"]).T


if __name__ == "__main__":
    for part in (thresholds, zero_shot_rule):
        print(part.__name__, part().to_string(float_format="{:.3f}".format), sep="\n", flush=True)
