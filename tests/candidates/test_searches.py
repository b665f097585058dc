"""The searches, the loss and its subgradient against brute force on seeded small bags."""

from itertools import product

import numpy as np
import pytest
from scipy.special import softmax

from well_spark.candidates.method.bags import Bag, Rule, pack
from well_spark.candidates.method.best import best_candidates, soften
from well_spark.candidates.method.cccp import assess, one_hot
from well_spark.candidates.method.cross_validation import mistakes
from well_spark.candidates.method.pegasos import bag_loss
from well_spark.candidates.method.violator import most_violated

CLASSES = [0, 1, 2, None]
NULL = 3
every_rule = pytest.mark.parametrize("rule", list(Rule), ids=lambda rule: rule.name)


def is_candidate(z, bag):
    if bag.rule == Rule.LISTED:
        return [CLASSES[k] for k in z] in bag.vectors
    given = [k for k in z if k != NULL]
    if not set(given) <= set(bag.names):
        return False
    if bag.rule == Rule.CAPTION:
        return len(set(given)) == len(given) and bool(given) == bool(bag.names)
    return len(set(given)) == min(len(z), len(bag.names))


def cases(rule, count=250):
    """A packed bag, its scores, and all labelings split into the candidates and the rest."""
    rng = np.random.default_rng(int(rule))
    for number in range(count):
        size = rng.integers(1, 5)
        if rule == Rule.LISTED:
            drawn = rng.integers(rng.integers(1, 5), size=(rng.integers(1, 12), size))
            bag = Bag(number, range(size), rule, vectors=[[CLASSES[k] for k in z] for z in drawn])
        else:
            bag = Bag(number, range(size), rule, names=rng.permutation(3)[: rng.integers(4)].tolist())
        labelings = list(product(range(4), repeat=size))
        inside = np.array([z for z in labelings if is_candidate(z, bag)])
        outside = [z for z in labelings if not is_candidate(z, bag)]
        scores = rng.normal(size=(size, 4)) * rng.choice([0.3, 3])
        # A trained model favours a candidate, which is the hard case; whole numbers make ties.
        scores[range(size), rng.choice(inside)] += rng.choice([0, 2, 8])
        scores = scores.round() if number % 5 == 0 else scores
        yield pack([bag], CLASSES), scores.astype(np.float32), inside, outside


def score(scores, z):
    return float(scores[range(len(z)), z].sum())


def dense(shares):
    start, label, share = shares
    matrix = np.zeros((len(start) - 1, 4))
    matrix[np.repeat(range(len(matrix)), np.diff(start)), label] = share
    return matrix


def hamming(z, inside):
    return (inside != z).sum(axis=1).min()


def delta(z, inside):
    return max(1, (inside != z).all(axis=0).sum())


def convex_loss(scores, frozen, inside, outside):
    violation = max((delta(z, inside) + score(scores, z) for z in outside), default=-np.inf)
    return max(0, violation - np.mean([score(scores, z) for z in frozen]))


@every_rule
def test_best_candidate(rule):
    for bags, scores, inside, _ in cases(rule):
        found = best_candidates(scores, bags)
        assert hamming(found, inside) == 0
        assert score(scores, found) == pytest.approx(max(score(scores, z) for z in inside), abs=1e-4)


@every_rule
def test_most_violated_labeling(rule):
    for bags, scores, inside, outside in cases(rule):
        found = np.empty(len(scores), np.int64)
        value = most_violated(scores, bags, 0, found)
        expected = max((delta(z, inside) + score(scores, z) for z in outside), default=-np.inf)
        assert value == pytest.approx(expected, abs=1e-4)
        if outside:
            assert tuple(found) in outside
            assert delta(found, inside) + score(scores, found) == pytest.approx(expected, abs=1e-4)


