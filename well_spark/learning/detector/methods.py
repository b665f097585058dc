"""The step for one concept: its examples in, a detector out, by the chosen method."""

from dataclasses import dataclass, field, replace

import numpy as np

from well_spark.learning import selection
from well_spark.learning.arrays import Bools, Floats, Ints
from well_spark.learning.detector import baselines, expansion, fusion, thinning
from well_spark.learning.detector.audit import audit
from well_spark.learning.detector.feedback import with_feedback
from well_spark.learning.detector.fields import weigh_fields
from well_spark.learning.detector.held_out import held_out
from well_spark.learning.detector.labels import FEWEST_EXAMPLES
from well_spark.learning.label_model import constants, direction
from well_spark.learning.label_model.curve import Calibration
from well_spark.learning.label_model.direction import Answered
from well_spark.learning.label_model.model import Observed, after_answers, before_answers, curve_of, to_ask
from well_spark.learning.metrics import Iteration
from well_spark.learning.problem import Examples, Problem, Segments
from well_spark.learning.settings import Settings
from well_spark.learning.video import attention
from well_spark.learning.well.loop import well
from well_spark.learning.zero_shot import blending

METHODS = {
    "well": well,
    "batch": baselines.batch,
    "spl": baselines.spl,
    "adaboost": baselines.adaboost,
    "hard_negatives": baselines.hard_negatives,
    "baby_learning": baselines.baby_learning,
}
FEWEST_MATCHES = 20  # with fewer, items with human labels also train the SVM


@dataclass(frozen=True)
class Fitted:
    """A linear detector, how it was learned, and what it thinks of its labels."""

    weights: Floats
    bias: float
    related: float  # the weight of the relations' score
    peak: float | None  # if it was trained on segments, how much the best one counts beside their mean
    prior_share: float  # the zero-shot score's share of the detector
    c: float
    first_c: float
    history: list[Iteration]
    stopped_at: int  # the index in history of the detector that was kept
    precision: float | None  # the estimated share of web labels that are right, if there are any
    observed: Observed
    calibration: Calibration  # by its own labels alone. The assembly lets the concepts borrow from each other
    belief: Floats  # each labelled row's final weight v
    plausibility: Floats  # each labelled row's probability of showing the concept, judged without its own label
    sample_scores: Floats  # each sampled row's score, judged without its own label
    questions: Ints  # the sampled rows that a person should judge next
    stand_ins: Ints  # the expansions that count as mentions of the concept
    base: Floats  # the weights and the bias before human labels turned them, from which a review goes on
    bulk: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # the labelled rows that did not count


def _train(
    problem: Problem, examples: Examples, settings: Settings, rng: np.random.Generator, may_thin: bool, known: float
) -> tuple[Problem, selection.Stop]:
    """The problem with its rows weighed as they were trained on, and its detector."""
    if (
        settings.leave_one_out
        and problem.matches.sum() >= FEWEST_MATCHES
        and problem.without_human_labels().negatives.any()
    ):
        problem = problem.without_human_labels()
    if settings.loss == "hinge" and settings.c is None:
        # For a rare concept, the plain hinge is lowest with a detector that says no to everything.
        problem = problem.balanced()
    problem = expansion.confirm_expansions(problem, examples, rng)
    if problem.zero_shot is not None and not problem.positives.any():
        return problem, selection.Stop(blending.alone(problem), 0, [])
    if settings.method == "well" and settings.curriculum == "confidence":
        problem = weigh_fields(problem, examples.fields, rng)
    thin = thinning.thinned(problem, settings) if may_thin else problem
    if settings.leave_one_out or settings.method == "batch":
        training, validation = thin, selection.validating_rows(thin)
    else:
        training, validation = selection.hold_out(problem, rng)

    rounds = METHODS[settings.method](training, settings, rng)
    # An age that follows the data settles, so its later iterations deserve the benefit of the doubt.
    stop = selection.choose_round(rounds, training, validation, settings.method == "well" and settings.age is None)
    base = stop.kept if thin is problem else thinning.completed(problem, thin, stop.kept, rng)
    base = held_out(problem, base, examples)
    if settings.leave_one_out and not problem.matches.any():  # a name that the model knows has had this step already
        base = with_feedback(problem, base, 1 - known)
    return problem, stop._replace(kept=fusion.fuse(problem, base, examples.blocks, examples.related))


