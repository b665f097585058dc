import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from well_spark.learning import duplicates
from well_spark.learning.duplicates import MOST_RESIDUAL, SIDE, cells_of, copies_in, fit_centres, residual, smoothed
from well_spark.learning.preprocessing.projection import unit


def test_a_cropped_copy_fits_and_a_picture_with_one_other_detail_does_not(rng):
    def small(image):
        return smoothed(np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BOX)))

    image = Image.fromarray(
        np.uint8(np.clip(128 + 900 * gaussian_filter(rng.normal(size=(200, 200, 3)), (6, 6, 0)), 0, 255))
    )
    assert residual(small(image), small(image.crop((6, 0, 196, 193)))) < MOST_RESIDUAL
    (other := image.copy()).paste("red", (80, 80, 104, 104))
    assert residual(small(image), small(other)) > MOST_RESIDUAL


def test_cells_find_nearly_all_pairs_that_comparing_all_would(rng):
    rows = unit(rng.normal(size=(4000, 64))).astype(np.float32)
    rows[:200] = unit(rows[200:400] + 0.03 * rng.normal(size=(200, 64)))
    cells, found = cells_of(rows, fit_centres(rows[::4], 20_000)), set()
    for cell in np.unique(cells):
        members = np.flatnonzero((cells == cell).any(axis=1))
        own = np.flatnonzero(cells[members, 0] == cell)
        pairs = copies_in(rows[members], own, np.zeros(len(members)), lambda at: None)
        found |= {tuple(sorted(members[[one, other]])) for one, other, _ in pairs}
    exact = {*map(tuple, np.argwhere(np.triu(rows @ rows.T, 1) > 0.85))}
    assert found <= exact
    assert len(found) >= 0.97 * len(exact) > 190


def test_many_equal_rows_form_one_group_and_videos_of_other_lengths_none(rng):
    rows = np.tile(unit(rng.normal(size=64)), (40, 1)).astype(np.float32)
    pairs = [pair[:2] for pair in copies_in(rows, np.arange(1, 40), np.zeros(40), lambda at: None)]
    assert pairs == [(1, other) for other in range(40) if other != 1]
    assert not [*copies_in(rows[:2], np.arange(2), np.array([10, 20]), lambda at: None)]


def test_a_placeholders_rows_are_not_each_compared_with_all(rng, monkeypatch):
    rows, compared, highest = unit(rng.normal(size=(8200, 64))).astype(np.float32), [], duplicates._highest
    rows[200:], rows[1] = unit(rows[200] + 1e-4 * rng.normal(size=(8000, 64))), rows[0]
    monkeypatch.setattr(duplicates, "_VALUES_AT_ONCE", 10**5)
    monkeypatch.setattr(duplicates, "_highest", lambda some, count: compared.append(len(some)) or highest(some, count))
    pairs = {pair[:2] for pair in copies_in(rows, np.arange(len(rows)), np.zeros(len(rows)), lambda at: None)}
    assert pairs == {(0, 1), (1, 0), *((200, other) for other in range(201, 8200))}
    assert sum(compared) < 250
    assert len(np.unique(cells_of(rows[200:], fit_centres(rows, 100_000))[:, 0])) == 1
