import numpy as np
import pytest

from benchmarks.real_data import Arrays
from well_spark.learning.profile import DRIFTED, SHIFTED, compare, profile


def compared(one, other):
    return compare(*(profile(rows, [rows.shape[1]]) for rows in (one, other)))


def extracted(seed, latent, width):
    return np.maximum(latent @ np.random.default_rng(seed).normal(size=(latent.shape[1], width)), 0)


@pytest.mark.parametrize("width", [16, 100, 3000])
@pytest.mark.parametrize("seed", range(3))
def test_another_extractor_is_foreign_and_other_items_are_not(rng, width, seed):
    ours, others = rng.normal(size=(2, 500, 10)) + 0.3
    assert compared(extracted(seed, ours, width), extracted(seed + 9, ours, width)).is_foreign
    found = compared(extracted(seed, ours, width), 7 * extracted(seed, others, width))
    assert (found.is_foreign, found.shift < DRIFTED) == (False, True)


def test_too_few_rows_or_no_structure_say_nothing(rng):
    assert compared(rng.random((20, 50)), 5 + rng.random((900, 50))) == (False, 0)
    assert not compared(*rng.normal(size=(2, 900, 50))).is_foreign


@pytest.mark.usefixtures("data")
def test_real_features_of_one_subject_are_their_extractors_and_another_pooling_shows():
    photos, others = Arrays("strict"), Arrays("coco").features
    assert not any(compared(photos.features, photos.features[shows]).is_foreign for shows in photos.truth.T)
    assert compared(photos.features[:, :512], others).is_foreign
    keyframes = others[:8000].reshape(1000, 8, -1)
    assert compared(keyframes.mean(axis=1), keyframes.max(axis=1)).shift > SHIFTED
