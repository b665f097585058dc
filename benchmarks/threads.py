"""How `WellLearner.fit` gains from more cores, on generated data of FCVID's shape.

python -m benchmarks.threads [N_JOBS ...]
"""

import os
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.generated import Generated
from well_spark import WellLearner

DATA = Generated(items=45_611, width=4096, concepts=239, test_share=0)


def main(counts: list[int]) -> None:
    features, taken = np.concatenate(list(DATA.features())), {}
    WellLearner().fit(features[:2000, :300], DATA.tagged[:2000, :2])  # loads the compiled code
    for count in (1, *counts):
        with threadpool_limits(min(count, os.cpu_count() or 1)):  # or one job's preprocessing would use all cores
            started = time.monotonic()
            WellLearner(n_jobs=count).fit(features, DATA.tagged)
            taken[count] = time.monotonic() - started
        print(f"n_jobs={count}: {taken[count]:.1f} s, {taken[1] / taken[count]:.2f} times as fast as one", flush=True)


if __name__ == "__main__":
    main([*map(int, sys.argv[1:])] or [os.cpu_count() or 1])
