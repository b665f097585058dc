"""Spark's daemon of Python workers, after doing once what each worker or task would do again."""

import gc
import runpy
import sys

if __name__ == "__main__":
    # Modules in Spark's archives are compiled anew at each import; the installed ones are the same.
    sys.path = [path for path in sys.path if not path.endswith((".zip", ".jar"))]
    import pyspark.worker  # noqa: F401

    import well_spark.stages.match.stage
    import well_spark.stages.train.task  # noqa: F401

    gc.freeze()  # Spark collects garbage after every task
    runpy.run_module("pyspark.daemon", run_name="__main__")
