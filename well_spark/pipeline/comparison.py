"""compare: several methods on the same labels, and web labels against true ones as the collection grows."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql import functions as F

from well_spark.config.schema import Config
from well_spark.config.sources import TableSource
from well_spark.errors import InputError
from well_spark.formats import FORMAT_VERSION, fingerprint
from well_spark.learning.metrics import paired_test
from well_spark.pipeline.steps import PREPARING, allowed_steps, inputs_of, run_step
from well_spark.pipeline.summary import Summary
from well_spark.pipeline.workspace import Workspace, workspace
from well_spark.stages.evaluate import MEASURES
from well_spark.stages.job import Job
from well_spark.stages.match.stage import write_given
from well_spark.stages.pairs import load_pairs, source_key
from well_spark.stages.score import held_out
from well_spark.stages.train import background
from well_spark.storage.filesystem import Place
from well_spark.storage.inputs.columns import TRUTH
from well_spark.storage.manifest import Manifest

FILE = "comparison.json"


def compare(config: Config) -> tuple[Summary, dict[str, Any]]:
    if config.truth is None:
        raise config.missing("truth", "a comparison")
    with workspace("compare", config, inputs_of(config, allowed_steps(config))) as space:
        methods: dict[str, Manifest] = {}
        for method in dict.fromkeys(config.compare.methods):
            methods[method] = _trial(space, _with(config, method=method), method, same_background=True)
        sizes = [_study(space, config, share) for share in config.compare.sizes]
        result = {"format_version": FORMAT_VERSION, "methods": _against_first(methods), "sizes": sizes}
        space.output.write_file(FILE, json.dumps(result, indent=1, ensure_ascii=False))
        space.summary.stages = {name: stage for name, stage in space.summary.stages.items() if name in PREPARING}
    return space.summary, result


def _with(config: Config, **train: Any) -> Config:
    return config.model_copy(update={"train": config.train.model_copy(update=train)})


def _trial(
    space: Workspace, config: Config, name: str, same_background: bool = False, true_labels: bool = False
) -> Manifest:
    """Trains, scores and evaluates in a folder and an MLflow run of its own."""
    shared = ["items", "keyframes", "features", "timelines", *([] if true_labels else ["labels"])]
    output = space.output.inside(f"compare/{name}", [*shared, *([background.FOLDER] if same_background else [])])
    output.tidy()
    with space.job(config, name, output) as (job, run):
        if "match" not in space.summary.stages:
            for step in filter(PREPARING.__contains__, allowed_steps(config)):
                run_step(step, replace(job, output=space.output), run, space.summary)
        if true_labels and config.truth:
            concepts = space.output.require("labels").details["concepts"]
            key = fingerprint(source_key(job, config.truth, "truth"), concepts, output.require("items").key)
            output.build("labels", key, partial(_true_labels, job, config.truth, concepts))
        for step in ("train", "score", "evaluate"):
            manifest = run_step(step, job, run, space.summary, f"{name} {step}")
    output.tidy()
    return manifest


def _true_labels(job: Job, truth: TableSource, concepts: Sequence[str], folder: Place) -> Manifest:
    pairs = load_pairs(job, truth, TRUTH, concepts)[0].where("label").withColumn("score", F.lit(1.0))
    report = write_given(pairs.join(held_out(job), "id", "anti"), folder)  # type: ignore[arg-type]
    if not report.facts["labels"]:
        raise InputError(
            f"{truth.path} has no training items, which `compare.sizes` needs. Add them, or remove that key."
        )
    report.details = {"concepts": list(concepts), "given": True}
    return report


def _study(space: Workspace, config: Config, share: float) -> dict[str, float]:
    if not (config.metadata and space.output.require("items").facts["test_items"]):
        raise InputError("`compare.sizes` needs a test split. Add a `split` column to the metadata.")
    web = _trial(space, _with(config, share=share), f"web-labels-{share:g}")
    supervised = _with(config, share=share, method="batch").model_copy(update={"trusted": None})
    true = _trial(space, supervised, f"true-labels-{share:g}", true_labels=True)
    # A small share leaves some concepts without a detector, and not the same ones on both sides.
    both = [name for name in web.details if name in true.details]
    web_map, true_map = (float(np.mean([side.details[name]["ap"] for name in both])) for side in (web, true))
    items = space.summary.stages[f"web-labels-{share:g} train"].facts["training_items"]
    return {
        "share": share,
        "items": int(items),
        "concepts": len(both),
        "web_map": web_map,
        "true_map": true_map,
    }


def _against_first(methods: dict[str, Manifest]) -> dict[str, dict[str, Any]]:
    concepts = list(next(iter(methods.values())).details)
    aps = np.array([[method.details[name]["ap"] for name in concepts] for method in methods.values()])
    return {
        name: {measure: method.facts[measure] for measure in MEASURES}
        | {
            "wins": int(np.sum(own == aps.max(axis=0))),
            "better_than_first": int(np.sum(own > aps[0])),
            "worse_than_first": int(np.sum(own < aps[0])),
            "p_value": paired_test(own, aps[0]) if at else None,
            "ap": dict(zip(concepts, own.tolist(), strict=True)),
        }
        for at, ((name, method), own) in enumerate(zip(methods.items(), aps, strict=True))
    }


def comparison_lines(result: dict[str, Any]) -> list[str]:
    first = next(iter(result["methods"]))
    lines = [f"{'method':<16}  mAP    P@3    P@5   P@10  wins  against {first}: better/worse, p"]
    for name, one in result["methods"].items():
        versus = "" if name == first else f"{one['better_than_first']}/{one['worse_than_first']}, {one['p_value']:.2g}"
        lines.append(f"{name:<16}{'  '.join(f'{one[key]:.3f}' for key in MEASURES)}  {one['wins']:>4}  {versus}")
    if result["sizes"]:
        lines += ["", "training items  concepts  web labels  true labels"]
        lines += [
            f"{size['items']:>14,}{size['concepts']:>10}{size['web_map']:>12.3f}{size['true_map']:>13.3f}"
            for size in result["sizes"]
        ]
    return lines
