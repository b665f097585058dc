"""Starts Spark's daemon of Python workers, after making the imports that each worker would otherwise repeat."""

import gc
import runpy
import sys
from importlib import import_module

if __name__ == "__main__":
    # Modules in Spark's archives are compiled anew at each import; the installed ones are the same.
    sys.path = [path for path in sys.path if not path.endswith(("pyspark.zip", "-src.zip", ".jar"))]
    for name in ("pandas", "pyspark.worker", "well_spark.dataframes.matching", "well_spark.storage.tables"):
        import_module(name)
    gc.freeze()  # Spark collects garbage after every task
    runpy.run_module("pyspark.daemon", run_name="__main__")
