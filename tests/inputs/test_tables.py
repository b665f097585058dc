import bz2
import csv
import gzip
import io
import json
import random
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.collection import match
from well_spark.config.sources import MetadataSource, TableSource
from well_spark.core.errors import InputError
from well_spark.inputs.columns import LABELS, METADATA, TRUSTED
from well_spark.inputs.delimited import java_name
from well_spark.inputs.labels import parse_pairs
from well_spark.inputs.metadata import read_metadata
from well_spark.inputs.tables import input_files, read_table
from well_spark.storage.locations import Session
from well_spark.text.words import words_of

CLEAN = 'id,title,tags,split\n007,"Café ""A""\nby night","dog,cat",train\n1e3,C:\\,,valid\nNA,,sky,test\n'
EXPECTED = [
    ("007", 'Café "A"\nby night', "dog,cat", "train"),
    ("1e3", "C:\\", None, "valid"),
    ("NA", None, "sky", "test"),
]
RECORDS = [dict(zip(("id", "title", "tags", "split"), row, strict=True)) for row in EXPECTED]
SEMICOLONS = 'id;title;tags;split\n007;"Café ""A""\nby night";dog,cat;train\n1e3;C:\\;;valid\nNA;;sky;test\n'


@pytest.fixture
def read(spark, tmp_path):
    def read(files, **keys):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        source = MetadataSource(path=str(tmp_path), **keys)
        return read_metadata(
            input_files(Session(lambda: spark, True), source, "metadata"), source, METADATA, None
        ).collect()

    return read


def good(rows):
    return sorted((row.id, row.title, row.tags, row.split) for row in rows if row.problem is None)


VARIANTS = {
    "clean.csv": (CLEAN, {}),
    "semicolons.csv": (SEMICOLONS, {}),
    "tabs.tsv": (SEMICOLONS.replace(";", "\t"), {}),
    "windows.CSV": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "appended.csv": (CLEAN.replace("split\n", "split\r\n"), {}),
    "old mac.csv": (CLEAN.replace("\n", "\r").replace("\rby", "\nby"), {}),
    "title above.csv": ("Export of 1 May;;;\n\nsep=;\n" + SEMICOLONS, {}),
    "empty rows.csv": (CLEAN.replace("\nNA", "\n\n,,,\n , ,,\nNA") + "\n\n", {}),
    "header.csv": (CLEAN.replace("id,title,tags,split", ' ID , Title,"TAGS",Split '), {}),
    "splits.csv": (CLEAN.replace("train", "Train ").replace("valid", "val"), {}),
    "renamed.csv": (CLEAN.replace("id,title", "photo,name"), {"columns": {"id": "Photo", "title": "name"}}),
    "legacy.csv": (CLEAN.encode("cp1252"), {"encoding": "windows-1252"}),
    "unicode.txt": (SEMICOLONS.replace(";", "\t").encode("utf-16"), {"encoding": "utf-16"}),
    "backslashes.csv": (CLEAN.replace('""', '\\"'), {}),
    "2026-05-01T10:00:00 [a].csv": (CLEAN, {}),
    "list.json": (json.dumps(RECORDS, indent=1).replace("null", "NaN"), {}),
    "answer.json.gz": (gzip.compress(json.dumps({"total": 3, "items": RECORDS}).encode()), {}),
    "list.jsonl": (json.dumps(RECORDS, indent=1), {}),
    "lines.json": ("\n".join(map(json.dumps, RECORDS)), {}),
    "packed.csv.gz": (gzip.compress(CLEAN.encode()), {}),
    "packed [1].csv.bz2": (bz2.compress(CLEAN.encode()), {}),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_as_people_save_it_reads_as_a_clean_one(read, name):
    content, keys = VARIANTS[name]
    rows = read({name: content}, **keys)
    assert len(rows) == 3
    assert good(rows) == EXPECTED


def test_a_cell_that_begins_with_a_colour_code_keeps_its_first_word(read):
    rows = read({"a.csv": "id,title\n1,\x1b[1;32mdog\x1b[0m\n2,[5min] dog\n"})
    assert [words_of(row[1]) for row in good(rows)] == [["dog"], ["", "5", "min", "", "dog"]]


def test_what_a_csv_writer_wrote_is_read_back(read):
    rng, files, expected = random.Random(0), {}, []
    pieces = [
        "dog",
        "É",
        "犬",
        "🐕",
        " ",
        ",",
        ";",
        "\t",
        "|",
        '"',
        "\\",
        "#",
        "'",
        "NA",
        "<b>",
        "\nand so ",
        "\na,b,c,d",
    ]
    for number in range(12):
        text, order = io.StringIO(), rng.sample(["id", "title", "tags", "note"], 4)
        quoting, ending = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]), rng.choice(["\n", "\r\n"])
        writer = csv.DictWriter(text, order, delimiter=",;\t|"[number % 4], quoting=quoting, lineterminator=ending)
        text.write(rng.choice(["", "\ufeff", f"My export{ending}{ending}"]))
        writer.writerow({name: rng.choice([name, name.upper(), f" {name} "]) for name in order})
        for line in range(20):
            row = {name: "".join(rng.choices(pieces, k=rng.randrange(5))).strip() or None for name in order}
            writer.writerows([row | {"id": f"0{number}e{line}"}] + [{}] * (rng.random() < 0.1))
            expected.append((f"0{number}e{line}", row["title"], row["tags"], None))
        files[f"{number}.csv"] = text.getvalue()
    rows = read(files)
    assert [(row.raw, row.problem) for row in rows if row.problem] == []
    assert [tuple(cell or None for cell in row) for row in good(rows)] == sorted(expected)


