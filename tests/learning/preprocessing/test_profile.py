import numpy as np
import pandas as pd
import pytest

from benchmarks.real_data import Arrays, features_in
from well_spark.learning.preprocessing.profile import DRIFTED, SHIFTED, compare, profile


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


@pytest.mark.parametrize(("width", "subjects"), [(64, 5), (64, 20), (256, 10)])
def test_a_day_of_one_subject_is_not_foreign(rng, width, subjects):
    subject = rng.integers(subjects, size=4000)
    rows = 1.5 * rng.normal(size=(subjects, width))[subject] + rng.normal(size=(4000, width))
    assert not any(compared(rows[:1000], rows[subject == one]).is_foreign for one in range(subjects))
    assert compared(rows[:1000], rows[1000:1500, rng.permutation(width)]).is_foreign


def test_nor_is_it_in_real_whitened_features(data):
    ids, rows = features_in(str(data / "yt8m/audio.npy"))
    truth = pd.read_csv(data / "yt8m/truth.csv", dtype=str)
    for concept in truth["concept"].value_counts().index[:40]:
        assert not compared(rows[:1000], rows[ids.isin(truth["id"][truth["concept"] == concept])]).is_foreign


@pytest.mark.usefixtures("data")
def test_real_features_of_one_subject_are_their_extractors_and_another_pooling_shows():
    photos, others = Arrays("strict"), Arrays("coco").features
    assert not any(compared(photos.features, photos.features[shows]).is_foreign for shows in photos.truth.T)
    assert compared(photos.features[:, :512], others).is_foreign
    keyframes = others[:8000].reshape(1000, 8, -1)
    assert compared(keyframes.mean(axis=1), keyframes.max(axis=1)).shift > SHIFTED
