import pytest

from well_spark.config.sources import TableSource
from well_spark.errors import InputError
from well_spark.storage.inputs.columns import TRUSTED
from well_spark.storage.inputs.labels import parse_pairs
from well_spark.storage.inputs.tables import input_files, read_table
from well_spark.storage.locations import Session
from well_spark.storage.marks_file import MarksFile


def test_a_persons_own_file_keeps_its_layout_and_other_cells(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(
        '\ufeffMy marks\r\nLabel;note;ID;Concept\r\nyes;"a;b";007;Dog\r\n0;;8;Dog\r\nmaybe\r\n'.encode()
    )
    marks = MarksFile(TableSource(path=str(path)))
    assert marks.read() == {("007", "dog"): True, ("8", "dog"): False}
    marks.change({("8", "dog"): None, ("=9", 'a "b"'): True})
    assert (
        path.read_bytes().decode()
        == '\ufeffMy marks\r\nLabel;note;ID;Concept\r\nyes;"a;b";007;Dog\r\nmaybe\r\n1;;\'=9;"a ""b"""\r\n'
    )
    assert marks.read() == {("007", "dog"): True, ("=9", 'a "b"'): True}


def test_in_a_folder_a_new_mark_replaces_an_older_one_of_any_file(tmp_path):
    (tmp_path / "first.tsv").write_text("id\tconcept\tlabel\n1\tdog\t1\n2\tdog\t1\n")
    marks = MarksFile(TableSource(path=str(tmp_path)))
    marks.change({("1", "dog"): False})
    assert marks.read() == {("1", "dog"): False, ("2", "dog"): True}
    assert (tmp_path / "review.csv").read_text().split() == ["id,concept,label", "1,dog,0"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("t.parquet", "", "plain CSV"), ("t.csv", 'id,concept,label\n"1,dog,1\n2,dog,1\n', "cannot be read whole")],
)
def test_a_file_that_could_not_be_written_back_whole_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        MarksFile(TableSource(path=str(tmp_path / name)))


def test_a_review_and_training_read_the_same_labels(spark, tmp_path):
    typed = ["1", "1.00E+00", "0,0", "-1.0", "+1", " Yes\u00a0", "F", "2", "nan", "maybe"]
    expected = dict(zip("0123456", [True, True, False, False, True, True, False], strict=True))
    (path := tmp_path / "t.csv").write_text(
        "id;concept;label\n" + "".join(f"{at};dog\0;{one}\n" for at, one in enumerate(typed))
    )
    source = TableSource(path=str(path))
    assert MarksFile(source).read() == {(item, "dog"): label for item, label in expected.items()}
    rows = read_table(input_files(Session(lambda: spark, True), source, "trusted"), source, TRUSTED)
    assert dict(parse_pairs(rows, TRUSTED).where("problem is null").select("id", "label").collect()) == expected
