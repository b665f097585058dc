from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PythonException
from pyspark.ml.linalg import Vectors

from tests.collection import pool, write_features
from tests.webhdfs import webhdfs
from well_spark.core.errors import InputError
from well_spark.pipeline.failure import explain
from well_spark.stages.pool import writing
from well_spark.stages.pool.stage import FEATURES, raw_table
from well_spark.storage.wide_rows import write_vectors


def pooled(tmp_path):
    table = pq.read_table(tmp_path / "out/features")
    vectors = dict(zip(table["id"].to_pylist(), table["features"].to_pylist(), strict=True))
    assert len(vectors) == len(table)
    return vectors


def write_npy(path, ids, vectors):
    np.save(path, vectors)
    path.with_suffix(".ids.txt").write_text("\n".join(ids) + "\n")
    return str(path)


@pytest.mark.parametrize("method", ["mean", "max"])
def test_keyframes_in_many_files_pool_as_numpy_does(make_job, tmp_path, method):
    rng = np.random.default_rng(0)
    # One long video crosses batches, tasks and files.
    ids = rng.permutation([f"{at % 40:03}" for at in range(300)] + ["long"] * 45_000)
    vectors = rng.normal(size=(len(ids), 3)).astype(np.float16)
    write_features(tmp_path / "in/a.parquet", ids[:200], vectors[:200].astype(np.float32))
    write_npy(tmp_path / "in/b.npy", ids[200:], vectors[200:])
    facts = pool(make_job(features=str(tmp_path / "in"), pool={"method": method})).facts
    found = pooled(tmp_path)
    assert (facts["items"], facts["keyframes"], set(found)) == (41, len(ids), set(ids))
    for item, vector in found.items():
        np.testing.assert_allclose(vector, getattr(np, method)(vectors[ids == item].astype(float), axis=0), atol=1e-5)


def test_ids_stay_with_their_rows_when_the_list_is_read_in_blocks(spark, make_job, tmp_path):
    ids = [str(at) for at in range(500)]
    path = write_npy(tmp_path / "f.npy", ids, np.asfortranarray(np.arange(1000.0).reshape(500, 2)))
    spark.conf.set("spark.sql.files.maxPartitionBytes", 300)
    try:
        pool(make_job(features=path))
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    assert pooled(tmp_path) == {item: [2 * int(item), 2 * int(item) + 1] for item in ids}


def test_kinds_are_joined_by_id_whatever_their_types(spark, make_job, tmp_path):
    rows = [(7, Vectors.sparse(2, {1: 5.0})), (8, Vectors.dense(1, 2))]
    spark.createDataFrame(rows, ["ID", "vec"]).write.parquet(str(tmp_path / "ml"))
    kinds = [{"path": str(tmp_path / "ml"), "columns": {"features": "vec"}}, write_npy(tmp_path / "f.npy", "7", [[9]])]
    manifest = pool(make_job(features=kinds))
    assert pooled(tmp_path) == {"7": [0, 5, 9], "8": pytest.approx([1, 2, np.nan], nan_ok=True)}
    assert "1 items have no features in" in manifest.notes[0]


def test_no_kind_is_broadcast_through_the_driver(make_job, tmp_path, monkeypatch, capsys):
    def explained(rows, folder):
        rows.explain()
        write_vectors(rows, folder)

    monkeypatch.setattr(writing, "write_vectors", explained)
    pool(make_job(features=[write_npy(tmp_path / f"{kind}.npy", "7", [[9]]) for kind in "ab"]))
    assert "SortMergeJoin" in (plan := capsys.readouterr().out)
    assert "Broadcast" not in plan


@pytest.mark.parametrize("values", [pa.float16(), pa.float64()])
@pytest.mark.parametrize("layout", [pa.large_list, lambda values: pa.list_(values, 2)])
def test_parquet_of_any_float_type_beside_a_column_that_spark_cannot_read(make_job, tmp_path, values, layout):
    vectors = (
        pa.array([[0, -2], [65504, 0], [1, -2]], pa.list_(pa.float64())).cast(pa.list_(values)).cast(layout(values))
    )
    ids = [7, 8, 7]
    if layout is pa.large_list:  # one row an item takes another path than keyframes do
        ids, vectors = ids[1:], vectors[1:]
    table = {"ID": ids, "taken": pa.array(ids, pa.timestamp("ns")), " Features": vectors}
    pq.write_table(pa.table(table), tmp_path / "f.parquet")
    pool(make_job(features=str(tmp_path / "f.parquet")))
    assert pooled(tmp_path) == {"7": [0.5 if len(ids) == 3 else 1, -2], "8": [65504, 0]}


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        ([[1], [1, 2], [3, 4]], 'f.parquet: item "a" has 1 values, the others 2'),
        ([[1, 2], [1, np.nan], [3, 4]], 'item "b" has missing, NaN or infinite'),
        ([[1, 2], [3, 4], [-np.inf, 2]], 'item "c" has missing, NaN or infinite'),
        ([[1, 2], [None, 2], [3, 4]], 'item "b" has missing, NaN or infinite'),
        ([[1, 2], None, [3, 4]], 'item "b" has missing, NaN or infinite'),
    ],
)
@pytest.mark.parametrize("more", ["", "c"])
def test_unsound_features_name_the_item(make_job, tmp_path, vectors, message, more):
    path = write_features(tmp_path / "f.parquet", list("abc" + more), vectors + [[5, 6]] * len(more))
    with pytest.raises(InputError, match=message):
        pool(make_job(features=str(path), pool={"method": "max"}))
    assert not (tmp_path / "out/features").exists()


