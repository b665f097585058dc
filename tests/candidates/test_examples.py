"""The manual's examples run as written, and real partial labels reach the documented level."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from well_spark.candidates.method.estimator import MaximumMarginSet

MANUAL = Path(__file__).parents[2] / "docs" / "candidates.md"
SETUP, *EXAMPLES = re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_manual(example):
    assert "assert " in example
    exec(SETUP + example, {})


@pytest.mark.skipif("WELL_SPARK_DATA" not in os.environ, reason="WELL_SPARK_DATA does not point at real data")
def test_faces_from_screenplay_names():
    table = pd.read_parquet(Path(os.environ["WELL_SPARK_DATA"]) / "partial_labels" / "lost.parquet")
    train, test = table[table["fold"] > 0], table[table["fold"] == 0]
    model = MaximumMarginSet().fit(np.stack(train["features"]), train["candidates"])
    assert np.mean(model.predict(np.stack(test["features"])) == test["truth"]) > 0.7
