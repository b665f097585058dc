"""The curriculum region Ψ of equation 5: no sample outweighs one of an earlier group."""

import numpy as np
from scipy import linalg
from scipy.optimize import isotonic_regression

from well_spark.learning import precision, selection
from well_spark.learning.arrays import Bools, Floats, Ints
from well_spark.learning.problem import Problem
from well_spark.learning.settings import Curriculum

NO_GROUP = -1
FEWEST_MATCHES = 30
RIDGE = 0.05  # for each match
LEAST_Z = 3.0  # standard errors; it is tested for every concept, and a false alarm drops half of the matches
MOST_PRECISION = 0.4  # the highest precision at which suspects count as something else


def region(kind: Curriculum, problem: Problem, rng: np.random.Generator) -> tuple[Ints, Bools]:
    """Each row's group, of which a lower number comes first; and the rows that may get any weight."""
    groups, admitted = np.full(len(problem.rows), NO_GROUP), np.ones(len(problem.rows), bool)
    if kind == "matched":
        groups = (problem.labels < 0).astype(int)
    elif kind == "confidence":
        admitted = ~other_sense(problem, rng)
        # Expansions have no place in the order: their lower importance already says that they are doubtful.
        ordered = problem.direct & admitted
        groups[ordered] = precision.group_by_confidence(problem.confidence[ordered])
    return groups, admitted


def constrained(losses: Floats, groups: Ints, importance: Floats) -> Floats:
    """The losses whose plain v-step is the exact v-step inside Ψ, for either regulariser and any age.

    Within a group the best weights fall as the loss rises, so sorting each group by loss turns the
    partial order into a total one at no cost. Under a total order the linear regulariser's problem is
    an isotonic regression, and the binary one's solution is a level set of that same regression.
    """
    ordered = np.flatnonzero((groups != NO_GROUP) & (importance > 0))
    ordered = ordered[np.lexsort((losses[ordered], groups[ordered]))]
    levelled = losses.astype(np.float64)
    if len(ordered):
        levelled[ordered] = isotonic_regression(levelled[ordered], weights=importance[ordered]).x
    return levelled


def other_sense(problem: Problem, rng: np.random.Generator) -> Bools:
    """The matches to leave out; none, unless two tests agree that they show something else.

    Another sense looks as coherent as the concept, so an SVM learns it and its losses are small. But it
    is rarer among confident matches than among doubtful ones, and that contrast shows in the pictures.
    """
    suspects = np.zeros(len(problem.rows), bool)
    direct = np.flatnonzero(problem.direct)
    groups = precision.group_by_confidence(problem.confidence[direct])
    if len(direct) < FEWEST_MATCHES or not groups.any():
        return suspects
    sizes = np.bincount(groups)
    confidence = -np.log(np.cumsum(sizes) - (sizes - 1) / 2)[groups]  # of its group's mean rank
    confidence -= confidence.mean()
    expected = left_out_regression(problem.rows.labelled[direct], confidence)
    if z_score(expected, confidence) <= LEAST_Z:
        return suspects
    suspects[direct] = (expected < 0) & (groups > 0)
    # Wording also varies among right labels, as between "cat" and "cats". Those look like the rest.
    scores = problem.solve(selection.SMALL_C * ~suspects, rng).left_out
    return suspects & (precision.estimate(problem.p_values(scores, suspects)) < MOST_PRECISION)


def z_score(expected: Floats, target: Floats) -> float:
    """How well left-out predictions agree with their centred target, in standard errors."""
    # Each pair of rows counts twice, once as each other's teacher, which doubles the variance.
    return float(expected @ target / max(np.sqrt(2) * target.std() * np.linalg.norm(expected), 1e-30))


def left_out_regression(rows: Floats, target: Floats) -> Floats:
    """Ridge regression's prediction for each row, from all the others."""
    rows = rows - rows.mean(axis=0)
    gram = rows.T @ rows + RIDGE * len(rows) * np.eye(rows.shape[1], dtype=rows.dtype)
    solved = rows @ linalg.inv(gram)
    leverage = np.einsum("ij,ij->i", solved, rows)
    return (solved @ (target @ rows) - leverage * target) / (1 - leverage)
