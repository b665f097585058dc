import os

import pandas as pd
import pytest

from tests.faults import CHANGES, Killed, add_batch, drill, extend, failing, replace, replace_a_file
from well_spark.artefacts.job import Artefact, Nothing
from well_spark.config.schema import Config
from well_spark.pipeline.reading import reading_job
from well_spark.storage import commits
from well_spark.storage.commits import UNFINISHED
from well_spark.storage.filesystem import LocalPath
from well_spark.storage.locations import Session
from well_spark.storage.output import Output
from well_spark.storage.tables import Table


@pytest.fixture
def place(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # the drills make thousands of commits
    return Session(None, True).at(str(tmp_path))


@pytest.mark.parametrize("change", CHANGES)
def test_a_kill_at_any_storage_call_loses_nothing(place, change):
    assert drill(place, change, 2) > 5


@pytest.fixture
def object_store(place, monkeypatch):
    """A local folder, changed only as an object store could be. `benchmarks.fault_drill` has the real one."""
    monkeypatch.setattr(LocalPath, "renames_at_once", False)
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


def ids_in(job):
    table = Table(job.folder(Artefact("table", None, None, Nothing)), ["id"])
    return sorted(item for batch in table.take(iter, None) for item in batch["id"].to_pylist())


@pytest.mark.parametrize("change", [extend, add_batch, replace_a_file])
def test_a_reader_sees_all_of_an_update_or_none(tmp_path, place, monkeypatch, change):
    change(output := Output(place, lambda: None), 1, 3)
    with reading_job(Config(output=str(tmp_path))) as job:
        before, seen, move = ids_in(job), [], LocalPath.replace
        monkeypatch.setattr(commits, "_AT_ONCE", 1)
        monkeypatch.setattr(LocalPath, "replace", lambda *places: (move(*places), seen.append(ids_in(job))))
        change(output, 2, 3)
        assert {*map(tuple, seen)} == {(*before,), (*ids_in(job),)}


def test_a_read_starts_again_if_a_run_replaces_its_table(tmp_path, place):
    replace(output := Output(place, lambda: None), 1, 2)

    def read():
        first = ids_in(job)
        replace(output, 2, 2)
        return first, ids_in(job)

    with reading_job(Config(output=str(tmp_path))) as job:
        assert job.output.consistently(read) == (["2 0", "2 1"], ["2 0", "2 1"])


@pytest.mark.parametrize("change", [replace, add_batch])
def test_a_commit_reaches_the_disk_before_the_old_files_go(tmp_path, place, monkeypatch, change):
    change(output := Output(place, lambda: None), 1, 2)
    old, flushed, early = {path.stat().st_ino for path in tmp_path.rglob("*.parquet")}, set(), set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino))
    delete = LocalPath.delete
    monkeypatch.setattr(LocalPath, "delete", lambda own: (early or early.update(flushed), delete(own)))
    change(output, 2, 2)
    new = [path for path in (tmp_path / "table").rglob("*") if path.is_file() and path.stat().st_ino not in old]
    assert len(new) == 3
    assert {one.stat().st_ino for path in new for one in (path, path.parent, tmp_path)} <= early
