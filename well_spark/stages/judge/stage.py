"""What the judge is asked: rounds of questions before the detectors are assembled, and spot checks after scoring."""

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
from well_spark.stages.judge.labels import human_labels_on, judge_labels_of, teaching
from well_spark.stages.judge.pictures import Pictures
from well_spark.stages.judge.rounds import ROUND, JudgeLabels, Rounds
from well_spark.stages.judge.session import JudgeSession, where
from well_spark.stages.score.items import load_detectors
from well_spark.stages.score.spot_checks import spot_checks_of
from well_spark.stages.train.fits import FITS
from well_spark.stages.train.negative_sample import load_sample
from well_spark.stages.train.tables import trained_in
from well_spark.text.concepts import name_key
from well_spark.training.assembly import Assembly

MOST_ROUNDS = 10  # a larger allowance makes them larger
DOUBTED = 0.3  # a belief below which answers change little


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
    """For `check`, whose job has an output of its own. `unnamed` concepts are yet to be discovered."""
    check_judge(config := job.config)
    given, most = answers_of(job, job.session.at(config.output)), allowance(config)
    counts = {kind: sum(due(config, given, names, kind).values()) + unnamed * most[kind] for kind in most}
    parts = " and ".join(f"{count:,} {kind}s" for kind, count in counts.items() if most[kind])
    return f"up to {sum(counts.values()):,} calls to {where(config)}: {parts}. {len(given):,} answers are stored"


def ask_questions(job: Job, judge_session: JudgeSession) -> None:
    assert job.config.judge
    fits = job.about(FITS)
    if not any((left := due(job.config, judge_session.answers, fits.concepts, "question")).values()):
        return
    sample, questions = load_sample(job), questions_for(job, fits.concepts)
    ids, size = sample.ids.to_pylist(), max(ROUND, -(-max(left.values()) // MOST_ROUNDS))
    (pictures := Pictures(job, ids)).require(ids[0])
    rounds, places = (
        Rounds(trained_in(job), sample.negative_sample, job.config.judge.model),
        {one: at for at, one in enumerate(ids)},
    )
    unseen = np.union1d(sample.stale, np.flatnonzero([item not in pictures.ids for item in ids]))
    marked = [*human_labels_on(job, ids)]

    def wanted(left: Mapping[str, int]) -> Iterator[tuple[Ints, int]]:
        taken: dict[str, list[int]] = {}
        for item, name in (pair for pair in (*marked, *judge_session.tried) if pair[0] in places):
            taken.setdefault(name_key(name), []).append(places[item])
        for name in fits.concepts:
            yield np.union1d(unseen, np.array(taken.get(name_key(name), []), np.int64)), min(size, left[name])

    def detectors(heard: Mapping[str, JudgeLabels]) -> Detectors:
        assembly = Assembly(sample.preprocessing, sample.negative_sample, None, {}, False)
        return assembly.detectors(rounds.corrected(heard), {}, fits.features, fits.method)

    judge_session.announce(sum(left.values()), "question")
    while any(left.values()):
        heard = judge_labels_of(job, sample, teaching(judge_session.answers))
        chosen = zip(fits.concepts, rounds.questions(heard, wanted(left)), strict=True)
        # One of each concept in turn, so that a run that is cut short leaves them even.
        turns = zip_longest(*([(ids[at], name) for at in own] for name, own in chosen))
        if not (pairs := [pair for turn in turns for pair in turn if pair]):
            return
        judge_session.ask("question", pairs, pictures.of(pairs, partial(detectors, heard)), questions)
        left = due(job.config, judge_session.answers, fits.concepts, "question")


def ask_spot_checks(job: Job, judge_session: JudgeSession) -> None:
    """Each concept's first ones, but for those that a person has answered."""
    names = (detectors := load_detectors(job)).concepts
    if not any((left := due(job.config, judge_session.answers, names, "spot check")).values()):
        return
    drawn = spot_checks_of(job)
    human_labels = human_labels_on(job, (item for item, _ in drawn))
    pairs = [(item, concept) for item, concept in drawn if (item, name_key(concept)) not in human_labels]
    if not (pairs := [pair for pair in pairs if pair not in judge_session.tried and left[pair[1]]]):
        return
    pictures = Pictures(job, [item for item, _ in pairs])
    if not judge_session.answers:
        pictures.require(pairs[0][0])

    def following() -> list[tuple[str, str]]:
        room, found = Counter(due(job.config, judge_session.answers, names, "spot check")), []
        for pair in pairs:
            if pair[0] in pictures.ids and pair not in judge_session.tried and room[pair[1]]:
                found.append(pair)
                room[pair[1]] -= 1
        return found

    if chosen := following():
        judge_session.announce(len(chosen), "spot check")
    while chosen:
        judge_session.ask("spot check", chosen, pictures.of(chosen, lambda: detectors), questions_for(job, names))
        chosen = following()


def notes_on(job: Job, judge_session: JudgeSession) -> Iterator[str]:
    counts, unclear = judge_session.counts, [one for one in judge_session.answers if one.label is None]
    if unclear:
        yield f"The judge said neither yes nor no {len(unclear):,} times, as in {unclear[0].reply!r}. See `answers/`."
    if counts["failed"]:
        yield f"The judge left {counts['failed']:,} questions without a reply ({judge_session.failure}). It got others."
    if counts["broken"]:
        yield f"{counts['broken']:,} pictures could not be read, and the judge got others."
    records = load_detectors(job).catalogue.concepts
    if doubted := [one.name for one in records if one.judged and one.judged.belief < DOUBTED]:
        yield f"The judge is hardly believed on {some(doubted)}. Describe them better, or try another model."
