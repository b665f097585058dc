"""What marks add, however they are chosen.

Marks are answered from the truth of training items.

python -m benchmarks.review
"""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks import zero_shot
from benchmarks.real_data import Arrays
from benchmarks.tags import f1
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
        found[way] |= {"F1": f1(arrays.truth[arrays.test], arrays.decide(detectors, arrays.test).shows)}
    return pd.DataFrame(found).T


if __name__ == "__main__":
    for row in ROWS:
        print(row, marks(row).to_string(float_format="{:.3f}".format), sep="\n", flush=True)
    arrays = zero_shot.folds("mirflickr")[0]
    plain, reviewed = (
        learn(meanings=zero_shot.meanings("mirflickr")) for learn in (arrays.learn, partial(asked, arrays))
    )
    print(f"SigLIP 2, one fold: {arrays.map_of(plain[0]):.3f}, and {arrays.map_of(reviewed):.3f} after the questions")
