"""What a judge's answers add to the F1 of test items' tags.

python -m benchmarks.judge simulated [COLLECTION ...]
python -m benchmarks.judge spot_checks
python -m benchmarks.judge real [--answers 10] [--model NAME] CACHE.jsonl [COLLECTION ...]

A real model's answers are kept in the cache, by picture and question. Of three folds, the first is used.
"""

import argparse
import io
import json
import tarfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.corrections import asked
from benchmarks.tags import exports
from benchmarks.trials import trials
from well_spark import Detectors
from well_spark.media.judges.questions import question_of
from well_spark.media.pictures import still
from well_spark.stages.judge.rounds import ROUND, JudgeLabels, Rounds
from well_spark.training.arrays import numbers_of
from well_spark.training.assembly import Assembly

COLLECTIONS = ("mirflickr", "fashion, no text", "strict")
ANSWERS, SEEDS = 30, 3
Says = Callable[[int, int], float | None]  # of an item and a concept


class Trial:
    """Trained once, as by the train stage; then questioned, as by the judge stage."""

    def __init__(self, name: str) -> None:
        self.split = next(trials(*[*name.split(", "), "own"][:2], True))
        self.arrays, self.text_embeddings = self.split.arrays, self.split.text_embeddings
        self.plain, fits, self.sample = self.split.learn()
        self.rounds = Rounds([fit.trained for fit in fits.values()], self.sample.negative_sample, "judge")
        self.items = np.flatnonzero(self.arrays.training)[numbers_of(self.sample.ids)]  # of the negative sample's rows

    def judged(self, says: Says, answers: int) -> Detectors:
        names, negative_sample = self.arrays.names, self.sample.negative_sample
        answered, heard = [dict[int, float | None]() for _ in names], dict[str, JudgeLabels]()
        for given in range(0, answers, ROUND):
            wanted = ((np.array([*own], np.int64), min(ROUND, answers - given)) for own in answered)
            for at, rows in enumerate(self.rounds.questions(heard, wanted)):
                answered[at] |= {row: says(self.items[row], at) for row in rows}
                if clear := {row: said for row, said in answered[at].items() if said is not None}:
                    rows, said = np.array([*clear]), np.array([*clear.values()], float)
                    heard[names[at]] = JudgeLabels(negative_sample.take(rows), said, 0 * rows)
        assembly = Assembly(self.sample.preprocessing, negative_sample, self.text_embeddings, {}, True)
        return assembly.detectors(self.rounds.corrected(heard), {}, self.plain.catalogue.features, "well")

    def marked(self) -> Detectors:
        """With as many true marks, trained anew after each round of `questions/`."""
        detectors, self.arrays.trusted = asked(self.split, ANSWERS // ROUND), np.zeros(self.arrays.truth.shape)
        return detectors

    def f1(self, detectors: Detectors) -> float:
        return float(self.split.outcomes(detectors)["F1"].mean())

    def simulated(self, kind: str, seed: int) -> np.ndarray:
        """What a judge would say of each item and concept."""
        truth, rng = self.arrays.truth, np.random.default_rng(seed)
        if kind == "lenient":  # it says yes to nearly all that show a concept, and to many look-alikes
            scores = self.plain.score(self.arrays.features)
            likeness = (scores - scores.mean(axis=0)) / scores.std(axis=0)
            noise = rng.normal(0, 0.8, truth.shape) + rng.normal(0, 0.7, truth.shape[1])
            return 2 * truth + 0.6 * likeness + noise > 1.6
        return truth ^ (rng.random(truth.shape) < {"errs 10%": 0.1, "at random": 0.5, "always yes": ~truth}[kind])


def belief(detectors: Detectors) -> float:
    return float(np.mean([one.judged.belief for one in detectors.catalogue.concepts if one.judged]))


def simulated(name: str) -> pd.DataFrame:
    trial, rows = Trial(name), {}
    before = trial.f1(trial.plain)
    full = trial.f1(trial.marked()) - before
    for kind in ("errs 10%", "at random", "always yes", "lenient"):
        found = [trial.judged(trial.simulated(kind, seed).item, ANSWERS) for seed in range(SEEDS)]
        gains = np.array([trial.f1(one) - before for one in found])
        rows[kind] = {"before": before, "true marks' gain": full, "gain": gains.mean(), "least": gains.min()}
        rows[kind] |= {"share": gains.mean() / full, "belief": np.mean([belief(one) for one in found])}
    return pd.DataFrame(rows).T


def spot_checks(name: str) -> pd.DataFrame:
    """`export.precision=0.9`, after ten spot checks by the judge and two true ones for each concept."""
    trial = Trial(name)
    found = {kind: exports(trial.split, trial.simulated(kind, 0), 2) for kind in ("errs 10%", "lenient")}
    return pd.DataFrame({kind: pd.DataFrame(rows).mean() for kind, rows in found.items()}).T


@cache
def loaded(model: str) -> Callable:
    from well_spark.media.judges.local import LocalJudge

    return LocalJudge(model)


def real(name: str, kept: Path, model: str, answers: int) -> pd.Series:
    trial, used = Trial(name), []
    lines = map(json.loads, kept.read_text().splitlines() if kept.exists() else [])
    known = {(one["id"], one["question"]): one for one in lines if one["model"] == model}

    def says(item: int, concept: int) -> float | None:
        key = {"id": trial.arrays.ids[item], "question": question_of(trial.arrays.concepts[concept])}
        if not (answer := known.get((*key.values(),))):
            with tarfile.open(Path(trial.arrays.sources["truth"]).with_name("images.tar")) as archive:
                picture = still(io.BytesIO(archive.extractfile(f"{key['id']}.jpg").read()))
            judge, started = loaded(model), time.process_time()
            answer = key | {"model": model, "probability": judge(picture, key["question"]).probability}
            answer["seconds"] = time.process_time() - started
            with kept.open("a") as file:
                print(json.dumps(answer), file=file)
        used.append(answer | {"truth": trial.arrays.truth[item, concept]})
        return answer["probability"]

    judged, calls = trial.judged(says, answers), pd.DataFrame(used)
    clear = calls.dropna()
    found = {"calls": len(calls), "unclear": len(calls) - len(clear), "CPU seconds": calls["seconds"].sum()}
    found |= {"right": np.mean((clear["probability"] > 0.5) == clear["truth"]), "belief": belief(judged)}
    for when, detectors in (("before", trial.plain), ("after", judged)):
        found |= {f"F1 {when}": trial.f1(detectors), f"mAP {when}": trial.arrays.map_of(detectors)}
    return pd.Series(found)


def main() -> None:
    parser = argparse.ArgumentParser()
    parts = parser.add_subparsers(dest="part", required=True)
    for name, collections in (("simulated", COLLECTIONS), ("spot_checks", COLLECTIONS[:2]), ("real", COLLECTIONS[:2])):
        part = parts.add_parser(name)
        if name == "real":
            part.add_argument("kept", type=Path, metavar="CACHE.jsonl")
            part.add_argument("--answers", type=int, default=ROUND)
            part.add_argument("--model", default="HuggingFaceTB/SmolVLM-500M-Instruct")
        part.add_argument("collections", nargs="*", default=collections)
    options = vars(parser.parse_args())
    measure = {"simulated": simulated, "spot_checks": spot_checks, "real": real}[options.pop("part")]
    for name in options.pop("collections"):
        print(name, measure(name, **options).to_string(float_format="{:.3f}".format), sep="\n", flush=True)


if __name__ == "__main__":
    main()
