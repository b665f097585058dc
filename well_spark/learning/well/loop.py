"""Algorithm 1: alternate an SVM with a closed form for how far each label is believed."""

from collections.abc import Iterator

import numpy as np

from well_spark.learning import selection
from well_spark.learning.problem import Problem, Round
from well_spark.learning.settings import Settings
from well_spark.learning.well import curriculum, pacing, v_step


def well(problem: Problem, settings: Settings, rng: np.random.Generator) -> Iterator[Round]:
    # Line 1: start with v inside Ψ.
    groups, admitted = curriculum.region(settings.curriculum, problem, rng)
    belief = start = admitted.astype(np.float64)
    paced = admitted & (problem.matches | (problem.negatives & ~problem.trusted & settings.pace_negatives))
    groups, importance = groups[paced], problem.importance[paced]
    first_c, detector = selection.choose_c(problem, start, rng, settings.c)

    for iteration in range(settings.iterations):  # line 2
        # Line 3, the w-step: equation 1 over w, on the samples that dropout leaves.
        c = settings.c or pacing.rising_c(first_c, belief[problem.matches & admitted], iteration)
        seen = v_step.dropout(problem.labels, settings.keep_positives, settings.keep_negatives, rng)
        detector = problem.solve(c * belief * seen, rng, warm_start=detector)

        # Line 4, the v-step: equation 1 over v in Ψ, at the age that line 5 gives this iteration.
        scores = detector.left_out if settings.leave_one_out else detector.scores
        losses, age = pacing.losses_and_age(problem, scores, paced, groups, settings, iteration)
        belief = start.copy()
        belief[paced] = v_step.weights(settings.regulariser, losses, age)

        penalty = importance @ v_step.penalty(settings.regulariser, belief[paced], age)
        objective = problem.objective(detector, c * belief) + c * float(penalty)
        yield detector._replace(objective=objective).as_round(c, belief, age)  # line 7 picks among these

        if not (belief[problem.positives].any() and belief[problem.negatives].any()):
            # The age is too young for a whole class, which leaves nothing to separate until it grows.
            if not settings.age_step:
                return
            belief = start
