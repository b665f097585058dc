import os
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.webhdfs import webhdfs
from well_spark.config.sources import TableSource
from well_spark.core.errors import InputError
from well_spark.inputs.columns import TRUSTED
from well_spark.inputs.labels import parse_pairs
from well_spark.inputs.tables import input_files, read_table
from well_spark.inputs.trusted_file import TrustedFile
from well_spark.stages.ingest.pairs import as_human_labels, read_pairs
from well_spark.storage.locations import Session


def labels_at(location, spark=None):
    return TrustedFile(Session(lambda: spark, True).at(str(location)), TableSource(path=str(location)))


def put(human_labels, *changes, action="1 me"):
    human_labels.change(lambda draft: [draft.put(*change, action) for change in changes])


def test_a_persons_own_file_keeps_its_layout_and_other_cells(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(
        '\ufeffMy marks\r\nLabel;note;ID;Concept\r\nyes;"a;b";007;Dog\r\n0;;8;Dog\r\nmaybe\r\n'.encode()
    )
    human_labels = labels_at(path)
    assert human_labels.read().human_labels == {("007", "dog"): True, ("8", "dog"): False}
    put(human_labels, ("8", "dog", None), ("=9", 'a "b"', True))
    assert path.read_bytes().decode() == (
        '\ufeffMy marks\r\nLabel;note;ID;Concept;review_action\r\nyes;"a;b";007;Dog;\r\n0;;8;Dog;\r\nmaybe\r\n'
        '1;;\'=9;"a ""b""";1 me\r\n'
    )
    assert human_labels.read().human_labels == {("007", "dog"): True, ("8", "dog"): False, ("=9", 'a "b"'): True}


def test_an_author_changes_only_their_own_row_and_training_reads_the_same(make_job, tmp_path):
    human_labels, job = labels_at(path := tmp_path / "t.csv"), partial(make_job, trusted=str(tmp_path / "t.csv"))
    history = [("1 ann", False), ("2 bob", False), ("2 bob", False), ("3 bob", True), ("4 ann", False), ("5 ann", None)]
    for item in range(len(history)):  # each item gets one step more than the one before
        for action, label in history[: item + 1]:
            put(human_labels, (str(item), "Dog" if "ann" in action else "dog", label), action=action)
    expected = dict(zip("012345", [False, False, False, True, False, True], strict=True))
    assert human_labels.read().human_labels == {(item, "dog"): label for item, label in expected.items()}
    assert [line for line in path.read_text().splitlines() if line[0] in "i23"] == [
        "id,concept,label,review_action,review_precedence",
        *("2,Dog,0,1 ann,", "2,dog,0,2 bob,", "3,Dog,0,1 ann,", "3,dog,1,3 bob,1"),
    ]
    with path.open("a") as file:
        file.write("6,dog,1\n")  # as a script appends it
    rows = as_human_labels(job(), read_pairs(job(), TRUSTED).where("problem is null"), ["Dog", "dog"])
    assert dict(rows.groupBy("id").agg({"label": "min"}).collect()) == expected | {"6": True}


def test_a_row_with_a_note_keeps_it_and_is_not_removed(tmp_path):
    (path := tmp_path / "t.csv").write_text("id,concept,label,review_action,note\n1,dog,1,1 me,wolf?\n")
    put(labels_at(path), ("1", "dog", False), ("1", "dog", None), action="2 me")
    assert path.read_text().splitlines()[1:] == ["1,dog,0,2 me,wolf?"]


def test_in_a_folder_another_authors_row_is_overruled_and_stays_and_rows_that_disagree_say_no(tmp_path):
    (first := tmp_path / "first.tsv").write_text("id\tconcept\tlabel\twho\n1\tdog\t1\tAnn\n2\tdog\t0\n2\tdog\t1\n")
    put(human_labels := labels_at(tmp_path), ("1", "dog", False), ("3", "dog", True))
    assert human_labels.read().human_labels == {("1", "dog"): False, ("2", "dog"): False, ("3", "dog"): True}
    assert first.read_text().splitlines()[1] == "1\tdog\t1\tAnn"
    assert (tmp_path / "review.csv").read_text().splitlines()[1:] == ["1,dog,0,1 me,1", "3,dog,1,1 me,0"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first.tsv", "review.csv"]


def test_a_row_that_an_editor_saves_during_a_change_stays(tmp_path):
    (path := tmp_path / "t.csv").write_text("id,concept,label\n")
    saves = iter(["id,concept,label\n1,cat,1\n"])

    def revise(draft):
        if saved := next(saves, None):
            path.write_text(saved)
        draft.put("2", "dog", True, "me")

    labels_at(path).change(revise)
    assert path.read_text().split() == ["id,concept,label,review_action", "1,cat,1,", "2,dog,1,me"]


@pytest.mark.parametrize("is_remote", [False, pytest.param(True, marks=pytest.mark.drill)], ids=["local", "on WebHDFS"])
def test_writers_at_once_lose_nothing_and_a_dead_one_holds_none_up(spark, tmp_path, is_remote):
    (turns := tmp_path / ".t.csv.turns").mkdir()
    (turns / f"{socket.gethostname()}+{2**22 + 1}+killed").touch()
    (turns / f"elsewhere+{os.getpid()}+stalled").touch()
    os.utime(turns / f"elsewhere+{os.getpid()}+stalled", (0, 0))
    items = [str(at) for at in range(6 if is_remote else 40)]
    with webhdfs(tmp_path) as store, ThreadPoolExecutor(3) as threads:
        location = f"{store if is_remote else tmp_path}/t.csv"
        list(threads.map(lambda item: put(labels_at(location, spark), (item, "dog", True), action="me"), items))
    assert sorted((tmp_path / "t.csv").read_text().split()[1:]) == sorted(f"{item},dog,1,me" for item in items)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["t.csv"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("t.parquet", "", "plain CSV"), ("t.csv", 'id,concept,label\n"1,dog,1\n2,dog,1\n', "cannot be read whole")],
)
def test_a_file_that_could_not_be_written_back_whole_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        labels_at(tmp_path / name)


def test_a_review_and_training_read_the_same_labels(spark, tmp_path):
    typed = ["1", "1.00E+00", "0,0", "-1.0", "+1", " Yes\u00a0", "F", "2", "nan", "maybe"]
    expected = dict(zip("0123456", [True, True, False, False, True, True, False], strict=True))
    (path := tmp_path / "t.csv").write_text(
        "id;concept;label\n" + "".join(f"{at};dog\0;{one}\n" for at, one in enumerate(typed))
    )
    source = TableSource(path=str(path))
    assert labels_at(path).read().human_labels == {(item, "dog"): label for item, label in expected.items()}
    rows = read_table(input_files(Session(lambda: spark, True), source, "trusted"), source, TRUSTED)
    assert dict(parse_pairs(rows, TRUSTED).where("problem is null").select("id", "label").collect()) == expected
