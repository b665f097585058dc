"""What marks add, however they are chosen; and how honest the probabilities and estimates are.

Marks are answered from the truth of training items.

python -m benchmarks.review [marks] [honesty]
"""

import sys

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.metrics import average_precision_score

from benchmarks import zero_shot
from benchmarks.real_data import Arrays
from well_spark import Detectors

ROWS = ("mirflickr", "strict", "coco")
ROUNDS = 5


def asked(arrays: Arrays, **options: object) -> Detectors:
    """Trains anew after each round of questions, as a user would."""
    training, arrays.trusted = np.flatnonzero(arrays.training), np.zeros(arrays.truth.shape)
    for _ in range(ROUNDS):
        for at, (_, fitted) in enumerate(arrays.learn(**options)[1].fitted.values()):
            arrays.trusted[training[fitted.questions], at] = 2 * arrays.truth[training[fitted.questions], at] - 1
    return arrays.learn(**options)[0]


def marked(arrays: Arrays, places: np.ndarray) -> Detectors:
    arrays.mark(places)
    return arrays.learn()[0]


def marks(row: str) -> pd.DataFrame:
    arrays, rng = Arrays(row), np.random.default_rng(0)
    plain = arrays.learn()[0]
    order = np.argsort(-plain.score(arrays.features[arrays.training]), axis=0)
    ways = {
        "none": plain,
        "50 questions": asked(arrays),
        "100 at random": marked(arrays, rng.permuted(order, axis=0)[:100]),
        "the top 20": marked(arrays, order[:20]),
        "10 at each extreme": marked(arrays, np.vstack([order[:10], order[-10:]])),
        "50 at each extreme": marked(arrays, np.vstack([order[:50], order[-50:]])),
    }
    true_share, found = arrays.truth[arrays.test].mean(axis=0), {}
    errors = {
        way: np.abs((one.score(arrays.features[arrays.test]) >= one.thresholds).mean(axis=0) - true_share)
        for way, one in ways.items()
    }
    for way, detectors in ways.items():
        further = errors[way] - errors["none"]
        found[way] = {"mAP": arrays.map_of(detectors), "error of the flagged share": errors[way].mean()}
        found[way] |= {"further by over .005": np.sum(further > 0.005), "furthest": further.max()}
        found[way] |= {"intervals that hold": judged(arrays, detectors).eval("low <= ap <= high").mean()}
    return pd.DataFrame(found).T


def judged(arrays: Arrays, detectors: Detectors) -> pd.DataFrame:
    scores, truth = detectors.score(arrays.features[arrays.test]), arrays.truth[arrays.test]
    sure = detectors.probabilities(scores) >= 0.9
    records = pd.DataFrame(one.model_dump() for one in detectors.catalogue.concepts)
    return records.assign(
        ap=average_precision_score(truth, scores, average=None), sure=sure.sum(0), true=(sure & truth).sum(0)
    )


def cut_down(arrays: Arrays, matches: int) -> Arrays:
    direct = arrays.labels[
        (arrays.labels["expansion"] == 0) & arrays.training[arrays.ids.get_indexer(arrays.labels["id"])]
    ]
    arrays.labels = direct.groupby("concept").sample(matches, random_state=0)
    return arrays


def honesty() -> None:
    zero_shot.shuffled(shuffled := Arrays("mirflickr"))
    sets = {row: Arrays(row) for row in ROWS} | {f"{row}, 5 matches": cut_down(Arrays(row), 5) for row in ROWS}
    found = {name: judged(arrays, arrays.learn()[0]) for name, arrays in (sets | {"shuffled tags": shuffled}).items()}
    for name, change in (("SigLIP 2", lambda arrays: None), ("SigLIP 2, shuffled tags", zero_shot.shuffled)):
        arrays = zero_shot.folds("mirflickr", change)[0]
        found[name] = judged(arrays, arrays.learn(meanings=zero_shot.meanings("mirflickr"))[0])
    for name, one in ({"the three together": pd.concat(map(found.get, ROWS))} | found).items():
        print(
            f"{name}: rank correlation {spearmanr(one['quality'], one['ap'])[0]:.3f}, "
            f"{one.eval('low <= ap <= high').mean():.0%} of the intervals hold "
            f"and {one.eval('ap < low').mean():.0%} promise too much, "
            f"{one['true'].sum():,} of {one['sure'].sum():,} at .9 are true; {one['verdict'].value_counts().to_dict()}"
        )


def main(parts: list[str]) -> None:
    if "honesty" in parts:
        honesty()
    if "marks" in parts:
        for row in ROWS:
            print(row, marks(row).to_string(float_format="{:.3f}".format), sep="\n", flush=True)
        folds, meanings = zero_shot.folds("mirflickr"), zero_shot.meanings("mirflickr")
        before = zero_shot.ours("mirflickr", folds)
        after = np.mean([one.map_of(asked(one, meanings=meanings)) for one in folds])
        print(f"SigLIP 2: {before:.3f}, after 50 questions {after:.3f}")


if __name__ == "__main__":
    main(sys.argv[1:] or ["marks", "honesty"])
