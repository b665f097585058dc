"""Which stages there are, which of them a config allows, and how one is run and logged."""

import time
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from well_spark.artefacts.job import Artefact, Job
from well_spark.candidates.stage import ASSIGNMENTS, CANDIDATES_MODEL
from well_spark.config.schema import Config
from well_spark.core.errors import InputError
from well_spark.evaluation.stage import EVALUATION, MEASURES, TAG_MEASURES, evaluation_of
from well_spark.pipeline.judging import Judging
from well_spark.pipeline.progress import progress
from well_spark.pipeline.runner import Runner
from well_spark.pipeline.summary import StageSummary, Summary
from well_spark.pipeline.takedown import take_down
from well_spark.pipeline.workspace import workspace
from well_spark.query.index import SEARCH_INDEX
from well_spark.stages.ingest.exclusion import EXCLUDED
from well_spark.stages.ingest.extract import KEYFRAMES
from well_spark.stages.ingest.files import FILES
from well_spark.stages.ingest.found import with_found
from well_spark.stages.ingest.pairs import HUMAN_LABELS
from well_spark.stages.judge.labels import JUDGE_LABELS
from well_spark.stages.judge.pictures import forget_changed_pictures
from well_spark.stages.judge.stage import check_judge
from well_spark.stages.match.discover import DISCOVERY
from well_spark.stages.match.items import ITEMS
from well_spark.stages.match.labels import LABELS, TOPICS
from well_spark.stages.pool.overlap import OVERLAP
from well_spark.stages.pool.stage import FEATURES, TIMELINES
from well_spark.stages.score.spot_checks import SPOT_CHECKS
from well_spark.stages.score.stage import SCORES, SEGMENTS, check_size
from well_spark.stages.train.audit import AUDIT
from well_spark.stages.train.fits import FITS
from well_spark.stages.train.negative_sample import NEGATIVE_SAMPLE
from well_spark.stages.train.projected import PROJECTED
from well_spark.stages.train.tables import BASES, DETECTORS, HISTORY, MISSING, QUESTIONS
from well_spark.stages.train.text_embeddings import TEXT_EMBEDDINGS
from well_spark.tracking.run import TrackedRun
from well_spark.tracking.sender import Sender
from well_spark.tracking.store import one_line
from well_spark.training.curves import MOST_LOGGED, Curves, metric_name
from well_spark.ui.report.best import BEST
from well_spark.ui.report.picks import PICKS
from well_spark.ui.report.stage import REPORT

ARTEFACTS: tuple[Artefact[Any], ...] = (
    *(FILES, EXCLUDED, KEYFRAMES, DISCOVERY, ITEMS, TOPICS, LABELS, FEATURES, TIMELINES),
    *(OVERLAP, NEGATIVE_SAMPLE, TEXT_EMBEDDINGS, PROJECTED, HUMAN_LABELS, FITS, JUDGE_LABELS),
    *(DETECTORS, BASES, HISTORY, AUDIT, MISSING, QUESTIONS),
    *(SCORES, SEGMENTS, SPOT_CHECKS, SEARCH_INDEX, EVALUATION, BEST, PICKS, REPORT, ASSIGNMENTS, CANDIDATES_MODEL),
)


class Step(NamedTuple):
    inputs: tuple[str, ...]  # the config sections whose files are looked at before anything runs
    result: Artefact[Any]
    is_logged: bool = False  # to MLflow, as an artifact


STEPS = {
    "extract": Step(("media", "exclude"), KEYFRAMES),
    "match": Step(("metadata", "subtitles", "concepts", "labels", "exclude"), LABELS),
    "pool": Step(("features", "exclude"), FEATURES),
    "train": Step(("trusted",), DETECTORS, is_logged=True),
    "score": Step((), SCORES),
    "evaluate": Step(("truth",), EVALUATION, is_logged=True),
    "report": Step(("pictures",), REPORT, is_logged=True),
    "candidates": Step((), CANDIDATES_MODEL, is_logged=True),
}
PREPARING = ("extract", "match", "pool")


