import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.collection import pool, write_features
from well_spark.core.errors import InputError, RunError
from well_spark.storage.lock import STALE_SECONDS, Lock
from well_spark.storage.manifest import MANIFEST, Manifest


def commit(output, name, text, **manifest):
    ((draft := output.scratch.new()) / "part-0.parquet").write(text.encode())
    output.commit(draft, name, Manifest(**manifest))


def test_a_run_killed_between_two_renames_loses_nothing(make_job, tmp_path):
    output = make_job().output
    commit(output, "table", "old")
    (tmp_path / "out/_work/replaced").mkdir(parents=True)
    (tmp_path / "out/table").rename(tmp_path / "out/_work/replaced/table")
    output.tidy()
    assert (tmp_path / "out/table/part-0.parquet").read_text() == "old"


def test_a_folder_of_the_users_is_never_replaced(make_job, tmp_path):
    (tmp_path / "out/features").mkdir(parents=True)
    (tmp_path / "out/features/mine.npy").write_text("precious")
    with pytest.raises(InputError, match="not written by well-spark"):
        pool(make_job(features=str(write_features(tmp_path / "f.parquet", ["a"], [[1]]))))
    assert (tmp_path / "out/features/mine.npy").exists()


@pytest.mark.parametrize("name", ["notes.txt", "mine.parquet", "batch=b1/notes.txt"])
def test_a_users_file_inside_a_table_is_named_and_kept(make_job, name):
    output = make_job().output
    commit(output, "table", "old")
    (own := output.folder("table") / name).write(b"mine")
    for change in (lambda: commit(output, "table", "new"), lambda: output.remove("table")):
        with pytest.raises(InputError, match=f"table/{name} was not written by well-spark"):
            change()
    assert own.read() == b"mine"
    own.delete()
    commit(output, "table", "new")


def test_litter_inside_a_table_is_no_file_of_the_users(make_job):
    output = make_job().output
    commit(output, "table", "old")
    for name in (".DS_Store", ".part-0.parquet.crc", "_SUCCESS", "Thumbs.db", "batch=b1_$folder$", "@eaDir/part/x"):
        (output.folder("table") / name).write(b"")
    commit(output, "table", "new")


def test_the_tables_of_every_release_are_ours(make_job):
    manifests = [*(Path(__file__).parents[1] / "released").rglob(MANIFEST)]
    tables = [path.parent for path in manifests if "_work" not in path.parts]
    assert len(tables) >= 30
    for table in tables:
        make_job(output=str(table.parent)).output.check_ours(table.name)


def test_a_newer_format_is_refused(make_job):
    output = make_job().output
    commit(output, "table", "new", format_version=99)
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        output.manifest("table")


def test_a_second_run_is_refused_until_the_first_ends(make_job):
    root = make_job().output.root
    with Lock(root) as first:
        with pytest.raises(RunError, match=f"in use by process {os.getpid()}"), Lock(root):
            pass
        first.check()
    with Lock(root) as second:
        second.check()


def test_a_dead_runs_lock_is_taken_over(make_job, tmp_path):
    ended = subprocess.Popen([sys.executable, "-c", ""])
    ended.wait()
    claims = tmp_path / "out/_work/locks"
    claims.mkdir(parents=True)
    (claims / f"{socket.gethostname()}+{ended.pid}+a").touch()
    (silent := claims / "elsewhere+1+b").touch()
    with pytest.raises(RunError, match="on elsewhere"), Lock(make_job().output.root):
        pass
    os.utime(silent, (0, silent.stat().st_mtime - STALE_SECONDS - 5))
    with Lock(make_job().output.root):
        assert len(list(claims.iterdir())) == 1


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("report.html", "run"),
        ("evaluation.json", "run"),
        ("summary.json", "match"),
        ("comparison.json", "compare"),
        ("compare/notes.txt", "compare"),
        ("_work/scratch/notes.txt", "match"),
    ],
)
def test_a_file_of_the_users_is_named_before_any_work(collection, capsys, name, command):
    (own := collection.output / name).parent.mkdir(parents=True)
    own.write_text('{"map": 0.5}')
    assert collection.run(command, "report.enabled=true") == 2
    assert f"{collection.output / name.partition('/')[0]} was not written by well-spark" in capsys.readouterr().err
    assert own.read_text() == '{"map": 0.5}'
    assert not (collection.output / "items").exists()


def test_a_file_that_a_user_put_in_the_place_of_ours_is_neither_removed_nor_replaced(make_job, tmp_path):
    output = make_job().output
    (draft := output.scratch.new()).write(b"<!doctype html><title>well-spark report</title>")
    output.commit(draft, "report.html", Manifest())
    assert output.manifest("report.html")
    for name in ("report.html", "scores/mine.csv"):
        output.folder(name).write(b"mine")
        output.remove(name.partition("/")[0])
        assert output.folder(name).read() == b"mine"
    assert output.manifest("report.html") is None
    with pytest.raises(InputError, match=r"report\.html was not written"):
        output.commit(draft, "report.html", Manifest())


def test_the_files_of_every_release_are_ours(make_job):
    files = [
        path for path in Path(__file__).parents[1].glob("released/*/*/output/*") if path.suffix in (".html", ".json")
    ]
    assert len(files) >= 13
    for path in files:
        assert make_job(output=str(path.parent)).output.manifest(path.name)
