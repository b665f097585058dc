import numpy as np
import pytest
from scipy import sparse

from well_spark.learning.preprocessing.feature_sets import fit_feature_sets, from_arrays, to_arrays
from well_spark.learning.preprocessing.projection import fit_projection

pytestmark = pytest.mark.filterwarnings("error")


def features(rng, count, width):
    """Non-negative and correlated, as a network's are."""
    return np.maximum(rng.standard_normal((count, 40)) @ rng.standard_normal((40, width)), 0).astype("f4")


def explained(rows, target):
    """The share of the target's variance that a linear function of the rows gives."""
    target = target - target.mean(axis=0)
    return 1 - np.var(target - rows @ np.linalg.lstsq(rows, target)[0]) / np.var(target)


@pytest.mark.parametrize("width", [200, 1500])
def test_wide_rows_come_out_centred_decorrelated_and_free_of_their_length(rng, width):
    raw = features(rng, 600, width)
    projection = fit_projection(raw, None, 32, 0)
    rows = projection.apply(raw)
    assert (rows.shape, rows.dtype, rows.flags.c_contiguous) == ((600, 32), np.float32, True)
    np.testing.assert_allclose(rows.mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(np.corrcoef(rows.T), np.eye(32), atol=1e-3)
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, atol=0.1)
    np.testing.assert_allclose(projection.apply(7 * raw), rows, atol=1e-4)


def test_narrow_rows_keep_their_length_whatever_their_units(rng):
    latent = rng.standard_normal((200, 3))
    raw = (latent * [1e-3, 1, 1e4] + [0, 50, 0]).astype("f4")
    rows = fit_projection(raw, None, 256, 0).apply(raw)
    assert explained(rows, latent) > 0.999
    assert rows.std(axis=0).min() > 0.4


def test_no_kind_dominates_through_its_scale_or_width(rng):
    wide, small = 1000 * features(rng, 800, 900), features(rng, 800, 100) / 1000
    raw = np.hstack([wide, small])
    rows = fit_feature_sets(raw, None, [900, 100], 40, 0).apply(raw)
    assert min(explained(rows, wide), explained(rows, small)) > 0.3


def test_directions_that_predict_words_are_lengthened(rng):
    raw = rng.standard_normal((3000, 80)).astype("f4")
    words = sparse.csr_matrix(raw[:, :4] > 1)

    def reach(projection):
        moved = projection.apply(np.eye(80, dtype="f4")[[0]] + np.eye(80, dtype="f4")[[50]])
        return [float((moved @ projection.apply(np.eye(80, dtype="f4")[[j]]).T)[0, 0]) for j in (0, 50)]

    named, unnamed = reach(fit_projection(raw, words, 80, 0))
    assert named > 2 * unnamed > 0
    named, unnamed = reach(fit_projection(raw, None, 80, 0))
    assert named == pytest.approx(unnamed, rel=0.2)


def test_it_survives_storage_without_pickle_and_leaves_its_input_alone(rng, tmp_path):
    raw = features(rng, 100, 90)
    before = raw.copy()
    projection = fit_projection(raw, None, 16, 0)
    np.savez(tmp_path / "projection.npz", **to_arrays(projection, "own"))
    with np.load(tmp_path / "projection.npz", allow_pickle=False) as stored:
        np.testing.assert_array_equal(from_arrays(dict(stored), "own").apply(raw), projection.apply(raw))
    np.testing.assert_array_equal(raw, before)


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (3, 2000), (40, 100), (50, 2)])
@pytest.mark.parametrize("scale", [0, 1])
def test_degenerate_samples_give_finite_rows(rng, shape, scale):
    raw = scale * rng.standard_normal(shape).astype("f4")
    raw[0] = 0
    for words in (sparse.csr_matrix((shape[0], 0)), sparse.csr_matrix(rng.random((shape[0], 5)) < 0.5)):
        projection = fit_projection(raw, words, 256, 0)
        assert np.isfinite(projection.apply(np.vstack([raw, np.ones(shape[1], "f4")]))).all()
        assert len(projection.apply(raw[:0])) == 0
