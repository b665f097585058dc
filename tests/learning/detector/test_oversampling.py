import numpy as np
import pytest
from scipy.special import expit

from well_spark.learning.detector.methods import fit_detector
from well_spark.learning.problem import Examples
from well_spark.learning.settings import Settings


@pytest.mark.parametrize("every", [1, 20])
def test_probabilities_count_the_collection_when_the_background_is_a_sample(every):
    rng = np.random.default_rng(0)
    shows = rng.random(60_000) < 0.02
    rows = (rng.normal(size=(len(shows), 8)) + 3 * np.outer(shows, np.eye(8)[0])).astype(np.float32) / 3
    matched = shows & (rng.random(len(shows)) < 0.6)
    none = np.zeros(matched.sum(), int)
    absence = (~matched[::every]).astype(np.float32)
    fitted = fit_detector(
        Examples(rows[matched], none + 1.0, none, none, rows[::every].copy(), absence, every), Settings(), 0
    )
    scores = rows @ fitted.weights + fitted.bias
    # Right labels that miss many items are taken to miss the untypical ones, so the share errs high here.
    assert 0.015 < expit(fitted.calibration.slope * scores + fitted.calibration.intercept).mean() < 0.032
    assert np.mean(scores >= fitted.calibration.threshold) == pytest.approx(0.02, rel=0.4)