def _item_weights(examples: Examples, named: Bools) -> Floats:
    """How much each labelled item, and then each of the negative sample's, counts in the first rows of `counts.Row`."""
    own, absence = examples.importance * np.ones(len(named)) / examples.oversampling, examples.absence
    return np.hstack([own * np.array([np.ones(len(named)), named, ~named]), [absence > 0, 0 * absence, absence]])


def fit_detector(
    examples: Examples, settings: Settings, seed: int, questions: int = 0, segments: Segments | None = None
) -> Fitted:
    """Needs a positive and a negative, unless zero-shot alone serves. The same arguments give the same detector."""
    attended = attention.attend(examples, segments) if segments else examples
    problem = given = Problem.of(attended, settings.loss)
    count = len(attended.labelled)
    known, stop = blending.is_known(problem, examples), None
    if examples.has_enough:
        problem, stop = _train(problem, examples, settings, np.random.default_rng(seed), not segments, known)
        problem = replace(problem, trusted=given.trusted)
    stop = stop or selection.Stop(blending.alone(problem), 0, [])
    direct = (examples.confidence > 0) & (examples.expansion == 0)
    stand_ins = problem.direct[:count] & ~direct & expansion.from_terms(examples)
    named = direct = direct | stand_ins
    if direct.sum() < expansion.FEWEST_ITEMS and known < 0.5:  # related terms or examples are all that tell of it
        named = problem.positives[:count]
    base, peak = stop.kept, None
    if base.c:
        base = blending.blended(problem, base, _item_weights(attended, named), known)
    if segments:
        problem, base, peak = attention.whole_items(examples, segments, problem, base)

    line = examples.zero_shot_curve
    if known < 1 and np.sum(problem.positives & problem.trusted) >= FEWEST_EXAMPLES > direct.sum():
        line = tuple(known * np.array(line or (0, 0)) + (1 - known) * np.array(constants.UNNAMED))
    matches, items = np.count_nonzero(examples.importance * direct), _item_weights(examples, named)
    observed = Observed.of(base.left_out, items, matches, known > 0.5, line)

    # In the paper's variant, trusted labels only choose the stopping iteration.
    own, left_out = np.flatnonzero(problem.trusted & settings.leave_one_out), base.left_out
    rows = problem.rows.negative_sample if len(problem.rows.negative_sample) else problem.rows.labelled
    answered = Answered(problem.rows.labelled[own], left_out[own], problem.labels[own] > 0)
    model = before_answers([observed])
    turned = direction.turn(answered, *observed.in_scores(model.posterior), rows, problem.of_sample(left_out))
    if len(own):
        labelled = turned.apply(problem.rows.labelled, left_out[:count])
        left_out = np.concatenate([labelled, turned.scores[: len(problem.rows.negative_sample)]])
        left_out[own] = turned.held_out
        observed = observed.with_answers(turned.held_out, answered.says)
    log_odds = to_ask(model, observed, problem.of_sample(left_out))

    final = base._replace(left_out=left_out, scores=left_out, zero_shot_weight=turned.stretch * base.zero_shot_weight)
    verdict = audit(problem, final, problem.null(left_out))
    before = np.append(base.weights[:-1], np.array([base.zero_shot_weight, base.related]) @ examples.score_weights)
    weights, bias = turned.detector(before, float(base.weights[-1]))
    return Fitted(
        weights=weights,
        bias=bias,
        related=turned.stretch * base.related,
        peak=peak,
        prior_share=blending.share(problem, final),
        c=base.c,
        first_c=stop.first_c,
        history=stop.history,
        stopped_at=stop.at,
        precision=verdict.precision,
        observed=observed,
        calibration=curve_of(after_answers(model, [observed])[0], observed),
        belief=verdict.belief,
        plausibility=verdict.plausibility,
        sample_scores=left_out[count:],
        questions=direction.questions(rows, log_odds, turned.precision, examples.already_answered, questions),
        stand_ins=np.unique(examples.expansion[stand_ins]),
        base=np.append(before, base.weights[-1]).astype(np.float32),
    )
