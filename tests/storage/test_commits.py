import pandas as pd
import pytest

from tests.faults import CHANGES, Killed, drill, failing, replace
from well_spark.config.schema import Config
from well_spark.pipeline.reading import reading_job
from well_spark.storage.commits import UNFINISHED
from well_spark.storage.filesystem import LocalPlace
from well_spark.storage.locations import Session
from well_spark.storage.output import Output


@pytest.fixture
def place(tmp_path):
    return Session(None, True).at(str(tmp_path))


@pytest.mark.parametrize("change", CHANGES)
def test_a_kill_at_any_storage_call_loses_nothing(place, change):
    assert drill(place, change, 2) > 5


@pytest.fixture
def object_store(place, monkeypatch):
    """A local folder, changed only as an object store could be. `benchmarks.fault_drill` has the real one."""
    monkeypatch.setattr(LocalPlace, "renames_at_once", False)
    monkeypatch.setattr("tests.faults._halfway", lambda *_: None)
    return place


@pytest.mark.parametrize("change", CHANGES)
def test_nor_where_files_move_one_by_one(object_store, change):
    assert drill(object_store, change, 2) > 5


def test_a_half_replaced_table_fails_a_reader_until_any_command_has_finished_it(object_store, tmp_path):
    for calls in range(100):
        replace(output := Output(object_store / str(calls), lambda: None), 1, 2)
        with pytest.raises(Killed), failing(calls):
            replace(output, 2, 2)
        if (table := tmp_path / f"{calls}/table").joinpath(UNFINISHED).exists():
            break
    with pytest.raises(ValueError, match=UNFINISHED):
        pd.read_parquet(table)
    with reading_job(Config(output=str(table.parent))):
        assert sorted(pd.read_parquet(table)["id"]) == ["2 0", "2 1"]
