import datetime
import decimal
import json
import shutil
from functools import partial

import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

from tests.collection import holding, match
from well_spark import InputError
from well_spark.pipeline.runner import Runner
from well_spark.pipeline.steps import ARTEFACTS
from well_spark.query.filter_expression import Filter
from well_spark.query.filter_items import filtered
from well_spark.stages.match.items import ITEMS

ROWS = [
    {"id": "007", "Price": "499.5", "brand": "x", "in stock": "TRUE", "day": "2024-01-31", "size": "12", "sku": 2**60},
    {"id": "8", "Price": "1000", "brand": "O'Neil", "in stock": "false", "day": "2023-05-01 10:00", "size": "XL"},
    {"id": "9", "Price": "N/A", "brand": " x ", "in stock": "", "day": "", "size": "9", "sku": 2**60 + 1},
]


def take(work, table=ROWS):
    """A batch for each row, as a column's type must rest on them all."""
    schema = pa.schema({"id": pa.string(), "problem": pa.string(), "columns": pa.map_(pa.string(), pa.string())})
    rows = [{"id": row["id"], "columns": {name: str(cell) for name, cell in row.items()}} for row in table]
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
    assert Filter.parse(text).ids(take).to_pylist() == kept


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("colour = 'red'", 'column "colour".*"brand"'),
        ("brand = x", 'column "x".*single quotes'),
        ("price <", '"price <": syntax error'),
        ("price", "not a condition"),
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
        Filter.parse(text).ids(take)


def priced(text, *prices):
    rows = [{"id": str(at), "price": price} for at, price in enumerate(prices)]
    return [prices[int(at)] for at in Filter.parse(text).ids(partial(take, table=rows)).to_pylist()]


@pytest.mark.parametrize(
    "prices",
    [
        ("$9.50", "$181", "$1,299.5", "N/A"),
        ("9,50 €", "181\u00a0€", "1.299,50 €", ""),
        ("USD 9.5", "181 USD", "USD 1299.50", "-"),
        ("R$ 9,5", "181", "R$1 299,50", "null"),
    ],
)
def test_prices_are_compared_as_numbers(prices):
    cheap, middle, dear, _ = prices
    assert priced("price < 50", *prices) == priced("price < '50'", *prices) == priced("price = 9.5", *prices) == [cheap]
    assert priced("try_cast(price AS DOUBLE) BETWEEN 100 AND 1299.5", *prices) == [middle, dear]
    assert priced("price * 2 = 2599", *prices) == priced("price LIKE '%299%'", *prices) == [dear]
    with pytest.raises(InputError, match="write 50, with no quotes and no currency"):
        priced("price < '$50'", *prices)


@pytest.mark.parametrize(("odd", "kept"), [("call us", []), ("$1.299", []), ("€20", ["€20"])])
def test_prices_among_other_text_are_refused_with_advice_that_works(odd, kept):
    for text in ("price < '$50'", "price < 50", "'$50' >= price", "try_cast(price AS DOUBLE) < 50"):
        with pytest.raises(InputError, match=r'Write amount\("price"\) < 50'):
            priced(text, "$181", "$9", odd)
    assert priced('amount("price") < 50', "$181", "$9", odd) == ["$9", *kept]
    assert priced("try_cast(replace(price, '$', '') AS DOUBLE) > 50 OR price = '$9'", "$181", "$9", odd) == [
        "$181",
        "$9",
    ]


