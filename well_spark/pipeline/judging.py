"""The judge's part in a run. It is not an artefact: its answers are kept, and only missing ones are asked for."""

import time
from collections.abc import Callable
from functools import cached_property

from well_spark.artefacts.job import Job
from well_spark.pipeline.progress import progress
from well_spark.pipeline.runner import Runner
from well_spark.pipeline.summary import StageSummary, Summary
from well_spark.stages.judge.answers import merge
from well_spark.stages.judge.session import JudgeSession
from well_spark.stages.judge.stage import ask_questions, ask_spot_checks, notes_on
from well_spark.stages.train.fits import FITS
from well_spark.tracking.run import TrackedRun


class Judging:
    def __init__(self, runner: Runner, run: TrackedRun, summary: Summary) -> None:
        self._runner, self._job, self._run, self._summary, self._seconds = runner, runner.job, run, summary, 0.0

    @cached_property
    def _judge_session(self) -> JudgeSession:
        """Created on first use, since the concepts may have to be discovered first."""
        merge(self._job.output)  # what a killed run has left
        return JudgeSession(self._job)

    def before(self, stage: str) -> float:
        """Before `train`, fits the detectors and asks the judge their questions. Returns the seconds of fitting."""
        if stage != "train":
            return 0
        started = time.monotonic()
        with progress(self._job, stage):
            self._runner.refresh(FITS, stage)
        spent = time.monotonic() - started
        self._timed(ask_questions)
        return spent

    def finish(self) -> None:
        if self._job.config.export.precision:
            self._timed(ask_spot_checks)
        calls = self._judge_session.counts["calls"]
        facts: dict[str, float] = {"answers": len(self._judge_session.answers), "calls": calls}
        self._summary.stages["judge"] = StageSummary(ran=calls > 0, why=[], seconds=self._seconds, facts=facts)
        self._summary.notes += notes_on(self._job, self._judge_session)
        self._run.results({f"judge.{fact}": value for fact, value in facts.items()})

    def _timed(self, ask: Callable[[Job, JudgeSession], None]) -> None:
        started = time.monotonic()
        ask(self._job, self._judge_session)
        self._seconds += time.monotonic() - started
