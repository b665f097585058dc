"""How right the tags are on test items, and how well that is foretold, on every collection with pictures.

python -m benchmarks.tags [PART ...]

SigLIP 2's embeddings of pictures are measured in three folds.
"""

import sys
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from benchmarks.real_data import Arrays
from benchmarks.trials import Trial, trials, write_titles
from benchmarks.zero_shot import TEXT_SIDE
from well_spark.learning.label_model import cut
from well_spark.learning.metrics import average_precision

Row = tuple[str, str, bool]  # as for `trials`
RESNET = [f"{name}, ResNet" for name in ("mirflickr", "strict", "coco")]
EMBEDDED = ["mirflickr", "strict", "fashion", "cifar10n worst", "cifar10n", "ucf10", "arid6"]
WITH_RARE_CONCEPTS = [*RESNET[1:], "fashion", "cifar10n", "eurosat", "yt8m", "ucf10"]
REAL: list[Row] = [
    *((name, "own", True) for name in EMBEDDED),
    *((name, "own", False) for name in (*RESNET, *EMBEDDED, "speech", "yt8m")),
    *((name, "no text", True) for name in (*EMBEDDED, "eurosat") if name != "cifar10n worst"),
]
GENERATED: list[Row] = [(name, f"{percent}% right", False) for percent in (20, 40) for name in WITH_RARE_CONCEPTS]
OTHERS: list[Row] = [
    *((name, f"{percent}% named, 40% right", False) for percent in (25, 95) for name in ("strict, ResNet", "fashion")),
    *((name, "ten labels", False) for name in (*RESNET[1:], "fashion", "cifar10n", "yt8m")),
    *((name, "ten labels", True) for name in ("strict", "fashion")),
    *((name, "shuffled", False) for name in (RESNET[1], "fashion", "cifar10n worst")),
    *((name, "own, grouped", True) for name in ("fashion", "cifar10n worst")),
    *((name, "no text, grouped", True) for name in ("fashion", "cifar10n")),
]
UPLOAD = 1500


def summary(outcomes: pd.DataFrame) -> dict[str, float]:
    """Means over the concepts, and shares of all tags."""
    means = outcomes.astype(float).mean()
    shares = {"precision": "tags", "right at .9": "sure", "export's right at .9": "sure tags", "good as said": "good"}
    found = {name: means.get(f"right {key}", 0) / means[key] for name, key in shares.items() if means.get(key)}
    return means.filter(regex="F1|mAP|holds|width|^good|^any").to_dict() | found


def measured(row: Row) -> dict[str, float]:
    return summary(pd.concat([trial.outcomes(trial.learn()[0]) for trial in trials(*row)]))


def table(rows: list[Row]) -> Callable[[], pd.DataFrame]:
    return lambda: pd.DataFrame({row: measured(row) for row in rows}).T


def naming() -> pd.DataFrame:
    """mAP with the model's name and without it."""
    names = ("strict", "fashion", "cifar10n", "eurosat", "ucf10")
    rows = [(name, f"{percent}% right") for percent in (60, 20) for name in names]
    return pd.DataFrame({row: {model: measured((*row, model))["mAP"] for model in (False, True)} for row in rows}).T


def _added(arrays: Arrays, features: np.ndarray, title: str, shows: np.ndarray) -> None:
    """More training items, all with one title."""
    ids = pd.Index([f"upload{at}" for at in range(len(features))])
    arrays.ids, arrays.features = arrays.ids.append(ids), np.vstack([arrays.features, features], dtype=np.float32)
    arrays.metadata = pd.concat([arrays.metadata, pd.DataFrame({"title": title}, ids)]).fillna("")
    arrays.truth = np.vstack([arrays.truth, np.broadcast_to(shows, (len(ids), len(arrays.names)))])
    arrays.test, arrays.training = np.pad(arrays.test, (0, len(ids))), np.append(arrays.training, ids == ids)


def _upload(arrays: Arrays, at: int, kind: str, rng: np.random.Generator) -> None:
    features, shows = arrays.features[arrays.training], arrays.truth[arrays.training, at]
    title, nothing = f"{arrays.names[at]} holiday", np.zeros(len(arrays.names), bool)
    one, noise = features[rng.choice(np.flatnonzero(~shows))], rng.normal(size=(UPLOAD, features.shape[1]))
    if kind == "near copies":
        _added(arrays, one + 0.2 * noise * features.std(axis=0), title, nothing)
    elif kind == "look-alikes":  # halfway between one picture and others
        _added(arrays, (one + features[rng.choice(np.flatnonzero(~shows), UPLOAD)]) / 2, title, nothing)
    elif kind == "one title on right pictures":
        named = rng.random(len(arrays.ids)) < 0.5
        arrays.metadata = arrays.metadata.assign(title=arrays.metadata.get("title", ""))
        arrays.metadata.loc[named & arrays.truth[:, at], ["title", "description", "tags"]] = title, "", ""
        arrays.metadata = arrays.metadata.fillna("")


