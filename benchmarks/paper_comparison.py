"""The paper's comparison on real data: its baselines, both regularisers, the ablations and the data-size study.

python -m benchmarks.paper_comparison [ROW ...]
"""

import sys
from typing import Any, get_args

import numpy as np
import pandas as pd
import yaml
from sklearn.metrics import average_precision_score

from benchmarks.measuring import ROOT
from benchmarks.real_data import Arrays
from well_spark.learning.metrics import paired_test
from well_spark.learning.settings import Method

PAPER = yaml.safe_load((ROOT / "conf/paper.yaml").read_text())["train"]
VARIANTS: dict[str, dict[str, Any]] = {
    "default, binary regulariser": {"regulariser": "binary"},
    "default, no curriculum": {"curriculum": "none"},
    "default, with dropout": {name: PAPER[name] for name in ("keep_positives", "keep_negatives")} | {"iterations": 30},
    "paper, linear regulariser": PAPER | {"regulariser": "linear"},
    "paper, binary regulariser": PAPER | {"regulariser": "binary"},
    "paper, no dropout": PAPER | {"keep_positives": 1, "keep_negatives": 1},
    "paper, no curriculum": PAPER | {"curriculum": "none"},
    "paper's SVM, batch": {"method": "batch", "loss": PAPER["loss"], "c": PAPER["c"]},
}


def main() -> None:
    maps: dict[str, dict[str, float]] = {}
    for row in sys.argv[1:] or ["strict", "graded"]:
        arrays, aps = Arrays(row), {}
        for name, settings in ({method: {"method": method} for method in get_args(Method)} | VARIANTS).items():
            scores = arrays.learn(**settings)[0].score(arrays.features[arrays.test])
            aps[name] = average_precision_score(arrays.truth[arrays.test], scores, average=None)
            wins, p = np.sum(aps["well"] > aps[name]), paired_test(aps["well"], aps[name])
            print(f"{row}, {name}: {aps[name].mean():.3f}; WELL wins {wins}, p = {p:.2g}", file=sys.stderr)
        maps[row] = {name: own.mean() for name, own in aps.items()}
    print(pd.DataFrame(maps).to_string(float_format="{:.3f}".format))

    web, true = Arrays("strict"), Arrays("strict")
    true.sources["labels"] = true.sources["truth"]
    true.labels = true.table("truth").assign(score=1.0, expansion=0)
    for share in (0.1, 0.25, 0.5, 1.0):
        ours, ceiling = web.learn(share=share)[0], true.learn(share=share, method="batch")[0]
        both = [web.names.index(name) for name in ours.concepts]
        scores = (ours.score(web.features[web.test]), ceiling.score(web.features[web.test])[:, both])
        figures = [average_precision_score(web.truth[web.test][:, both], one) for one in scores]
        print(f"{share * web.training.sum():,.0f} items: web labels {figures[0]:.3f}, true labels {figures[1]:.3f}")


if __name__ == "__main__":
    main()
