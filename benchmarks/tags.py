"""How right the tags are, on test items of real collections, and how well that is foretold.

python -m benchmarks.tags [PART ...]

SigLIP 2's embeddings are measured in three folds. The part `fit` gives the constants, and holds each collection out.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.preprocessing import normalize

from benchmarks.real_data import Arrays, inputs
from benchmarks.zero_shot import TEXT_SIDE, folds, meanings
from well_spark import Detectors
from well_spark.learning import rivals
from well_spark.learning.learner import Learned
from well_spark.learning.trust import cut, quality

# Each with its row, and whether it keeps its text and labels.
EMBEDDED = {
    "mirflickr": ("mirflickr", True),
    "strict": ("strict", True),
    "fashion": ("fashion", True),
    "cifar10n worst": ("cifar10n worst", True),
    "cifar10n single": ("cifar10n single", True),
    "mirflickr, no text": ("mirflickr", False),
    "strict, no text": ("strict", False),
    "fashion, no text": ("fashion", False),
    "cifar10n, no text": ("cifar10n single", False),
}
RESNET = {f"{row}, ResNet": row for row in ("mirflickr", "strict", "coco")}


class Run(NamedTuple):
    arrays: Arrays
    detectors: Detectors
    learned: Learned

    @property
    def truth(self) -> np.ndarray:
        return self.arrays.truth[self.arrays.test]

    @property
    def scores(self) -> np.ndarray:
        return self.detectors.score(self.arrays.features[self.arrays.test])


def family(name: str) -> str:
    """Collections of the same pictures are held out together."""
    return name.split()[0].strip(",").replace("strict", "mirflickr")


def facets(row: str) -> pd.Series:
    if row != "fashion":
        return pd.Series("class", Arrays(row).names)
    return pd.read_csv(inputs(row)["truth"].replace("truth", "facets"), index_col="concept")["facet"]


def prepared(name: str, grouped: bool = False) -> list[Arrays]:
    row, has_text = EMBEDDED[name]
    parts = folds(row)
    for arrays in parts:
        if not has_text:
            arrays.metadata = arrays.metadata.assign(tags="", title="")
            arrays.sources.pop("labels", None)
        if grouped:
            arrays.concepts = [replace(one, group=facets(row)[one.name]) for one in arrays.concepts]
    return parts


@cache
def runs(name: str, grouped: bool = False) -> list[Run]:
    if name in RESNET:
        return [Run(arrays := Arrays(RESNET[name]), *arrays.learn())]
    return [Run(arrays, *arrays.learn(meanings=meanings(EMBEDDED[name][0]))) for arrays in prepared(name, grouped)]


def f1(truth: np.ndarray, tags: np.ndarray) -> float:
    return f1_score(truth, tags, average="macro", zero_division=0)


def figures(run: Run) -> dict[str, float]:
    truth, found = run.truth, run.arrays.decide(run.detectors, run.arrays.test)
    return {
        "mAP": average_precision_score(truth, found.score),
        "F1": f1(truth, found.shows),
        "precision": truth[found.shows].mean(),
        "right at .9": truth[found.probability >= 0.9].mean(),
        "mAP with words": average_precision_score(truth, found.with_text),
        "export's F1": f1(truth, found.is_tag),
        "its precision": truth[found.is_tag].mean(),
        "its right at .9": truth[found.chance >= 0.9].mean(),
    }


def mean_of(rows: Iterator[dict[str, float]]) -> pd.Series:
    return pd.DataFrame(rows).mean()


def tags() -> pd.DataFrame:
    found = pd.DataFrame({name: mean_of(map(figures, runs(name))) for name in [*EMBEDDED, *RESNET]}).T
    for name, (row, has_text) in EMBEDDED.items():
        parts, names = [run.arrays for run in runs(name)], np.array([*meanings(row).concepts.values()])
        plain = [one.test_map(normalize(one.features[one.test]) @ names.T) for one in parts]
        found.loc[name, "plain zero-shot"] = np.mean(plain)
        if has_text:
            found.loc[name, "no model"] = np.mean([one.map_of(one.learn(min_matches=1)[0]) for one in parts])
    return found


def groups() -> pd.DataFrame:
    def by_group(name: str, run: Run) -> Iterator[dict[str, float]]:
        found, of = run.arrays.decide(run.detectors, run.arrays.test), facets(EMBEDDED[name][0])[run.arrays.names]
        for group in of.unique():
            truth, own = run.truth[:, (of == group).to_numpy()], (of == group).to_numpy()
            named = run.arrays.web_scores[run.arrays.test][:, own] > 0
            lengths = named * np.array([len(one) for one in of.index[own]])
            longest = named & (np.arange(own.sum()) == lengths.argmax(axis=1)[:, None])
            yield {
                "collection": name,
                "group": group,
                "top-1": truth[np.arange(len(truth)), found.score[:, own].argmax(axis=1)][truth.any(axis=1)].mean(),
                "F1": f1(truth, found.shows[:, own]),
                "right at .9": truth[found.probability[:, own] >= 0.9].mean(),
                "export's F1": f1(truth, found.is_tag[:, own]),
                "longest name's F1": f1(truth, longest) if name == "fashion" else np.nan,
            }

    names = ("fashion", "fashion, no text", "cifar10n worst", "cifar10n, no text")
    rows = pd.DataFrame(row for name in names for run in runs(name, True) for row in by_group(name, run))
    return pd.concat([rows, rows.assign(group="mean")]).groupby(["collection", "group"]).mean()


def examples() -> pd.DataFrame:
    """Three marked examples of each concept, and no text."""

    def measured(name: str, arrays: Arrays, rng: np.random.Generator) -> dict[str, float]:
        places = np.array([rng.choice(np.flatnonzero(own), 3, False) for own in arrays.truth[arrays.training].T])
        arrays.mark(places.T)
        rows = normalize(arrays.features)
        rows = normalize(rows - rows[arrays.training].mean(axis=0))
        meaningless = TEXT_SIDE.meanings({one: [f"sku {4711 + 37 * at}"] for at, one in enumerate(arrays.names)})
        unnamed = arrays.learn(meanings=meaningless)[0]
        return {
            "cosine to their centred mean": arrays.test_map(
                rows[arrays.test] @ rows[arrays.training][places].mean(1).T
            ),
            "meaningless names": arrays.map_of(unnamed),
            "their F1": f1(arrays.truth[arrays.test], arrays.decide(unnamed, arrays.test).shows),
            "no model": arrays.map_of(arrays.learn()[0]),
            "real names": arrays.map_of(arrays.learn(meanings=meanings(EMBEDDED[name][0]))[0]),
        }

    rng, names = np.random.default_rng(0), ("fashion, no text", "cifar10n, no text", "strict, no text")
    return pd.DataFrame({name: mean_of(measured(name, one, rng) for one in prepared(name)) for name in names}).T


def spot_checks() -> pd.DataFrame:
    """`export.precision=0.9` on all items, after ten truthful answers for each concept."""

    def exported(run: Run) -> dict[str, float]:
        found = run.arrays.decide(run.detectors, np.ones(len(run.arrays.ids), bool))
        (_, concept), truth = np.nonzero(found.is_tag), run.arrays.truth[found.is_tag]
        bins, precisions, shares, held = cut.bin_of(found.log_odds[found.is_tag]), [], [], []
        for seed in range(20):
            asked, rest = np.split(np.random.default_rng(seed).permutation(len(truth)), [10 * len(run.arrays.names)])
            np.add.at(counts := np.zeros((len(run.arrays.names), len(cut.EDGES)), int), (concept[rest], bins[rest]), 1)
            answers = cut.Answers(concept[asked], bins[asked], truth[asked])
            chosen = cut.choose_cut(counts, truth[asked].sum(), answers, 0.9, seed)
            taken = np.append(truth[rest][bins[rest] >= chosen.first_bin[concept[rest]]], truth[asked][truth[asked]])
            precisions.append(taken.mean())
            shares.append(taken.sum() / run.arrays.truth.sum())
            held.append(chosen.precision[0] <= taken.mean() <= chosen.precision[2])
        return {
            "seeds at 88%": np.sum(np.array(precisions) >= 0.88),
            "precision": np.mean(precisions),
            "share found": np.mean(shares),
            "interval holds": np.mean(held),
        }

    names = ("fashion", "mirflickr", "strict", "fashion, no text", "cifar10n worst", "coco, ResNet")
    return pd.DataFrame({name: exported(runs(name)[0]) for name in names}).T


def outcomes() -> pd.DataFrame:
    """Of each concept that gets figures: what its probabilities promise, and what is so, as log odds."""
    rows = []
    for name, run in ((one, run) for one in [*EMBEDDED, *RESNET] for run in runs(one)):
        for (_, fitted), truth, scores in zip(run.learned.fitted.values(), run.truth.T, run.scores.T, strict=True):
            if fitted.estimate.tag_precision and (tags := scores >= fitted.calibration.threshold).any() and truth.any():
                real = average_precision_score(truth, scores), truth[tags].mean(), tags[truth].mean()
                promised = quality.promised(fitted.background_scores, fitted.calibration)
                rows.append({"family": family(name), "name": name, "recall": fitted.evidence.recall} | promised)
                rows[-1] |= {"fitted": fitted} | {f"real {key}": one for key, one in zip(promised, real, strict=True)}
    return pd.DataFrame(rows)


def fitted_errors(rows: pd.DataFrame) -> dict[str, tuple[float, ...]]:
    """A collection's concepts err alike, so the error is that of lines that were fitted without it."""
    found, weights = {}, 1 / rows.groupby("family")["name"].transform("size").to_numpy()
    for key in quality.FITS:
        design, real = (
            rows[[key, "recall"]].to_numpy(),
            logit(rows[f"real {key}"].clip(1 - quality.SUREST, quality.SUREST)).to_numpy(),
        )
        errors = real - cross_val_predict(
            LinearRegression(),
            design,
            real,
            groups=rows["family"],
            cv=LeaveOneGroupOut(),
            params={"sample_weight": weights},
        )
        below, above = np.quantile(errors, [0.1, 0.9], weights=weights, method="inverted_cdf")
        line = LinearRegression().fit(design, real, weights)
        found[key] = tuple(np.round([line.intercept_, *line.coef_, -below, above], 2).tolist())
    return found