def test_each_file_has_its_own_column_order(read):
    rows = read({"a.csv": "id,title,tags\n1,one,x\n", "b.csv": "tags;id;title\ny;2;two\n"})
    assert good(rows) == [("1", "one", "x", None), ("2", "two", "y", None)]


def test_a_split_in_folder_names_is_read(read):
    rows = read({"split=test/a.csv": "id,title\n1,one\n", "split=train/a.csv": "id,title\n2,two\n"})
    assert good(rows) == [("1", "one", None, "test"), ("2", "two", None, "train")]


def test_json_lines_keep_long_ids_and_listed_tags(read):
    lines = '\ufeff{"ID": 1234567890123456789, "tags": ["caf\\u00e9", "dog"]}\n\n{"id": "007", "title": "x"}\n{broken\n'
    rows = read({"a.jsonl": lines})
    assert good(rows) == [("007", "x", None, None), ("1234567890123456789", None, "café, dog", None)]
    assert [(row.raw, row.problem) for row in rows if row.problem] == [("{broken", "not a JSON object")]


def test_parquet_numbers_become_the_ids_that_were_meant(read, tmp_path):
    pq.write_table(pa.table({"Id": [12345678.0, 1e18], "tags": [["a", "b"], None]}), tmp_path / "a.parquet")
    rows = read({})
    assert good(rows) == [("12345678", None, "a, b", None)]
    assert sum("rounded number" in (row.problem or "") for row in rows) == 1


def test_each_day_may_have_its_own_types(read, tmp_path):
    days = [
        {"id": ["a"], "title": ["x"], "tags": [["dog"]], "views": [1]},
        {"id": [2], "title": [None], "tags": [[]], "views": ["many"]},
        {"id": pa.array([2**64 - 1], pa.uint64()), "title": [float("nan")], "tags": ["cat"]},
        {"id": pa.array([uuid.UUID(int=10).bytes], pa.uuid()), "Title": pa.array(["y"]).dictionary_encode()},
        {"id": ["e"], "tags": [[{"tag": "sun", "by": None}]]},
        {"id": ["f"]},
        {},
    ]
    for at, day in enumerate(days):
        pq.write_table(pa.table(day), tmp_path / f"day 0:{at}.parquet")
    assert {row.id: (row.title, row.tags) for row in read({})} == {
        "a": ("x", "dog"),
        "2": (None, None),
        str(2**64 - 1): (None, "cat"),
        str(uuid.UUID(int=10)): ("y", None),
        "e": (None, '[{"tag":"sun"}]'),
        "f": (None, None),
    }


def test_a_json_file_for_each_item_may_be_broken_alone(read):
    rows = read({"a.json": json.dumps({"id": 2**63, "title": "a\u2028b"}, indent=1), "b.json": '{\n "id": 2,'})
    assert good(rows) == [(str(2**63), "a\u2028b", None, None)]
    assert {row.file[-6:] for row in rows if row.problem} == {"b.json"}


def test_two_unclosed_quotes_do_not_make_one_row_of_three(read):
    rows = read({"a.csv": 'id,title\n1,"a\n2,b\n3,"c\n4,d\n'})
    assert (good(rows), rows[0].problem[:16]) == ([("4", "d", None, None)], "an opening quote")


def test_a_catalog_table_is_read_as_it_is_now(spark, make_job, tmp_path):
    (tmp_path / "concepts.txt").write_text("dog")
    for title, labels, is_fresh in (("dog", 1, True), ("dog", 1, False), ("cat", 0, True)):
        spark.createDataFrame([(7, title)], "ID int, title string").createOrReplaceTempView("uploads")
        found = match(make_job(metadata={"table": "uploads"}, concepts=str(tmp_path / "concepts.txt")))
        assert (found.facts["labels"], found.ran) == (labels, is_fresh)
    with pytest.raises(InputError, match="nowhere: Spark cannot open it"):
        match(make_job(metadata={"table": "nowhere"}, concepts=str(tmp_path / "concepts.txt")))


