"""Searches of generated items in an open `results`, against one float32 product over all their rows.

python -m benchmarks.search [ITEMS]

A run makes the output of the first 200,000. The others are added to its index here, as its tasks would add them.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import LocalFileSystem

import well_spark
from benchmarks import measuring
from benchmarks.generated import Generated, sentences, spelled
from well_spark.model.decisions import Items, decide
from well_spark.model.vectors import pack
from well_spark.query.index import INDEXED_FROM, write_shards
from well_spark.storage.manifest import MANIFEST
from well_spark.text.query import parse_query

WIDTH, CONCEPTS, TOP, KEPT = 256, 30, 100, 100
FORMS = ("{0}", "{5}", "{29}", "{1} AND {4}", "{0} AND {20}", "{10} AND {15}", "{3} NOT {0}", "{7} OR {12}")
QUERIES = [form.format(*Generated(1, WIDTH, CONCEPTS).names) for form in FORMS]


def quickest(work: Callable[[], object]) -> float:
    def once() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return min(once() for _ in range(3))


def build(items: int, folder: Path) -> None:
    first = Generated(INDEXED_FROM, WIDTH, CONCEPTS, test_share=0)
    config = first.write(folder) | {"truth": None, "score": {"top_per_item": 1}, "report": {"enabled": False}}
    settings = {"mlflow": {"enabled": False}, "train": {"background_mb": 16}, "match": {"topics": 0}}
    measuring.well_spark("run", config | settings, folder)


def extend(items: int, folder: Path) -> None:
    """Also keeps each query's exact best."""
    results, index = well_spark.open(folder / "out"), folder / "out/_work/index"
    detectors, rest = results.detectors, Generated(items - INDEXED_FROM, WIDTH, CONCEPTS)
    best = {query: results.search(query, 10_000).set_index("id")["probability"][:TOP] for query in QUERIES}
    parsed, names = {query: parse_query(query, detectors.concepts) for query in QUERIES}, pa.array(rest.names)
    vocabulary, rng, manifest = pa.array(spelled(np.arange(50_000))), np.random.default_rng(4), index / MANIFEST

    def batches() -> Iterator[pa.RecordBatch]:
        for number, features in enumerate(rest.features()):
            start, rows = 4096 * number, detectors.preprocess(features)
            ids = np.char.add("n", np.arange(start, start + len(features)).astype(str))
            tagged = rest.tagged[start : start + len(ids)]
            named = pa.ListArray.from_arrays(tagged.indptr, names.take(tagged.indices))
            words = sentences(rng, vocabulary, rng.poisson(7, len(ids)), " ")
            words = pa.compute.binary_join_element_wise(words, pa.compute.binary_join(named, " "), " ")
            matches = [[{"concept": one, "score": 1.0, "matcher": "name"} for one in own] for own in named.to_pylist()]
            probabilities = decide(detectors, Items(rows, None, words, pa.array(matches))).probability_with_text
            for query, own in parsed.items():
                found = own.probability(dict(enumerate(probabilities.T)))
                if (better := found > best[query].iloc[-1]).any():
                    best[query] = pd.concat([best[query], pd.Series(found[better], ids[better])]).nlargest(TOP)
            records = zip(ids.tolist(), words.to_pylist(), matches, strict=True)
            described = [json.dumps({"id": item, "words": own, "matches": found}) for item, own, found in records]
            yield pa.record_batch({"id": ids.tolist(), "vector": pack(rows), "description": described})

    stored, own = json.loads(manifest.read_text()), pa.map_(pa.string(), pa.string())
    schema = pa.schema({"id": pa.string(), "problem": pa.string(), "columns": own})
    with pq.ParquetWriter(folder / "out/items/more.parquet", schema) as writer:
        for placed in write_shards(detectors, LocalFileSystem(), str(index), batches()):
            stored["details"]["shards"][placed["shard"][0].as_py()] = placed["bytes"][0].as_py()
            prices = pa.array(rng.integers(KEPT, size=len(placed))).cast(pa.string())
            cells = pa.MapArray.from_arrays(np.arange(len(prices) + 1), pa.repeat("price", len(prices)), prices)
            writer.write_batch(pa.record_batch([placed["id"], pa.nulls(len(prices), pa.string()), cells], schema))
    manifest.write_text(json.dumps(stored))
    listed = json.loads((manifest := folder / "out/items" / MANIFEST).read_text())
    listed["files"].append("more.parquet")
    listed["details"]["columns"].append("price")
    manifest.write_text(json.dumps(listed))
    (folder / "exact.json").write_text(json.dumps({query: found.index.tolist() for query, found in best.items()}))


def searches(folder: Path) -> None:
    results, found = well_spark.open(folder / "out"), {}
    for query, exact in json.loads((folder / "exact.json").read_text()).items():
        search = partial(results.search, query, TOP)
        found[query] = search()["id"].isin(exact).mean(), quickest(search)
    started, filtered = time.perf_counter(), len(results.search(QUERIES[3], TOP, where="price = 7"))
    print(json.dumps({"queries": found, "filtered": filtered, "filtering": time.perf_counter() - started}))


def compare(items: int, folder: Path) -> None:
    measured, result = measuring.peer("benchmarks.search", "--searches", folder, folder=folder)
    rows = np.full((items, WIDTH), 0.5, np.float32)
    product = quickest(partial(np.dot, rows, rows[0]))
    print(f"{items:,} items: the product takes {1000 * product:.0f} ms; searching, {measured.memory}")
    for form, (recall, seconds) in zip(FORMS, result["queries"].values(), strict=True):
        print(f"  {form:<14} {recall:.0%} of the exact {TOP}, {1000 * seconds:.0f} ms, {seconds / product:.2f} of it")
    print(f"  a filter that keeps 1 in {KEPT}: {result['filtered']} hits, {result['filtering']:.1f} s the first time")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--searches"]:
        searches(Path(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            for step in (build, extend, compare):
                step(int(sys.argv[1]) if sys.argv[1:] else 10_000_000, Path(scratch))