def verdicts() -> pd.DataFrame:
    """Each family of collections, with constants that were fitted on the others."""
    rows, found = outcomes(), {}
    print("FITS =", fitted_errors(rows))
    for held_out, own in rows.groupby("family"):
        with patch.dict(quality.FITS, fitted_errors(rows[rows["family"] != held_out])):
            said = pd.DataFrame(
                quality.estimate(one.background_scores, one.calibration, one.evidence)._asdict()
                for one in own["fitted"]
            ).set_index(own.index)
        said["quality"] = list(zip(said["low"], said["quality"], said["high"], strict=True))
        real, good = own.filter(like="real"), said["verdict"] == "good"
        found[held_out] = {
            key: real[f"real {key}"].between(said[key].str[0], said[key].str[2]).mean() for key in quality.FITS
        } | {
            "concepts": len(own),
            "good": good.sum(),
            "as stated": (real["real tag_precision"][good] >= quality.GOOD).mean(),
        }
    return pd.DataFrame(found).T


def fitted_rule(names: list[str]) -> dict[str, float]:
    evidence, truth, weights = [], [], []
    for name in names:
        (arrays, detectors, _), meant = runs(name)[0], meanings(EMBEDDED[name][0])
        listed, everyday = map(
            detectors.meaning.zero_shot, (np.array([*meant.concepts.values()]), meant.everyday.vectors)
        )
        rows, shows = normalize(arrays.features), arrays.truth
        evidence.append(
            np.dstack(rivals.evidence(rows, listed, *rivals.total_fit(rows, listed, everyday))).reshape(-1, 2)
        )
        truth.append(shows.ravel())
        weight = np.tile(1 / (shows.mean(axis=0) + 0.03), len(rows))  # so that common concepts do not decide
        weights.append(1e4 * weight / weight.sum() / sum(family(other) == family(name) for other in names))
    evidence, truth, weights = map(np.concatenate, (evidence, truth, weights))
    both, alone = (LogisticRegression(C=10).fit(some, truth, weights) for some in (evidence, evidence[:, :1]))
    print(f"from {names}: UNNAMED = {np.append(alone.coef_, alone.intercept_).round(1)}")
    return dict(zip(("STANDING", "SHARE", "LEVEL"), np.append(both.coef_, both.intercept_).tolist(), strict=True))


def fit() -> pd.DataFrame:
    names, found = [name for name, (_, has_text) in EMBEDDED.items() if not has_text], {}
    print(fitted_rule(names))
    for name in names:
        with patch.multiple(rivals, **(rule := fitted_rule([one for one in names if family(one) != family(name)]))):
            found[name] = pd.concat([pd.Series(rule), mean_of(map(figures, runs.__wrapped__(name)))[:4]])
    return pd.DataFrame(found).T


PARTS = {part.__name__: part for part in (tags, groups, examples, spot_checks, verdicts, fit)}


def main(names: list[str]) -> None:
    for name in names or PARTS:
        print(name, PARTS[name]().to_string(float_format="{:.3f}".format), sep="\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