@pytest.mark.parametrize(
    ("log", "package"),
    [("_delta_log/0.json", "io.delta:delta-spark"), ("metadata/v1.metadata.json", "org.apache.iceberg:iceberg-spark")],
)
def test_a_managed_table_is_never_read_as_its_files(read, spark, tmp_path, log, package):
    with pytest.raises(InputError, match=f"--packages {package}"):
        read({log: "{}", "day=1/a.csv": CLEAN})
    with pytest.raises(InputError, match="is a part of the"):
        input_files(Session(lambda: spark, True), TableSource(path=str(tmp_path / "day=1")), "metadata")


def test_a_missing_connector_gets_the_line_that_adds_it(spark):
    with pytest.raises(InputError, match=r"--packages org.apache.hadoop:hadoop-aws:3\.\d"):
        Session(lambda: spark, True).at("s3a://bucket/a")


def test_bad_rows_say_what_is_wrong(read):
    rows = read({"a.csv": 'id,tags,split\n1,a,train\n2,a,train,b\n,a,test\n4,a,holdout\n5,"a,train\n6,b,test\n'})
    assert good(rows) == [("1", None, "a", "train")]
    causes = [row.problem.split(" (")[0].split(",")[0] for row in rows[1:]]
    assert causes == [
        "more cells than the header has",
        "no id",
        "the split is not train",
        "an opening quote is never closed",
    ]


def test_quotes_can_be_plain_text(read):
    assert good(read({"a.tsv": 'id\ttitle\n1\t"Best\n2\tdog"\n'}, quote="")) == [
        ("1", '"Best', None, None),
        ("2", 'dog"', None, None),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "key,title\n1,a\n", 'no column "id"; its columns are: key, title.*metadata.columns.id'),
        ("a.csv", "id,caption\n1,a\n", 'no column "title" or "description" or "tags"'),
        ("a.csv", "id,tags,Tags\n1,a,b\n", '2 columns are named "tags"'),
        ("a.csv", CLEAN.encode("cp1252"), "not utf-8 text.*metadata.encoding"),
        ("a.csv", b"id,title\n" + b"1,a\n" * 30_000 + b"2,caf\xe9\n", "a.csv, line 30002: not utf-8 text"),
        ("a.json", '[{"id": 1, "title": "a"}', "no whole JSON object"),
        ("a.xlsx", "PK", "names no format"),
        ("a.parquet", "id,title", "not a whole Parquet file"),
    ],
    ids=range(8),
)
def test_an_unreadable_file_names_its_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read({name: content})


def yfcc_line(columns, identifier, title, tags, marker):
    cells, shift = [""] * columns, 2 if columns == 25 else 0
    cells[shift // 2], cells[6 + shift], cells[8 + shift], cells[-1] = identifier, title, tags, marker
    return "\t".join(cells) + "\n"


@pytest.mark.parametrize("columns", [23, 25])
def test_yfcc_lines_are_decoded_and_videos_chosen(read, columns):
    lines = [
        yfcc_line(columns, "1", '"Caf%C3%A9+100%', "hot+dog,sun", "1"),
        yfcc_line(columns, "2", "photo", "", "0"),
        "cut\tshort\n",
    ]
    rows = read({"dump.bz2": bz2.compress("".join(lines).encode())}, format="yfcc", videos_only=True)
    assert good(rows) == [("1", '"Café 100%', "hot dog,sun", None)]
    assert [row.raw for row in rows if row.problem] == ["cut"]


@pytest.mark.parametrize(
    ("columns", "text", "expected"),
    [
        (LABELS, "id;concept;score\n1;a;0,5\n2;a;1e-1\n3;a;high\n4;a;-1\n5;a;NaN\n", [0.5, 0.1]),
        (TRUSTED, "id,concept,label\n1,a,yes\n2,a,TRUE\n3,a,0\n4,a,No\n5,a,maybe\n6,a,\n", [True, True, False, False]),
    ],
)
def test_scores_and_labels_as_people_type_them(spark, tmp_path, columns, text, expected):
    (tmp_path / "a.csv").write_text(text)
    source = TableSource(path=str(tmp_path / "a.csv"))
    rows = parse_pairs(
        read_table(input_files(Session(lambda: spark, True), source, columns.key), source, columns), columns
    ).collect()
    assert [row[columns.required[-1]] for row in rows if row.problem is None] == expected


def test_java_reads_each_encoding_as_python_does(spark):
    texts = dict.fromkeys(("cp1252", "mac-roman", "iso8859-15", "utf-16-le", "utf-16-be", "utf-32-le"), "cœur")
    texts |= dict.fromkeys(("cp1251", "koi8-r", "cp866", "mac-cyrillic", "iso8859-5"), "собака")
    texts |= dict.fromkeys(("shift_jis", "euc_jp", "iso2022_jp", "gbk", "gb18030", "big5", "cp950", "big5hkscs"), "犬")
    texts |= {"cp932": "①髙", "cp949": "똠", "euc_kr": "개", "cp874": "หมา…", "mac-latin2": "kůň", "cp850": "é"}
    java = spark.sparkContext._jvm.java.lang.String
    assert {name: java(bytearray(text.encode(name)), java_name(name)) for name, text in texts.items()} == texts