def uploads() -> pd.DataFrame:
    """The AP of each of five concepts in turn, with a generated upload that names it."""

    def ap(row: Row, at: int, kind: str) -> float:
        trial = next(trials(*row))
        _upload(trial.arrays, at, kind, np.random.default_rng(at))
        return float(trial.outcomes(trial.learn()[0]).loc[trial.arrays.names[at], "mAP"])

    kinds = ("none", "near copies", "look-alikes", "one title on right pictures")
    rows = [("strict, ResNet", "own", False), ("fashion", "own", False), ("fashion", "own", True)]
    found = {(*row, at): {kind: ap(row, at, kind) for kind in kinds} for row in rows for at in (3, 4, 6, 10, 13)}
    gains = (found := pd.DataFrame(found).T).sub(found["none"], axis=0).drop(columns="none").groupby(level=[0, 2])
    return pd.concat({"mean": gains.mean(), "worst": gains.min()}, axis=1)


def _look_alikes(arrays: Arrays) -> None:
    """The concepts become each article in each colour, of which there are many that look alike."""
    facet = pd.read_csv(arrays.sources["truth"].replace("truth", "facets"), index_col="concept")["facet"][arrays.names]
    articles, colours = (arrays.truth[:, facet.str.contains(one, case=False).to_numpy()] for one in ("art|type", "col"))
    truth = (articles[:, :, None] & colours[:, None]).reshape(len(articles), -1)
    arrays.truth = truth[:, truth.sum(axis=0) >= 15]
    arrays.concepts = [type(arrays.concepts[0])(f"product{at}") for at in range(arrays.truth.shape[1])]
    arrays.names = [one.name for one in arrays.concepts]


def examples() -> pd.DataFrame:
    """mAP from three examples of each concept, and no text."""

    def figures(trial: Trial, is_alike: bool, rng: np.random.Generator) -> dict[str, float]:
        if is_alike:
            _look_alikes(trial.arrays)
        arrays, real = trial.arrays, trial.text_embeddings
        write_titles(arrays, np.zeros(arrays.truth.shape, bool), rng)
        arrays.metadata = arrays.metadata.assign(title="")
        places = np.array([rng.choice(np.flatnonzero(own), 3, False) for own in arrays.truth[arrays.training].T])
        arrays.mark(places.T)
        rows = normalize(normalize(arrays.features) - normalize(arrays.features[arrays.training]).mean(axis=0))
        cosines, truth = rows[arrays.test] @ rows[arrays.training][places].mean(axis=1).T, arrays.truth[arrays.test]
        names = {
            "meaningless names": TEXT_SIDE.text_embeddings(
                {one: [f"sku {4711 + 37 * at}"] for at, one in enumerate(arrays.names)}
            ),
            "no model": None,
        } | ({} if is_alike else {"real names": real})
        pairs = zip(truth.T, cosines.T, strict=True)
        found = {"cosine to their centred mean": np.mean([average_precision(*pair) for pair in pairs if pair[0].any()])}
        for kind, text_embeddings in names.items():
            own = Trial(arrays, text_embeddings, truth.any(axis=0))
            found[kind], found[f"F1, {kind}"] = own.outcomes(own.learn()[0])[["mAP", "F1"]].mean()
        return found

    rng, rows = np.random.default_rng(0), [(name, False) for name in ("fashion", "cifar10n", "strict", "eurosat")]
    found = {
        row: pd.DataFrame(figures(trial, row[1], rng) for trial in trials(row[0], "no text", True)).mean()
        for row in (*rows, ("fashion", True))
    }
    return pd.DataFrame(found).T


def exports(trial: Trial, judge: np.ndarray | None = None, each: int = 10) -> Iterator[dict[str, float]]:
    """`export.precision=0.9` on all items, in 20 samples of so many true spot checks for `each` concept."""
    arrays = trial.arrays
    found = arrays.decide(trial.learn()[0], np.ones(len(arrays.ids), bool))
    (_, concept), truth, bins = np.nonzero(tags := found.is_tag), arrays.truth[tags], cut.bin_of(found.log_odds[tags])
    for seed in range(20):
        order = np.random.default_rng(seed).permutation(len(truth))
        asked, rest = np.split(order, [each * len(arrays.names)])
        np.add.at(counts := np.zeros((len(arrays.names), len(cut.EDGES)), int), (concept[rest], bins[rest]), 1)
        heard = rest[: 10 * len(arrays.names)]
        judged = None if judge is None else cut.Answers(concept[heard], bins[heard], 1.0 * judge[tags][heard])
        answers = cut.Answers(concept[asked], bins[asked], truth[asked])
        chosen = cut.choose_cut(counts, truth[asked].sum(), answers, 0.9, seed, judged)
        taken = np.append(truth[rest][bins[rest] >= chosen.first_bin[concept[rest]]], truth[asked][truth[asked]])
        low, stated, high = chosen.precision or (np.nan,) * 3
        yield {
            "at least 88%": taken.mean() >= 0.88,
            "stated": stated,
            "precision": taken.mean(),
            "share found": taken.sum() / arrays.truth.sum(),
            "interval holds": low <= taken.mean() <= high,
        }


def spot_checks() -> pd.DataFrame:
    rows = [*REAL[:4], ("fashion", "no text", True), (RESNET[2], "own", False), ("eurosat", "40% right", True)]
    return pd.DataFrame({row: pd.DataFrame(exports(next(trials(*row)))).mean() for row in rows}).T


PARTS = {"real": table(REAL), "generated": table(GENERATED), "others": table(OTHERS)}
PARTS |= {part.__name__: part for part in (naming, uploads, examples, spot_checks)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        print(name, PARTS[name]().to_string(float_format="{:.3f}".format), sep="\n", flush=True)
