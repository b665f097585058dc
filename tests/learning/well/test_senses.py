import numpy as np
import pytest

from well_spark.learning.well.curriculum import left_out_regression, z_score


def test_with_no_other_sense_the_evidence_is_in_standard_errors():
    rng = np.random.default_rng(0)
    found = []
    for _ in range(300):
        target = rng.permutation(np.arange(150) < 30) - 0.2
        found.append(z_score(left_out_regression(rng.normal(size=(150, 40)) / 40**0.5, target), target))
    assert np.std(found) == pytest.approx(1, abs=0.15)
    assert np.mean(found) < 0.1
