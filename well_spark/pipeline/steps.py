"""Which stages there are, which of them a config allows, and how one is run and logged."""

import time
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from well_spark.config.schema import Config
from well_spark.curves import MOST_LOGGED, metric_name
from well_spark.errors import InputError
from well_spark.pipeline.progress import progress
from well_spark.pipeline.summary import StageSummary, Summary
from well_spark.pipeline.workspace import workspace
from well_spark.stages.candidates.stage import candidates
from well_spark.stages.evaluate import MEASURES, drop_stale_evaluation, evaluate
from well_spark.stages.extract import extract
from well_spark.stages.job import Job
from well_spark.stages.match.stage import match
from well_spark.stages.pool.stage import pool
from well_spark.stages.report.stage import drop_report, report
from well_spark.stages.score import check_size, score
from well_spark.stages.train.stage import train
from well_spark.storage.manifest import Manifest
from well_spark.tracking.run import TrackedRun
from well_spark.tracking.sender import Sender
from well_spark.tracking.store import in_brief


class Step(NamedTuple):
    run: Callable[[Job], Manifest]
    inputs: tuple[str, ...]  # the config sections whose files it reads
    writes: str
    is_artifact: bool = False


STEPS = {
    "extract": Step(extract, ("media",), "keyframes"),
    "match": Step(match, ("metadata", "subtitles", "concepts", "labels"), "labels"),
    "pool": Step(pool, ("features",), "features"),
    "train": Step(train, ("trusted",), "detectors", is_artifact=True),
    "score": Step(score, (), "scores"),
    "evaluate": Step(evaluate, ("truth",), "evaluation.json", is_artifact=True),
    "report": Step(report, ("pictures",), "report.html", is_artifact=True),
    "candidates": Step(candidates, (), "candidates_model", is_artifact=True),
}


PREPARING = ("extract", "match", "pool")


def allowed_steps(config: Config) -> list[str]:
    # A config that lists bags and names no concepts is for the candidates stage alone.
    named = config.concepts or config.labels or config.detectors
    detects = config.has_features and (named or not config.candidates)
    learns = config.detectors is None
    allowed = {
        "extract": config.media,
        "match": config.metadata or (learns and (config.labels or (config.concepts and config.may_know_meanings))),
        "pool": config.has_features,
        "train": detects and learns,
        "score": detects,
        "evaluate": detects and config.truth,
        "report": detects and config.report.enabled,
        "candidates": config.candidates,
    }
    if allowed["train"] and not allowed["match"]:
        raise config.missing("metadata", "training")
    if not any(allowed.values()):
        raise InputError("The config has nothing to run. Add `metadata`, `features` and `concepts`.")
    return [name for name in STEPS if allowed[name]]


def inputs_of(config: Config, names: Sequence[str]) -> list[str]:
    if "match" in names and not (config.concepts or config.labels or config.detectors):
        raise config.missing("concepts", "matching")
    return [key for name in names for key in STEPS[name].inputs]


def run_command(command: str, config: Config) -> Summary:
    names = allowed_steps(config) if command == "run" else [command]
    if command == "candidates":  # it stands alone, so it prepares its own input
        names = [name for name in allowed_steps(config) if name in PREPARING] + names
    run_name = config.mlflow.run_name or (config.train.method if command == "run" else command)
    with (
        workspace(command, config, inputs_of(config, names)) as space,
        space.job(config, run_name) as (job, run),
    ):
        if "train" in names and (note := config.train.ignored()):
            space.summary.notes.append(note)
        for name in names:
            if name == "train" and "score" in names:  # not only after hours of training
                check_size(job, len(job.output.require("labels").details["concepts"]))
            if name != "match" or job.config.metadata or not config.detectors:
                run_step(name, job, run, space.summary)
        if "train" in names and config.mlflow.model and space.sender:
            _register(job, config.mlflow.model, space.sender, space.summary)
    return space.summary


def _register(job: Job, model: str, sender: Sender, summary: Summary) -> None:
    fault = sender.drain()
    if not fault and sender.store and sender.last_run_id:
        from mlflow.exceptions import MlflowException

        from well_spark.pipeline.promotion import promote
        from well_spark.tracking.registry import Registry

        try:
            summary.registration = promote(job, Registry(sender.store.client, model), sender.last_run_id)
        except MlflowException as error:
            fault = in_brief(error)
    if fault:
        summary.notes.append(f"The detectors were not registered ({fault}). Run the same command again to do that.")


def run_step(name: str, job: Job, run: TrackedRun, summary: Summary, label: str | None = None) -> Manifest:
    step, started = STEPS[name], time.monotonic()
    with progress(job, label or name):
        manifest = step.run(job)
    seconds, written = time.monotonic() - started, job.output.folder(step.writes)
    summary.stages[label or name] = StageSummary(ran=manifest.fresh, seconds=seconds, facts=manifest.facts)
    summary.notes += manifest.notes
    if name == "train":
        summary.skipped_concepts = manifest.details["skipped"]
    if name == "score":
        drop_stale_evaluation(job)
    if name in ("train", "score", "evaluate") and manifest.fresh:
        drop_report(job)

    facts = manifest.facts | ({"bytes": written.size()} if written.exists() else {})
    facts |= {"seconds": seconds} if manifest.fresh else {}
    values = {fact if fact in MEASURES else f"{name}.{fact}": value for fact, value in facts.items()}
    if name == "evaluate":
        first = islice(manifest.details.items(), MOST_LOGGED)
        values |= {f"{metric_name(concept)}/test_ap": one["ap"] for concept, one in first}
    run.results(values, [written] if step.is_artifact else [])
    return manifest