@pytest.mark.parametrize("kinds", [1, 2])  # Arrow writes one kind, and Spark several
@pytest.mark.parametrize(
    ("ids", "vectors", "message"),
    [(["a", None], [[1], [2]], "a row has no id"), (["a", "a", "b"], [[1], [2], [np.nan]], 'item "b" has missing')],
)
def test_either_writer_refuses_a_faulty_row(make_job, tmp_path, kinds, ids, vectors, message):
    with pytest.raises(InputError, match=message):
        pool(make_job(features=[str(write_features(tmp_path / "f.parquet", ids, vectors))] * kinds))


def test_keyframes_keep_their_ids_when_tasks_share_a_file(spark, make_job, tmp_path):
    rng, folder = np.random.default_rng(0), tmp_path / "100% a+b [1]"
    ids, vectors = rng.integers(50, size=900).astype(str), rng.normal(size=(900, 2))
    table = pa.table({"id": ids, "vec": list(vectors)})
    folder.mkdir()
    with pq.ParquetWriter(folder / "f.parquet", table.schema) as writer:
        for start, end in pairwise([0, 0, 1, 300, 300, 420, 700, 900, 900]):
            writer.write_table(table[start:end])
    spark.conf.set("spark.sql.files.maxPartitionBytes", 8000)
    try:
        pool(make_job(features={"path": str(folder), "columns": {"features": "vec"}}))
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    found = pooled(tmp_path)
    assert set(found) == set(ids)
    np.testing.assert_allclose(list(found.values()), [vectors[ids == item].mean(axis=0) for item in found], atol=1e-6)


def test_a_file_of_keyframes_without_vectors_or_with_damaged_ones_is_named(make_job, tmp_path):
    write_features(tmp_path / "in/a.parquet", ["a", "a"], [[1], [2]])
    second = tmp_path / "in/b.parquet"
    pq.write_table(pa.table({"id": ["b"]}), second)
    with pytest.raises(InputError, match=r'b.parquet: no column "features"'):
        pool(make_job(features=str(tmp_path / "in")))

    table = pa.table({"id": ["b"], "features": pa.array([[1234.5]], pa.list_(pa.float32()))})
    pq.write_table(table, second, compression="none", write_page_checksum=True)
    second.write_bytes(second.read_bytes().replace(np.float32(1234.5).tobytes(), bytes(4)))
    with pytest.raises(PythonException) as raised:
        pool(make_job(features=str(tmp_path / "in")))
    status, message = explain(raised.value)
    assert (status, message.split(" (")[0]) == (2, f"{second}: cannot be read")


def test_an_array_and_its_ids_must_be_equally_long(make_job, tmp_path):
    with pytest.raises(InputError, match=r"has 2 rows, but .*f.ids.txt has 3 ids"):
        pool(make_job(features=write_npy(tmp_path / "f.npy", ["id", "a", "b"], np.eye(2))))


def test_a_new_day_is_pooled_alone_or_with_the_old_items_that_it_adds_to(make_job, tmp_path):
    def day(name, ids, vectors):
        write_features(tmp_path / f"in/{name}/f.parquet", ids, vectors)
        return pool(make_job(features=str(tmp_path / "in"))).facts["files_read"]

    assert (day("1", ["a"], [[1]]), day("2", ["b"], [[2]]), day("3", ["a"], [[5]])) == (1, 1, 1)
    with pytest.raises(InputError, match="new files have 2 values a row, the others 1"):
        day("4", ["c"], [[1, 2]])
    assert pooled(tmp_path) == {"a": [3], "b": [2]}


def test_an_array_for_each_item_is_named_by_its_file(make_job, tmp_path):
    (tmp_path / "in/deeper").mkdir(parents=True)
    arrays = {"_a": [[1, 2], [3, 6]], "b.1.mp4": [5, 6], "deeper/c": np.float16([[[[7]], [[8]]]])}
    for name, array in arrays.items():
        np.save(tmp_path / f"in/{name}.npy", array)
    assert pool(make_job(features=str(tmp_path / "in"))).facts["keyframes"] == 4
    assert pooled(tmp_path) == {"_a": [2, 4], "b.1": [5, 6], "c": [7, 8]}


def test_arrays_take_their_ids_from_the_table_of_the_same_number(make_job, tmp_path):
    for folder in ("vectors", "rows"):
        (tmp_path / folder).mkdir()
    for number, ids in (("2", [5, 3]), ("10", [9])):
        np.save(tmp_path / f"vectors/emb_{number}.npy", np.float16(ids)[:, None])
        pq.write_table(pa.table({"key": ids}), tmp_path / f"rows/metadata_{number:0>3}.parquet")
    keys = {
        "features": str(tmp_path / "vectors"),
        "metadata": {"path": str(tmp_path / "rows"), "columns": {"id": "key"}},
    }
    pool(make_job(**keys))
    assert pooled(tmp_path) == {"5": [5], "3": [3], "9": [9]}
    np.save(tmp_path / "vectors/emb_10.npy", np.ones((2, 1)))
    with pytest.raises(InputError, match=r"has 2 rows, but .*metadata_010.parquet has 1 ids"):
        pool(make_job(**keys))


def test_arrow_decodes_and_encodes_on_a_store_that_only_spark_reaches(make_job, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "write_vectors", None)
    write_features(tmp_path / "f.parquet", ["a", "b", "a"], [[1, 2], [7, 8], [5, 6]])
    with webhdfs(tmp_path) as uri:
        job = make_job(features=f"{uri}/f.parquet", output=f"{uri}/out")
        pool(job)
        (taken,) = raw_table(job, FEATURES).take(iter, pa.array(["b"]), job.scratch)
        assert taken["features"].to_pylist() == [[7, 8]]
    assert pooled(tmp_path) == {"a": [3, 4], "b": [7, 8]}