@every_rule
def test_loss_is_brute_force_and_bounds_the_hamming_loss_from_below(rule):
    for bags, scores, inside, outside in cases(rule, 100):
        best = max(inside, key=lambda z: score(scores, z))
        # With one feature for each instance, the weights are the scores.
        loss = assess(np.eye(len(scores), dtype=np.float32), bags, scores.T)[1].loss
        assert loss == pytest.approx(convex_loss(scores, [best], inside, outside), abs=1e-4)
        exact = max([0, *(hamming(z, inside) + score(scores, z) - score(scores, best) for z in outside)])
        assert loss <= exact + 1e-4
        if len(scores) == 1 or len(inside) == 1:  # here the two forms of Δ are one
            assert loss == pytest.approx(exact, abs=1e-4)


@every_rule
@pytest.mark.parametrize("first_round", [True, False])
def test_subgradient_supports_the_convex_loss(rule, first_round):
    rng = np.random.default_rng(0)
    for bags, scores, inside, outside in cases(rule, 50):
        frozen = inside if first_round else inside[-1:]
        slope = np.empty(scores.shape)
        loss = bag_loss(scores, bags, 0, bags.uniform if first_round else one_hot(frozen[0]), slope)
        assert loss == pytest.approx(convex_loss(scores, frozen, inside, outside), abs=1e-4)
        step = rng.normal(size=scores.shape)
        for moved in (0.01 * step, -0.01 * step, step):
            assert convex_loss(scores + moved, frozen, inside, outside) >= loss + np.sum(slope * moved) - 1e-4


@every_rule
def test_first_round_averages_all_candidates(rule):
    for bags, _, inside, _ in cases(rule, 100):
        np.testing.assert_allclose(dense(bags.uniform), np.eye(4)[inside].mean(axis=0))
        assert bags.uniform.share.min() > 0


@every_rule
def test_softening_is_a_softmax_over_listed_candidates(rule):
    for bags, scores, inside, _ in cases(rule, 50):
        best = best_candidates(scores, bags)
        mixture = np.average(np.eye(4)[inside], 0, softmax([score(scores, z) / 0.5 for z in inside]))
        expected = mixture if rule == Rule.LISTED else np.eye(4)[best]
        np.testing.assert_allclose(dense(soften(best, scores, bags, 0.5)), expected, atol=1e-4)


def test_mistakes_of_listed_vectors_are_the_hamming_distance():
    for bags, scores, inside, _ in cases(Rule.LISTED, 100):
        assert mistakes(scores.argmax(axis=1), bags) == hamming(scores.argmax(axis=1), inside)


@pytest.mark.parametrize(("named", "guessed"), [(1, 0), (0.5, 0.5), (0, 1)])
def test_mistakes_of_names_estimate_the_errors_beyond_those_of_all_null(named, guessed):
    rng, null = np.random.default_rng(0), 40
    truth = np.where(rng.random(8000) < 0.5, rng.integers(null, size=8000), null)
    predicted = np.where(rng.random(8000) < named, truth, null)
    predicted = np.where(rng.random(8000) < guessed, rng.integers(null, size=8000), predicted)
    captions = [
        Bag(at, range(at, at + 2), Rule.CAPTION, names=list({*truth[at : at + 2], rng.integers(null)} - {null}))
        for at in range(0, 8000, 2)
    ]
    errors = (predicted != truth).sum() - (truth != null).sum()
    assert mistakes(predicted, pack(captions, [*range(null), None])) == pytest.approx(errors, abs=200)


@pytest.mark.parametrize(("rule", "size"), [(Rule.CAPTION, 40), (Rule.VIDEO, 600)])
def test_bags_too_large_to_list_recover_a_planted_labeling(rule, size):
    rng = np.random.default_rng(0)
    planted = np.full(size, 30)
    planted[rng.permutation(size)[:25]] = range(25)
    scores = (rng.random((size, 31)) + 3 * np.eye(31)[planted]).astype(np.float32)
    bags = pack([Bag("large", range(size), rule, names=range(25))], [*range(30), None])
    np.testing.assert_array_equal(best_candidates(scores, bags), planted)
    violator = np.empty(size, np.int64)
    most_violated(scores, bags, 0, violator)
    assert (violator != planted).sum() == 1
