from pathlib import Path

import numpy as np
import pytest
import yaml
from pydantic import ValidationError

from well_spark.learning import problem as problems
from well_spark.learning import selection
from well_spark.learning.detector.methods import fit_detector
from well_spark.learning.problem import Problem
from well_spark.learning.settings import Settings
from well_spark.learning.well.loop import well

PLAIN = {"c": 0.3, "leave_one_out": False, "pace_negatives": True, "age": 1.5, "curriculum": "none"}
both_regularisers = pytest.mark.parametrize("regulariser", ["linear", "binary"])


@pytest.fixture
def paper():
    return yaml.safe_load((Path(__file__).parents[3] / "conf/paper.yaml").read_text())["train"]


@pytest.fixture
def exact(world, monkeypatch):
    """A small problem whose w-steps are solved closely enough for the theory to hold."""
    monkeypatch.setattr(problems, "TOLERANCE", 1e-7)
    labelled = world.draw(other=40, concept=80)
    examples = world.examples(labelled, confidence=world.rng.integers(1, 4, 120), negative_sample=world.draw(other=200))
    return Problem.of(examples, "hinge")


@both_regularisers
@pytest.mark.parametrize("curriculum", ["none", "matched", "confidence"])
def test_at_a_fixed_age_the_objective_never_rises(exact, rng, regulariser, curriculum):
    settings = Settings(**PLAIN | {"regulariser": regulariser, "curriculum": curriculum, "age": 1.3})
    objectives = [each.objective for each in well(exact, settings, rng)]
    assert np.diff(objectives).max() < 1e-3
    assert objectives[-1] < objectives[0] - 1e-2


@both_regularisers
def test_the_objective_is_the_latent_robust_one(exact, rng, regulariser):
    for each in well(exact, Settings(**PLAIN, regulariser=regulariser), rng):
        capped = np.minimum(np.maximum(0, 1 - exact.labels * exact.rows.scores(each.weights)), 1.5)
        robust = capped - 1.5 if regulariser == "binary" else capped - capped**2 / 3 - 0.75
        assert each.objective == pytest.approx(each.weights @ each.weights / 2 + 0.3 * robust.sum(), rel=1e-4)


@both_regularisers
def test_at_an_endless_age_it_is_the_batch_svm(exact, rng, regulariser):
    *_, last = well(exact, Settings(**PLAIN | {"age": 1e9}, regulariser=regulariser), rng)
    np.testing.assert_allclose(last.weights, exact.solve(np.float32(0.3), rng).solution.weights, atol=5e-3)


def test_it_beats_batch_training_on_noisy_labels(world):
    examples = world.examples(world.draw(other=400, concept=100))
    ours, batch = (fit_detector(examples, Settings(method=method), 0) for method in ("well", "batch"))
    assert world.quality(ours) > world.quality(batch) + 0.01
    assert ours.belief[400:].mean() > 0.8 > 0.3 > ours.belief[:400].mean()


def test_the_curriculum_drops_a_words_other_sense(world):
    groups = [world.draw(4, 32, 4), world.draw(55, 90, 55), world.draw(360, 180, 360)]
    examples = world.examples(np.vstack(groups), confidence=np.repeat([1, 0.6, 0.3], [40, 200, 900]))
    guided, blind = (fit_detector(examples, Settings(curriculum=kind), 0) for kind in ("confidence", "none"))
    assert world.quality(guided) > world.quality(blind) + 0.3
    assert guided.belief[-360:].mean() < 0.1


def test_the_curriculum_keeps_right_labels_that_are_only_worded_differently(world):
    labelled = world.draw(concept=400)
    fitted = fit_detector(world.examples(labelled, confidence=np.where(labelled[:, 5] > 0, 2, 1)), Settings(), 0)
    assert fitted.belief[labelled[:, 5] <= 0].mean() > 0.9


def test_the_papers_config_grows_the_age_and_keeps_the_best_iteration(world, paper):
    fitted = fit_detector(world.examples(world.draw(other=60, concept=140)), Settings(**paper), 0)
    assert [each.age for each in fitted.history] == pytest.approx(0.5 + 0.02 * np.arange(100))
    assert fitted.history[fitted.stopped_at].validation_ap == max(each.validation_ap for each in fitted.history)
    assert np.isfinite(fitted.history).all()
    assert world.quality(fitted) > 0.6  # chance is 0.08


def test_held_out_labels_are_the_trusted_ones_or_else_a_fifth(world, rng):
    labelled = world.draw(concept=100)
    training, held = selection.hold_out(Problem.of(world.examples(labelled), "hinge"), rng)
    assert held[:100].sum() == 20
    np.testing.assert_array_equal(training.importance == 0, held)

    trusted = np.repeat([0, 1, -1], [90, 5, 5])
    _, held = selection.hold_out(Problem.of(world.examples(labelled, trusted=trusted), "hinge"), rng)
    assert np.flatnonzero(held).tolist() == list(range(90, 100))


@pytest.mark.parametrize(
    "keys", [{"age_step": 0.1}, {"pace_negatives": True}, {"curriculum": "matched"}, {"keep_positives": 0}]
)
def test_settings_that_cannot_work_are_refused(keys):
    with pytest.raises(ValidationError, match=next(iter(keys))):
        Settings(**keys)
