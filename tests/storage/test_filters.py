import datetime
import decimal
import json

import pandas as pd
import pyarrow as pa
import pytest

from tests.collection import match
from well_spark import InputError
from well_spark.storage.filters import Filter
from well_spark.storage.tables import Table

ROWS = [
    {"id": "007", "Price": "499.5", "brand": "x", "in stock": "TRUE", "day": "2024-01-31", "size": "12", "sku": 2**60},
    {"id": "8", "Price": "1000", "brand": "O'Neil", "in stock": "false", "day": "2023-05-01 10:00", "size": "XL"},
    {"id": "9", "Price": "N/A", "brand": " x ", "in stock": "", "day": "", "size": "9", "sku": 2**60 + 1},
]


class Rows:
    """A batch for each row, as a column's type must rest on them all."""

    def take(self, work, ids):
        schema = pa.schema({"id": pa.string(), "problem": pa.string(), "columns": pa.map_(pa.string(), pa.string())})
        rows = [{"id": row["id"], "columns": {name: str(cell) for name, cell in row.items()}} for row in ROWS]
        return work(pa.RecordBatch.from_pylist([row], schema) for row in [*rows, {"problem": "bad"}])


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("price < 500", ["007"]),
        ("PRICE > 500 OR brand = 'x'", ["007", "8", "9"]),
        ("price IS NULL", ["9"]),
        ("brand IN ('O''Neil', 'a;b') AND price BETWEEN 1 AND 1e4", ["8"]),
        ('"in stock" AND year(day) = 2024', ["007"]),
        ("day < '2024-01-01' -- old", ["8"]),
        ("lower(brand) LIKE 'o%' OR id = '007'", ["007", "8"]),
        (f"sku = {2**60 + 1}", ["9"]),
        ("try_cast(size AS DOUBLE) < 10", ["9"]),
        ("price * 2 < 1", []),
    ],
)
def test_columns_have_the_types_of_their_cells(text, kept):
    assert Filter.parse(text).ids(Rows()).to_pylist() == kept


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("colour = 'red'", 'column "colour".*"brand"'),
        ("brand = x", 'column "x".*single quotes'),
        ("price <", '"price <": syntax error'),
        ("price", "no condition"),
        ("size < 10", "\"size\" is text, since it holds 'XL'"),
        ("id IN (SELECT * FROM read_csv('marks.csv'))", "subquery is not allowed"),
        ("current_setting('home_directory') = ''", "current_setting is not allowed"),
        ("true; SELECT 1", "more than one"),
        ("true UNION SELECT 1", "more than one"),
        ("true ORDER BY 1", "more than one"),
        ("NOT " * 5000 + "true", "The filter"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_filter_is_named(text, message):
    with pytest.raises(InputError, match=message):
        Filter.parse(text).ids(Rows())


def test_each_format_keeps_its_own_columns(make_job, tmp_path):
    (folder := tmp_path / "metadata").mkdir()
    (folder / "a.csv").write_text("id;title;Price;day;;day2;DAY2\na;dog;5;2024-03-01;;;\nb;dog;50;2024-03-01;;;\n")
    (folder / "b.jsonl").write_text(json.dumps({"id": "c", "title": "dog", "price": 7, "day": "2024-03-01T10:00:00"}))
    typed = {"id": ["d", "e"], "title": "dog", "price": [decimal.Decimal("1.5"), None], "raw": b"\xff"}
    typed |= {"day": pd.to_datetime(["2024-03-01 23:30"] * 2), "on": datetime.date(2020, 1, 1), "v": [[1.0], [2.0]]}
    pd.DataFrame(typed).astype({"title": "category"}).to_parquet(folder / "c.parquet")
    pd.DataFrame(typed | {"id": ["f", "g"]}).to_parquet(folder / "d.parquet", use_deprecated_int96_timestamps=True)
    (tmp_path / "concepts.txt").write_text("dog")
    match(job := make_job(metadata=str(folder), concepts=str(tmp_path / "concepts.txt")))
    items = Table(job.output.folder("items"), ["id", "problem", "columns"])
    assert sorted(Filter.parse("price < 10 AND month(day) = 3").ids(items).to_pylist()) == ["a", "c", "d", "f"]