def allowed_steps(config: Config) -> list[str]:
    # A config that lists bags and names no concepts is for the candidates stage alone.
    named = config.concepts or config.labels or config.detectors
    detects = config.has_features and (named or not config.candidates)
    learns = config.detectors is None
    allowed = {
        "extract": config.media,
        "match": config.metadata or (learns and (config.labels or (config.concepts and config.may_be_zero_shot))),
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
    for name, key, purpose in (("extract", "media", "extraction"), ("evaluate", "truth", "evaluation")):
        if name in names and not getattr(config, key):
            raise config.missing(key, purpose)
    if "candidates" in names and not config.candidates:
        raise InputError("The config has no `candidates`. Add `candidates: {kind: captions, bags: {path: ...}}`.")
    if "train" in names and config.detectors:
        raise InputError("The config names stored `detectors`, which take the place of training. Set `detectors=null`.")
    return [*dict.fromkeys(key for name in names for key in STEPS[name].inputs)]


def run_command(command: str, config: Config) -> Summary:
    names = allowed_steps(config) if command == "run" else [command]
    if command == "candidates":  # it stands alone, so it prepares its own input
        names = [name for name in allowed_steps(config) if name in PREPARING] + names
    if command == "judge":
        names = [name for name in allowed_steps(config) if name in (*PREPARING, "train", "score")]
    judges = command == "judge" or (command == "run" and bool(config.judge))
    if judges:
        check_judge(config)
        if "score" not in names:
            raise config.missing("concepts" if config.has_features else "features", "a judge")
    run_name = config.mlflow.run_name or (config.train.method if command == "run" else command)
    inputs = [*inputs_of(config, names), *["pictures"] * judges]
    files = [STEPS[name].result.name for name in names if name in ("evaluate", "report")]
    with workspace(command, config, inputs, files) as space, space.job(config, run_name) as (job, run):
        # Discovery looks at the pictures, so `match` may have to pool.
        runner = Runner(job, ARTEFACTS, [*names, *["pool"] * ("match" in names and config.has_features)])
        if command in ("run", "judge") and config.exclude:
            runner.refresh(EXCLUDED, names[0])
            take_down(job, ARTEFACTS, names)
        if "train" in names and (note := config.train.ignored()):
            space.summary.notes.append(note)
        judging = Judging(runner, run, space.summary) if judges else None
        for name in names:
            if config.judge and name == ("train" if "train" in names else "score"):
                forget_changed_pictures(job)
            if name == "train" and "score" in names:  # fail now, and not after hours of training
                check_size(job, len(job.about(LABELS).concepts))
            if name != "match" or job.config.metadata or not config.detectors:
                run_step(name, runner, run, space.summary, spent=judging.before(name) if judging else 0)
            if judging and name == "score":
                judging.finish()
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
            fault = one_line(error)
    if fault:
        summary.notes.append(f"The detectors were not registered ({fault}). Run the same command again to do that.")


def run_step(
    name: str, runner: Runner, run: TrackedRun, summary: Summary, label: str | None = None, spent: float = 0
) -> None:
    job, step, started = runner.job, STEPS[name], time.monotonic() - spent
    with progress(job, label or name):
        if job.config.media and name in ("extract", "match"):  # only now is it known whether the files hold any text
            runner.refresh(FILES, name)
            with_found(job)
        outcomes = runner.run(name)
    seconds, written = time.monotonic() - started, job.folder(step.result)
    facts = {fact: value for one in outcomes for fact, value in one.manifest.facts.items()}
    ran = any(one.why is not None for one in outcomes)
    why = [reason for one in outcomes for reason in one.why or ()]
    summary.stages[label or name] = StageSummary(ran=ran, why=[*dict.fromkeys(why)], seconds=seconds, facts=facts)
    summary.notes += [*(note for one in outcomes for note in one.manifest.notes), *job.notes]
    facts = facts | ({"bytes": written.size()} if written.exists() else {}) | ({"seconds": seconds} if ran else {})
    values = {fact if fact in (*MEASURES, *TAG_MEASURES) else f"{name}.{fact}": value for fact, value in facts.items()}
    if name == "train":
        summary.skipped_concepts = job.about(FITS).skipped
    if name == "evaluate":
        first = islice(evaluation_of(job)["concepts"].items(), MOST_LOGGED)
        values |= {
            f"{metric_name(concept)}/test_{key}": one[key] for concept, one in first for key in ("ap", *TAG_MEASURES)
        }
    if name == "candidates":
        run.curves([Curves(name, job.about(ASSIGNMENTS).finished_at, job.about(ASSIGNMENTS).history)])
    run.results(values, [written] if step.is_logged else [])
