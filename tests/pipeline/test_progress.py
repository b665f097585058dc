import time

from well_spark.artefacts.job import pace


def test_a_line_has_the_items_done_their_rate_and_the_time_left(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 200.0)
    assert pace(1200, 3000, "files", 0) == "1,200 of 3,000 files, 6.0 a second, about 0:05:00 left"
    assert pace(0, 3000, "files", 0) == "0 of 3,000 files"
