"""Whatever has happened to an output, `run` gives what a fresh run does. `benchmarks.history_drill` plays 200."""

from tests.histories import World


def test_after_any_history_a_run_equals_a_fresh_one(spark, tmp_path):
    world = World(tmp_path, seed=0)
    assert world.command("run") == 0
    world.play()
    world.check()