@pytest.mark.drill
def test_each_format_is_filtered_before_and_after_its_columns_are_copied(make_job, tmp_path):
    (folder := tmp_path / "metadata").mkdir()
    (folder / "a.csv").write_text("id;title;Price;day;;day2;DAY2\na;dog;5;2024-03-01;;;\nb;dog;50;2024-03-01;;;\n")
    (folder / "b.jsonl").write_text(json.dumps({"id": "c", "title": "dog", "price": 7, "day": "2024-03-01T10:00:00"}))
    typed = {"id": ["d", "e"], "title": "dog", "price": [decimal.Decimal("1.5"), None], "raw": b"\xff"}
    typed |= {"day": pd.to_datetime(["2024-03-01 23:30"] * 2), "on": datetime.date(2020, 1, 1), "v": [[1.0], [2.0]]}
    pd.DataFrame(typed).astype({"title": "category"}).to_parquet(folder / "c.parquet")
    pd.DataFrame(typed | {"id": ["f", "g"]}).to_parquet(folder / "d.parquet", use_deprecated_int96_timestamps=True)
    (tmp_path / "concepts.txt").write_text("dog")
    match(job := make_job(metadata=str(folder), concepts=str(tmp_path / "concepts.txt")))
    conditions = {"price < 10 AND month(day) = 3": "acdf", "price IS NULL": "eg", "hour(day) = 23 AND id < 'f'": "de"}
    for _ in ("from the metadata", "from items/"):
        assert {text: "".join(sorted(filtered(job, text).to_pylist())) for text in conditions} == conditions
        if folder.exists():
            match(job := make_job(metadata=str(folder), concepts=str(tmp_path / "concepts.txt")))
            shutil.rmtree(folder)
    assert {name.lower() for own in pd.read_parquet(tmp_path / "out/items")["columns"] for name, _ in own} == {
        "price",
        "day",
    }
    with pytest.raises(InputError, match=r'names "on".*cannot be read from here'):
        filtered(job, '"on" IS NULL')


def test_no_file_of_the_output_holds_a_column_that_no_filter_has_named(make_job, tmp_path):
    (folder := tmp_path / "metadata").mkdir()
    rows = ["a,dog,train,secret", "b,dog,other,secret", ",dog,train,secret", "c,dog,train,secret,more"]
    (folder / "a.csv").write_text(
        "\n".join(["id,title,split,email", *rows, 'd,"dog,train,secret', "e,dog,test,secret"])
    )
    (folder / "b.jsonl").write_text(
        '{"id": "f", "title": "dog", "split": "test", "email": "secret"}\n{"email": "secret", "id": "g", '
    )
    pd.DataFrame({"id": [None, "h"], "title": "dog", "split": "test", "user": "secret"}).to_parquet(
        folder / "c.parquet"
    )
    (tmp_path / "concepts.txt").write_text("dog")
    facts = match(make_job(metadata=str(folder), concepts=str(tmp_path / "concepts.txt"), max_set_aside=0.9)).facts
    assert holding(tmp_path / "out", "secret") == set()
    assert (facts["metadata_rows"], facts["metadata_set_aside"]) == (3, 7)
    assert {"b,dog,other", "c,dog", "g"} < {*pd.read_parquet(tmp_path / "out/set_aside/metadata")["raw"]}


@pytest.mark.drill
def test_a_catalogs_table_that_names_media_files_is_filtered(spark, make_job, tmp_path):
    for name, shade in (("a.jpg", 0), ("new/b.jpg", 99), ("old/b.jpg", 200)):
        (path := tmp_path / "media" / name).parent.mkdir(exist_ok=True)
        Image.new("L", (8, 8), shade).save(path)
    rows = pd.DataFrame({"id": ["a.jpg", "new/b.jpg", "old/b.jpg"], "title": "dog", "price": [1, 2, 3]})
    rows.to_csv(tmp_path / "table.csv", index=False)
    spark.createDataFrame(rows).createOrReplaceTempView("priced")
    (tmp_path / "concepts.txt").write_text("dog")
    for at, source in enumerate([str(tmp_path / "table.csv"), {"table": "priced"}]):
        paths = {"media": "media", "concepts": "concepts.txt", "output": f"out{at}"}
        job = make_job(metadata=source, **{key: str(tmp_path / name) for key, name in paths.items()})
        Runner(job, ARTEFACTS, ["extract", "match"]).refresh(ITEMS, "match")
        assert sorted(filtered(job, "price < 3").to_pylist()) == ["a", "new/b"]
