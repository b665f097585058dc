import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.webhdfs import webhdfs
from well_spark.config.sources import TableSource
from well_spark.core.errors import InputError
from well_spark.inputs.columns import TRUSTED
from well_spark.inputs.labels import parse_pairs
from well_spark.inputs.tables import input_files, read_table
from well_spark.inputs.trusted_file import TrustedFile
from well_spark.storage.locations import Session


def marks_at(location, spark=None):
    return TrustedFile(Session(lambda: spark, True).at(str(location)), TableSource(path=str(location)))


def put(human_labels, *changes):
    human_labels.change(lambda draft: [draft.put(*change) for change in changes])


def test_a_persons_own_file_keeps_its_layout_and_other_cells(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(
        '\ufeffMy marks\r\nLabel;note;ID;Concept\r\nyes;"a;b";007;Dog\r\n0;;8;Dog\r\nmaybe\r\n'.encode()
    )
    human_labels = marks_at(path)
    assert human_labels.read() == {("007", "dog"): True, ("8", "dog"): False}
    put(human_labels, ("8", "dog", None), ("=9", 'a "b"', True))
    assert (
        path.read_bytes().decode()
        == '\ufeffMy marks\r\nLabel;note;ID;Concept\r\nyes;"a;b";007;Dog\r\nmaybe\r\n1;;\'=9;"a ""b"""\r\n'
    )
    assert human_labels.read() == {("007", "dog"): True, ("=9", 'a "b"'): True}


def test_in_a_folder_a_mark_is_changed_where_it_stands_and_rows_that_disagree_say_no(tmp_path):
    (first := tmp_path / "first.tsv").write_text("id\tconcept\tlabel\twho\n1\tdog\t1\tAnn\n2\tdog\t0\n2\tdog\t1\n")
    put(human_labels := marks_at(tmp_path), ("1", "dog", False), ("3", "dog", True))
    assert human_labels.read() == {("1", "dog"): False, ("2", "dog"): False, ("3", "dog"): True}
    assert first.read_text().splitlines()[1] == "1\tdog\t0\tAnn"
    assert (tmp_path / "review.csv").read_text().split() == ["id,concept,label", "3,dog,1"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first.tsv", "review.csv"]


def test_a_row_that_an_editor_saves_during_a_change_stays(tmp_path):
    (path := tmp_path / "t.csv").write_text("id,concept,label\n")
    saves = iter(["id,concept,label\n1,cat,1\n"])

    def revise(draft):
        if saved := next(saves, None):
            path.write_text(saved)
        draft.put("2", "dog", True)

    marks_at(path).change(revise)
    assert path.read_text().split() == ["id,concept,label", "1,cat,1", "2,dog,1"]


@pytest.mark.parametrize("is_remote", [False, pytest.param(True, marks=pytest.mark.drill)], ids=["local", "on WebHDFS"])
def test_writers_at_once_lose_nothing_and_a_dead_one_holds_none_up(spark, tmp_path, is_remote):
    (turns := tmp_path / ".t.csv.turns").mkdir()
    (turns / f"{socket.gethostname()}+{2**22 + 1}+killed").touch()
    (turns / f"elsewhere+{os.getpid()}+stalled").touch()
    os.utime(turns / f"elsewhere+{os.getpid()}+stalled", (0, 0))
    items = [str(at) for at in range(6 if is_remote else 40)]
    with webhdfs(tmp_path) as store, ThreadPoolExecutor(3) as threads:
        location = f"{store if is_remote else tmp_path}/t.csv"
        list(threads.map(lambda item: put(marks_at(location, spark), (item, "dog", True)), items))
    assert sorted((tmp_path / "t.csv").read_text().split()[1:]) == sorted(f"{item},dog,1" for item in items)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["t.csv"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("t.parquet", "", "plain CSV"), ("t.csv", 'id,concept,label\n"1,dog,1\n2,dog,1\n', "cannot be read whole")],
)
def test_a_file_that_could_not_be_written_back_whole_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        marks_at(tmp_path / name)


def test_a_review_and_training_read_the_same_labels(spark, tmp_path):
    typed = ["1", "1.00E+00", "0,0", "-1.0", "+1", " Yes\u00a0", "F", "2", "nan", "maybe"]
    expected = dict(zip("0123456", [True, True, False, False, True, True, False], strict=True))
    (path := tmp_path / "t.csv").write_text(
        "id;concept;label\n" + "".join(f"{at};dog\0;{one}\n" for at, one in enumerate(typed))
    )
    source = TableSource(path=str(path))
    assert marks_at(path).read() == {(item, "dog"): label for item, label in expected.items()}
    rows = read_table(input_files(Session(lambda: spark, True), source, "trusted"), source, TRUSTED)
    assert dict(parse_pairs(rows, TRUSTED).where("problem is null").select("id", "label").collect()) == expected
