"""Where the negative sample far outnumbers the labels, a part of it is enough to choose C and to pace them.

Only the last w-step then sees all of it.
"""

from dataclasses import replace

import numpy as np

from well_spark.learning.preprocessing.negative_sample import NegativeSample
from well_spark.learning.problem import Problem, Round
from well_spark.learning.settings import Settings
from well_spark.learning.svm.rows import Rows

FEWEST_NEGATIVES, NEGATIVES_A_LABEL = 4096, 8
FEWEST_THINNED = 20_000  # a smaller negative sample costs little
FEWEST_SEEN, SEEN_A_LABEL = 32_768, 1024


def seen(negative_sample: NegativeSample, labels: int) -> NegativeSample:
    """All that a rare concept's detector sees, so that very many of them cost no more than their labels warrant."""
    count = max(FEWEST_SEEN, SEEN_A_LABEL * labels)
    if len(negative_sample.starts) or count >= len(negative_sample.rows):
        return negative_sample
    rows, embeddings, absence = (
        negative_sample.rows[:count],
        negative_sample.embeddings[:count],
        negative_sample.absence[:count],
    )
    return replace(negative_sample, rows=rows, embeddings=embeddings, absence=absence)


def thinned(problem: Problem, settings: Settings) -> Problem:
    """The negative sample is in a random order, so its first rows are a fair sample. A given C is for all rows."""
    rows, count = problem.rows, max(FEWEST_NEGATIVES, NEGATIVES_A_LABEL * len(problem.rows.labelled))
    is_default = settings.method == "well" and settings.leave_one_out and not (settings.c or settings.age)
    if not is_default or settings.loss == "hinge" or len(rows.negative_sample) < max(FEWEST_THINNED, 2 * count):
        return problem
    part = Rows(rows.labelled, rows.negative_sample[:count], rows.counted[:count])
    thin = problem.mapped(lambda column: column[: len(part)], part, None)
    return replace(thin, thinning=len(rows.negative_sample) / count) if thin.negatives.any() else problem


def completed(problem: Problem, thin: Problem, kept: Round, rng: np.random.Generator) -> Round:
    belief = np.append(kept.belief, np.ones(len(problem.rows) - len(thin.rows)))
    # Halfway: the C of the part is too supple for all negatives, and their total weight there too stiff.
    share = 1 / np.sqrt(thin.thinning)
    # The part, weighed as all of them, comes near enough to spare half of the passes over all.
    near = thin.solve(kept.c * kept.belief * np.where(thin.negatives, thin.thinning * share, 1), rng)
    costs = kept.c * belief * np.where(problem.negatives, share, 1)
    return problem.solve(costs, rng, near).as_round(kept.c, belief, kept.age)
