"""Asks the judge rounds of questions before the detectors are assembled, and spot checks after scoring."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import zip_longest

import numpy as np

from well_spark.artefacts.job import Job
from well_spark.config.schema import Config
from well_spark.core.errors import InputError, some
from well_spark.learning.arrays import Ints
from well_spark.model.detectors import Detectors
from well_spark.stages.judge.answers import allowance, answers_of, due, questions_for
from well_spark.stages.judge.labels import human_labels_on, judge_labels_of, trainable
from well_spark.stages.judge.pictures import Pictures
from well_spark.stages.judge.rounds import ROUND, JudgeLabels, Rounds
from well_spark.stages.judge.session import JudgeSession, where
from well_spark.stages.score.items import load_detectors
from well_spark.stages.score.spot_checks import Draw
from well_spark.stages.train.fits import FITS
from well_spark.stages.train.negative_sample import load_sample
from well_spark.stages.train.tables import trained_in
from well_spark.text.concepts import name_key
from well_spark.training.assembly import Assembly

MOST_ROUNDS = 10  # a larger allowance makes the rounds larger
DOUBTED = 0.3  # below this belief in the judge, its answers change little


def check_judge(config: Config) -> None:
    if not config.judge:
        raise InputError("The config has no `judge`. Add `judge: {model: ...}`, and a `url` if a server runs it.")
    if not (config.media or config.pictures):
        raise InputError(
            "A judge needs pictures, and the config has only features. Add `pictures: {path: ...}`, a folder of images "
            "that are named by id; or remove `judge`."
        )
    if not any(allowance(config).values()):
        raise InputError("Stored `detectors` learn nothing from a judge. Set `export.precision`, or remove `judge`.")


def estimate_calls(job: Job, names: Sequence[str], unnamed: int = 0) -> str:
    """Estimates the calls for `check`, whose job has a temporary output.

    `unnamed` counts the concepts that are yet to be discovered.
    """
    check_judge(config := job.config)
    given, most = answers_of(job, job.session.at(config.output)), allowance(config)
    counts = {kind: sum(due(config, given, names, kind).values()) + unnamed * most[kind] for kind in most}
    parts = " and ".join(f"{count:,} {kind}s" for kind, count in counts.items() if most[kind])
    return f"up to {sum(counts.values()):,} calls to {where(config)}: {parts}. {len(given):,} answers are stored"


def ask_questions(job: Job, session: JudgeSession) -> None:
    assert job.config.judge
    fits = job.about(FITS)
    if not any((left := due(job.config, session.answers, fits.concepts, "question")).values()):
        return
    sample, questions = load_sample(job), questions_for(job, fits.concepts)
    ids, size = sample.ids.to_pylist(), max(ROUND, -(-max(left.values()) // MOST_ROUNDS))
    (pictures := Pictures(job, ids)).require(ids[0])
    rounds = Rounds(trained_in(job), sample.negative_sample, job.config.judge.model)
    positions = {item: at for at, item in enumerate(ids)}
    unseen = np.union1d(sample.stale, np.flatnonzero([item not in pictures.ids for item in ids]))
    labelled = [*human_labels_on(job, ids)]

    def wanted(left: Mapping[str, int]) -> Iterator[tuple[Ints, int]]:
        taken: dict[str, list[int]] = {}
        for item, name in (pair for pair in (*labelled, *session.tried) if pair[0] in positions):
            taken.setdefault(name_key(name), []).append(positions[item])
        for name in fits.concepts:
            yield np.union1d(unseen, np.array(taken.get(name_key(name), []), np.int64)), min(size, left[name])

    def detectors(labels: Mapping[str, JudgeLabels]) -> Detectors:
        assembly = Assembly(sample.preprocessing, sample.negative_sample, None, {}, False)
        return assembly.detectors(rounds.corrected(labels), {}, fits.features, fits.method)

    session.announce(sum(left.values()), "question")
    while any(left.values()):
        labels = judge_labels_of(job, sample, trainable(session.answers))
        chosen = zip(fits.concepts, rounds.questions(labels, wanted(left)), strict=True)
        # One of each concept in turn, so that a run that is cut short leaves them even.
        turns = zip_longest(*([(ids[at], name) for at in own] for name, own in chosen))
        if not (pairs := [pair for turn in turns for pair in turn if pair]):
            return
        session.ask("question", pairs, pictures.of(pairs, partial(detectors, labels)), questions)
        left = due(job.config, session.answers, fits.concepts, "question")


def ask_spot_checks(job: Job, session: JudgeSession) -> None:
    """Asks each concept's first spot checks, except those that a person has answered."""
    names = (detectors := load_detectors(job)).concepts
    if not any((left := due(job.config, session.answers, names, "spot check")).values()):
        return
    drawn = [(check.id, check.concept) for check in Draw.of(job).checks]
    human_labels = human_labels_on(job, (item for item, _ in drawn))
    pairs = [(item, concept) for item, concept in drawn if (item, name_key(concept)) not in human_labels]
    if not (pairs := [pair for pair in pairs if pair not in session.tried and left[pair[1]]]):
        return
    pictures = Pictures(job, [item for item, _ in pairs])
    if not session.answers:
        pictures.require(pairs[0][0])

    def following() -> list[tuple[str, str]]:
        room, found = Counter(due(job.config, session.answers, names, "spot check")), []
        for pair in pairs:
            if pair[0] in pictures.ids and pair not in session.tried and room[pair[1]]:
                found.append(pair)
                room[pair[1]] -= 1
        return found

    if chosen := following():
        session.announce(len(chosen), "spot check")
    while chosen:
        session.ask("spot check", chosen, pictures.of(chosen, lambda: detectors), questions_for(job, names))
        chosen = following()


def notes_on(job: Job, session: JudgeSession) -> Iterator[str]:
    counts, unclear = session.counts, [one for one in session.answers if one.label is None]
    if unclear:
        yield f"The judge said neither yes nor no {len(unclear):,} times, as in {unclear[0].reply!r}. See `answers/`."
    if counts["failed"]:
        yield f"The judge left {counts['failed']:,} questions unanswered ({session.failure}), and was asked others."
    if counts["broken"]:
        yield f"{counts['broken']:,} pictures could not be read, so the judge was shown others."
    records = load_detectors(job).catalogue.concepts
    if doubted := [one.name for one in records if one.judged and one.judged.belief < DOUBTED]:
        yield f"The judge's answers seem unreliable for {some(doubted)}. Describe them better, or try another model."
