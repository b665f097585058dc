"""Plays random histories, ten on each output, and compares each with a fresh run. See tests/histories.py.

python -m benchmarks.history_drill [SEED ...]
"""

import io
import sys
import tempfile
import traceback
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from tests.histories import World
from well_spark.pipeline.session import spark_session

HISTORIES = 10


def play(seed: int, folder: Path) -> bool:
    world, said = World(folder, seed), io.StringIO()
    for number in range(HISTORIES):
        told = len(world.told)
        try:
            with redirect_stdout(said), redirect_stderr(said):
                assert number or world.command("run") == 0
                world.play()
                correlation, apart = world.check()
        except AssertionError:
            print(
                f"seed {seed}, history {number} FAILED:\n{said.getvalue()[-3000:]}{traceback.format_exc()}", flush=True
            )
            return False
        events = ", ".join(name for name, _ in world.told[told:])
        print(
            f"seed {seed}, history {number}: correlation {correlation:.4f}, mAP apart {apart:.4f}: {events}", flush=True
        )
    return True


def main(seeds: list[int]) -> None:
    small = {"sql.shuffle.partitions": "1", "sql.adaptive.enabled": "false", "sql.codegen.wholeStage": "false"}
    small["sql.codegen.factoryMode"] = "NO_CODEGEN"
    # Not `small=True`: a long session gains from Java's optimising compiler.
    with spark_session({f"spark.{key}": value for key, value in small.items()} | {"spark.master": "local[1]"}):
        failed = []
        for seed in seeds:
            with tempfile.TemporaryDirectory() as scratch:
                failed += [] if play(seed, Path(scratch)) else [seed]
    if failed:
        raise SystemExit(f"These seeds failed: {failed}")
    print(f"{HISTORIES * len(seeds)} histories gave a fresh run's results.")


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or list(range(1, 21)))
