"""A judge is believed as far as it deserves, on generated items whose true odds are known."""

import numpy as np
import pytest
from scipy.special import expit

from well_spark.core.provenance import Provenance
from well_spark.learning.label_model.counts import Scale
from well_spark.learning.label_model.model import Observed
from well_spark.learning.preprocessing.negative_sample import NegativeSample
from well_spark.learning.preprocessing.step import Preprocessing
from well_spark.model.detectors import ConceptRecord
from well_spark.stages.judge.rounds import JudgeLabels, Rounds
from well_spark.training.assembly import Assembly, Trained

ITEMS, WIDTH, CONCEPTS = 1500, 8, 6
RNG = np.random.default_rng(0)
ROWS = np.float32(RNG.normal(size=(ITEMS, WIDTH)) / np.sqrt(WIDTH))
NONE = np.zeros(0, np.int64)
NEGATIVE_SAMPLE = NegativeSample(ROWS, ROWS[:, :0], np.ones(ITEMS), NONE, np.zeros((0, 2)), NONE, ITEMS)
TRUE = 10 * np.eye(CONCEPTS, WIDTH, dtype=np.float32)
SHOWS = RNG.random((ITEMS, CONCEPTS)) < expit(ROWS @ TRUE.T - 4)
WEIGHTS = np.float32(0.8 * TRUE + RNG.normal(size=TRUE.shape))


def trained(at):
    """Its name's line flags too few."""
    scores = ROWS @ WEIGHTS[at]
    record = ConceptRecord(
        name=str(at), matches=0, precision=None, c=0, stopped_at=0, slope=1, intercept=0, threshold=0
    )
    observed = Observed.of(scores, np.ones((1, ITEMS)), 0, True, (Scale.of(scores).spread, -6.0))
    return Trained(record, WEIGHTS[at], 0.0, NONE, NONE, observed)


def outcome(rounds, heard):
    """Each concept's F1, and how far the judge is believed."""
    assembly = Assembly(Preprocessing(None), NEGATIVE_SAMPLE, None, {}, False)
    detectors = assembly.detectors(rounds.corrected(heard), {}, Provenance.unnamed(WIDTH), "well")
    tags, records = ROWS @ detectors.weights.T + detectors.bias >= detectors.thresholds, detectors.catalogue.concepts
    f1 = 2 * (tags & SHOWS).sum(axis=0) / (tags.sum(axis=0) + SHOWS.sum(axis=0))
    return f1, np.array([one.judged.belief if one.judged else np.nan for one in records])


def after(errors, count=3):
    """If the judge errs so often on each concept."""
    says, asked, heard = SHOWS ^ (np.random.default_rng(1).random(SHOWS.shape) < errors), [NONE] * CONCEPTS, {}
    rounds = Rounds([*map(trained, range(CONCEPTS))], NEGATIVE_SAMPLE, "judge")
    for _ in range(count):
        asked = [*map(np.append, asked, rounds.questions(heard, ((own, 10) for own in asked)))]
        heard = {
            str(at): JudgeLabels(NEGATIVE_SAMPLE.take(own), 1.0 * says[own, at], 0 * own)
            for at, own in enumerate(asked)
        }
    assert {len({*own}) for own in asked} == {10 * count}
    return outcome(rounds, heard)


@pytest.mark.drill
def test_a_good_judge_helps_and_one_that_guesses_or_always_agrees_does_no_harm():
    before, (good, belief) = after(0, 0)[0].mean(), after(0.1)
    assert good.mean() > before + 0.03
    assert 0.5 < belief.mean() < 0.95  # it is .8
    for errors in (0.5, ~SHOWS, 1):  # at random, yes to all, and always wrong
        poor, belief = after(errors)
        assert poor.mean() > before - 0.01
        assert belief.mean() < 0.25
    belief = after(np.array([0, 0, 0, 0, 0, 1]))[1]
    assert belief[-1] < 0.2 < 0.4 < belief[:-1].min()


def test_a_persons_labels_overrule_the_answers_and_test_the_judge():
    asked, rounds = np.argsort(-ROWS @ WEIGHTS[0])[100:130], Rounds([trained(0)], NEGATIVE_SAMPLE, "judge")
    known = np.where(SHOWS[asked, 0], 1, -1)
    for says, least, most in ((SHOWS[asked, 0], 0.7, 1), (~SHOWS[asked, 0], 0, 0.1)):
        (one,) = rounds.corrected({"0": JudgeLabels(NEGATIVE_SAMPLE.take(asked), 1.0 * says, known)})
        assert least <= one.record.judged.belief <= most
        np.testing.assert_array_equal(one.weights, WEIGHTS[0])
