"""Whatever has happened to an output, `run` brings it to what a fresh run gives."""

import pytest

from tests.histories import World


@pytest.mark.parametrize(
    ("seed", "histories"), [(0, 2), *(pytest.param(seed, 10, marks=pytest.mark.drill) for seed in range(1, 21))]
)
def test_after_any_history_a_run_equals_a_fresh_one(spark, tmp_path, record_property, seed, histories):
    world = World(tmp_path, seed)
    assert world.command("run") == 0
    for _ in range(histories):
        world.play()
        record_property("correlation, and mAP apart", world.check())
