"""Puts questions to the config's judge, and stores each answer as it comes."""

import logging
import time
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from threading import Event, Lock

from well_spark.artefacts.job import Job, pace
from well_spark.config.schema import Config
from well_spark.core.errors import InputError, RunError
from well_spark.core.redaction import redact
from well_spark.media import require_extra
from well_spark.media.judges.questions import Judge, Unanswered
from well_spark.media.judges.server import ServerJudge
from well_spark.stages.judge import answers
from well_spark.stages.judge.answers import Answer, Kind
from well_spark.stages.judge.pictures import Load, picture_versions

MOST_FAILURES = 4  # in a row
MOST_UNCLEAR = 20  # replies, before the first yes or no
MOST_BROKEN = 50  # pictures, before the first that can be read
_EVERY_SECONDS = 20

log = logging.getLogger(__name__)


def where(config: Config) -> str:
    assert config.judge
    return f"{config.judge.model} {f'at {redact(url)}' if (url := config.judge.url) else 'on this machine'}"


class JudgeSession:
    def __init__(self, job: Job) -> None:
        assert job.config.judge
        self._job, self._settings, self.answers = job, job.config.judge, answers.answers_of(job)
        self.tried = {(one.id, one.concept) for one in self.answers}
        self.counts, self.failure, self.where = Counter[str](), "", where(job.config)
        self._stopped, self._lock, self._failures = Event(), Lock(), 0
        self._is_clear = any(one.label is not None for one in self.answers)
        self._announced, self._before, self._started, self._logged_at = 0, 0, 0.0, 0.0

    @cached_property
    def _judge(self) -> Judge:
        if url := self._settings.url:
            return ServerJudge(url, self._settings.model, self._settings.timeout_seconds, self._stopped)
        require_extra("A judge without `judge.url`")
        from well_spark.media.judges.local import LocalJudge

        return LocalJudge(self._settings.model)

    def announce(self, count: int, kind: Kind) -> None:
        log.info("judge: up to %s calls to %s, for %ss", f"{count:,}", self.where, kind)
        self._announced, self._before = count, self.counts["calls"]
        self._started = self._logged_at = time.monotonic()

    def ask(
        self, kind: Kind, pairs: Sequence[tuple[str, str]], pictures: Iterable[Load], questions: Mapping[str, str]
    ) -> None:
        """Each pair is an id and a concept. A pair that gets no reply is skipped."""
        judge, running = self._judge, deque[Future[None]]()
        self.tried.update(pairs)
        self._pictures = picture_versions(self._job, dict.fromkeys(item for item, _ in pairs))
        count = self._settings.parallel if self._settings.url else 1
        try:
            with ThreadPoolExecutor(count) as threads:
                try:
                    for (item, concept), load in zip(pairs, pictures, strict=True):
                        running.append(
                            threads.submit(self._ask_one, judge, kind, item, concept, load, questions[concept])
                        )
                        if len(running) > 4 * count:
                            running.popleft().result()
                    for call in running:
                        call.result()
                except BaseException:  # calls that are under way still end, and their answers are kept
                    self._stopped.set()
                    raise
        finally:
            answers.merge(self._job.output)

    def _ask_one(self, judge: Judge, kind: Kind, item: str, concept: str, load: Load, question: str) -> None:
        if self._stopped.is_set():
            return
        try:
            if not (picture := load()):
                return self._count_broken(item)
            try:
                label, probability, reply = judge(picture, question)
            except Unanswered as error:
                return self._count_failure(str(error))
            model, shown = self._settings.model, self._pictures.get(item)
            self._keep(Answer(item, concept, label, probability, model, kind, question, reply, shown))
        except BaseException:
            self._stopped.set()
            raise

    def _count_broken(self, item: str) -> None:
        with self._lock:
            self.counts["broken"] += 1
            if self.counts["broken"] >= MOST_BROKEN and not self.counts["calls"]:
                raise InputError(
                    f'None of the first {MOST_BROKEN} pictures for the judge can be read, such as that of "{item}". '
                    "Check that the files are whole images."
                )

    def _count_failure(self, why: str) -> None:
        with self._lock:
            if self._stopped.is_set():
                return
            self.counts["failed"] += 1
            self.failure, self._failures = why, self._failures + 1
            if self._failures >= MOST_FAILURES:
                raise RunError(
                    f"{self.where} left {self._failures} questions in a row without a reply ({why}). Check that it is "
                    "up and reads pictures, and run again: the answers so far are kept."
                )

    def _keep(self, answer: Answer) -> None:
        with self._lock:
            answers.add(self._job.output, answer)
            self.answers.append(answer)
            self.counts["calls"] += 1
            self._failures, self._is_clear = 0, self._is_clear or answer.label is not None
            if not self._is_clear and self.counts["calls"] >= MOST_UNCLEAR:
                raise RunError(
                    f"{self.where} has said neither yes nor no to {self.counts['calls']} questions, but such as "
                    f"{answer.reply!r}. Set `judge.model` to a chat model that reads pictures."
                )
            if time.monotonic() > self._logged_at + _EVERY_SECONDS:
                self._logged_at = time.monotonic()
                done = self.counts["calls"] - self._before
                log.info("judge: %s", pace(done, self._announced, "calls", self._started))
