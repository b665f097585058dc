"""compare: several methods on the same labels, and web labels against true ones as the collection grows."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.sql import functions as F

from well_spark.artefacts.job import Artefact, Build, Input
from well_spark.config.schema import Config
from well_spark.core.errors import InputError
from well_spark.core.formats import FORMAT_VERSION
from well_spark.evaluation.stage import MEASURES, evaluation_of
from well_spark.inputs.columns import TRUTH
from well_spark.learning.metrics import paired_test
from well_spark.pipeline.runner import Runner
from well_spark.pipeline.steps import ARTEFACTS, PREPARING, allowed_steps, inputs_of, run_step
from well_spark.pipeline.summary import Summary
from well_spark.pipeline.workspace import Workspace, workspace
from well_spark.stages.ingest.exclusion import EXCLUDED
from well_spark.stages.ingest.found import with_found
from well_spark.stages.ingest.pairs import FILES, PAIRS, load_pairs, path_of
from well_spark.stages.match.items import ITEMS
from well_spark.stages.match.labels import LABELS, Labelled, write_given
from well_spark.stages.score.stage import held_out
from well_spark.stages.train.negative_sample import NEGATIVE_SAMPLE
from well_spark.stages.train.projected import PROJECTED
from well_spark.stages.train.text_embeddings import TEXT_EMBEDDINGS
from well_spark.storage.output import Output
from well_spark.storage.ownership import TRIAL, is_output, refusal

Evaluation = dict[str, Any]
_TRIAL = ("train", "score", "evaluate")
FILE = "comparison.json"


def compare(config: Config) -> tuple[Summary, dict[str, Any]]:
    if config.truth is None:
        raise config.missing("truth", "a comparison")
    with workspace("compare", config, inputs_of(config, allowed_steps(config)), [FILE]) as space:
        if (trials := space.output.folder("compare")).has_files() and not any(map(is_output, trials.children())):
            raise refusal(trials)
        methods: dict[str, Evaluation] = {}
        for method in dict.fromkeys(config.compare.methods):
            methods[method] = _trial(space, _with_training(config, method=method), method, same_sample=True)
        sizes = [_compare_at_size(space, config, share) for share in config.compare.sizes]
        result = {"format_version": FORMAT_VERSION, "methods": _against_first(methods), "sizes": sizes}
        space.output.write_file(FILE, json.dumps(result, indent=1, ensure_ascii=False).encode())
    prepared = {name: stage for name, stage in space.summary.stages.items() if name in PREPARING}
    return space.summary.model_copy(update={"stages": prepared}), result


def _with_training(config: Config, **train: Any) -> Config:
    return config.model_copy(update={"train": config.train.model_copy(update=train)})


def _trial(space: Workspace, config: Config, name: str, same_sample: bool = False, is_true: bool = False) -> Evaluation:
    """Trains, scores and evaluates in a folder and an MLflow run of its own."""
    main, common = space.output, Output(space.output.root / "compare/_shared", space.output.check_lock)
    homes = {
        one.name: main
        for one in ARTEFACTS
        if (one.stage in PREPARING or one is EXCLUDED) and not (is_true and one is LABELS)
    }
    homes |= {one.name: common for one in (NEGATIVE_SAMPLE, TEXT_EMBEDDINGS, PROJECTED) if same_sample}
    output = Output(main.root / f"compare/{name}", main.check_lock, elsewhere=homes)
    for one in (common, output):
        if one.root.has_files() and not is_output(one.root):
            raise refusal(one.root)
    for one in (common, output):
        one.folder(TRIAL).write(b"")
        one.tidy()
    with space.job(config, name, output) as (job, run):
        if "match" not in space.summary.stages:
            steps = [one for one in allowed_steps(config) if one in PREPARING]
            preparing = Runner(replace(job, output=main), ARTEFACTS, steps)
            for step in steps:
                run_step(step, preparing, run, space.summary)
        runner = Runner(with_found(job), ARTEFACTS, _TRIAL)
        if is_true:
            names = Input("concepts", lambda job: [*replace(job, output=main).about(LABELS).concepts])
            sources = (names, ITEMS, FILES[TRUTH], *PAIRS)
            labels = Artefact("labels", "match", lambda job: _true_labels(job, job.read(names)), Labelled, sources)
            runner.refresh(labels, "match")
        for step in _TRIAL:
            run_step(step, runner, run, space.summary, f"{name} {step}")
    for one in (common, output):
        one.tidy()
    return evaluation_of(job)


def _true_labels(job: Build[Labelled], concepts: list[str]) -> Labelled:
    pairs = load_pairs(job, TRUTH, concepts)[0].where("label").withColumn("score", F.lit(1.0))
    made = write_given(job, pairs.join(held_out(job), "id", "anti"), concepts)  # type: ignore[arg-type]
    if not job.facts["labels"]:
        raise InputError(
            f"{path_of(job, TRUTH)} has no training items, which `compare.sizes` needs. Add them, or remove that key."
        )
    return made


def _compare_at_size(space: Workspace, config: Config, share: float) -> dict[str, float]:
    if not (config.metadata and space.summary.stages["match"].facts.get("test_items")):
        raise InputError("`compare.sizes` needs a test split. Add a `split` column to the metadata.")
    web = _trial(space, _with_training(config, share=share), f"web-labels-{share:g}")
    supervised = _with_training(config, share=share, method="batch").model_copy(update={"trusted": None})
    true = _trial(space, supervised, f"true-labels-{share:g}", is_true=True)
    # A small share leaves some concepts without a detector, and not the same ones on both sides.
    both = [name for name in web["concepts"] if name in true["concepts"]]
    web_map, true_map = (float(np.mean([side["concepts"][name]["ap"] for name in both])) for side in (web, true))
    items = space.summary.stages[f"web-labels-{share:g} train"].facts["training_items"]
    return {"share": share, "items": int(items), "concepts": len(both), "web_map": web_map, "true_map": true_map}


def _against_first(methods: dict[str, Evaluation]) -> dict[str, dict[str, Any]]:
    concepts = list(next(iter(methods.values()))["concepts"])
    aps = np.array([[method["concepts"][name]["ap"] for name in concepts] for method in methods.values()])
    return {
        name: {measure: method[measure] for measure in MEASURES}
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
