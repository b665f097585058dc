"""Shortlists against scoring every item."""

import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow.fs import LocalFileSystem

from well_spark import WellLearner
from well_spark.learning.video.bags import Bags, starts_of
from well_spark.model.decisions import Items, decide
from well_spark.model.vectors import pack
from well_spark.query.index import Index, write_shards
from well_spark.query.quantisation import directions_of, rotated
from well_spark.text.query import parse_query

NAMES, ITEMS = ["a", "b", "c"], 6000


@pytest.fixture(scope="module")
def world(request, tmp_path_factory):
    """Its parameter is the number of segments in an item."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("index")
    shows = rng.random((ITEMS, 3)) < 0.2
    X = (0.4 * shows @ rng.normal(size=(3, 99)) + rng.normal(size=(ITEMS, 99))).astype(np.float32)
    tagged = shows & (rng.random(shows.shape) < 0.5)
    detectors = WellLearner().fit(X, tagged, concepts=NAMES, text=["x"] * ITEMS).detectors_.by_best_segment()
    rows, count = detectors.preprocess(X).rows, ITEMS // request.param
    items = Bags(rows, starts_of(np.full(count, request.param)), np.zeros((ITEMS, 2), np.float32))
    matches = [
        [{"concept": NAMES[at], "score": 1.0, "matcher": "name"} for at in np.flatnonzero(own)] for own in tagged
    ]
    records = [{"id": str(at), "words": "x", "matches": matches[at]} for at in range(count)]
    batch = pa.record_batch(
        {"id": [one["id"] for one in records], "vector": pack(items), "description": [*map(json.dumps, records)]}
    )
    # A shard of one item, a small one and a large one.
    parts = (
        write_shards(detectors, LocalFileSystem(), str(folder), iter([one]))
        for one in (batch[:1], batch[1:40], batch[40:])
    )
    index = Index(LocalFileSystem(), str(folder), [next(part)["shard"][0].as_py() for part in parts])
    return (
        detectors,
        index,
        decide(detectors, Items(items, None, pa.array(["x"] * count), pa.array(matches[:count]))).probability_with_text,
    )


ANY_OF, OTHERS = ["a", "a OR b"], ["a AND b", "a NOT c", "(a OR b) AND c", "NOT (a OR b)"]


def test_only_a_query_without_and_or_not_takes_videos_from_the_index():
    assert [text for text in ANY_OF + OTHERS if parse_query(text, NAMES).is_any_of] == ANY_OF


@pytest.mark.parametrize(
    ("world", "text"), [*((1, text) for text in ANY_OF + OTHERS), *((3, text) for text in ANY_OF)], indirect=["world"]
)
@pytest.mark.parametrize("every", [1, 4])
def test_a_shortlist_holds_the_best(world, text, every):
    detectors, index, probabilities = world
    query, kept = parse_query(text, NAMES), np.arange(len(probabilities)) % every == 0
    directions = rotated(np.array(directions_of(query, dict(enumerate(detectors.directions[0])))))
    places = index.shortlist(directions, 300, kept if every > 1 else None)
    best = np.argsort(-query.probability(dict(enumerate(probabilities.T))) * kept)[:20]
    assert kept[places].all()
    assert len(places) <= 300 * len(directions)
    assert np.isin(best, places).mean() >= 0.9


@pytest.mark.parametrize("world", [1, 3], indirect=True)
def test_an_item_is_found_in_a_shard_of_its_own_and_read_back(world):
    _, index, _ = world
    (first,) = index.items(np.array([0, 50]))
    assert first["id"].to_pylist() == ["0", "50"]
    assert 0 in index.shortlist(rotated(np.frombuffer(first["vector"][0].as_py(), np.float16, 99)[None]), 5, None)
