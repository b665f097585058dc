"""Compresses projected features to two bits a value, for the search index.

FAISS scans these codes for a shortlist, and the search then scores only the shortlist exactly.
"""

import zlib
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import faiss
import numpy as np
from scipy.fft import dct

from well_spark.learning.arrays import Bools, Floats, Ints
from well_spark.model.decisions import Items, features_with_text
from well_spark.model.detectors import Detectors
from well_spark.text.query import Query

MOST_DIRECTIONS = 16
_LEVELS = (-1.51, -0.453, 0.453, 1.51)  # the best four for a normal distribution (Lloyd and Max)


class Codes(NamedTuple):
    """The quantised features of one shard's segments."""

    quantised: faiss.Index
    starts: Ints  # each item's first segment, then the total; empty if each item has one segment

    @classmethod
    def of(cls, detectors: Detectors, batches: Iterable[Items]) -> "Codes":
        index, sizes = None, []
        for items in batches:
            rows = rotated(features_with_text(detectors, items))
            index = index or _quantiser(rows)
            index.add(rows)
            sizes.append(items.rows.sizes)
        starts = np.append(0, np.cumsum(np.concatenate(sizes))).astype(np.int32)
        has_segments = starts[-1] > len(starts) - 1
        return cls(index, starts if has_segments else starts[:0])

    @classmethod
    def from_arrays(cls, codes: np.ndarray, starts: Ints) -> "Codes":
        return cls(faiss.deserialize_index(codes), starts)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"codes": faiss.serialize_index(self.quantised), "starts": self.starts}

    def best(self, directions: Floats, count: int, kept: Bools | None) -> tuple[Floats, Ints]:
        """Returns each `rotated` direction's highest inner products, and their segments' items (-1 for none)."""
        only = None
        if kept is not None:
            bits = np.packbits(np.repeat(kept, np.diff(self.starts)) if len(self.starts) else kept, bitorder="little")
            only = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits))
        products, rows = self.quantised.search(directions, min(count, self.quantised.ntotal), params=only)
        return products, np.searchsorted(self.starts, rows, "right") - 1 if len(self.starts) else rows


def _quantiser(rows: Floats) -> faiss.Index:
    """Uses four bits for each pair of columns. It needs only a mean and a spread, so one row is enough."""
    index = faiss.IndexPQFastScan(rows.shape[1], rows.shape[1] // 2, 4, faiss.METRIC_INNER_PRODUCT)
    spread = max(np.sqrt(rows.var(axis=0).mean()), 0.1 * np.sqrt(np.mean(rows**2)), 1e-6)
    centroids = rows.mean(axis=0).reshape(-1, 1, 2) + spread * np.array(list(product(_LEVELS, repeat=2)))
    faiss.copy_array_to_vector(centroids.astype(np.float32).ravel(), index.pq.centroids)
    index.is_trained = True
    return index


def directions_of(query: Query | int, log_odds: dict[int, Floats], sign: int = 1) -> list[Floats]:
    """Returns directions such that an item that fits the query has a high inner product with one of them.

    `log_odds` holds the direction of each detector's column.
    """
    if isinstance(query, int):
        return [sign * log_odds[query]]
    sign = -sign if query.operator == "not" else sign
    parts = [directions_of(part, log_odds, sign) for part in query.parts]
    if (query.operator == "and") != (sign > 0):
        each = [one for part in parts for one in part]
        return [*each, np.sum(each, axis=0)] if parts[1:] else each  # the sum finds items that fit several
    # Past the limit, alternatives share a direction.
    share = max(1, int(MOST_DIRECTIONS ** (1 / max(1, sum(len(part) > 1 for part in parts)))))
    merged = ([np.sum(part[at::share], axis=0) for at in range(min(share, len(part)))] for part in parts)
    return [np.sum(together, axis=0) for together in product(*merged)]


def rotated(rows: Floats) -> Floats:
    """Rotates features to an even number of columns of like variance. Two bits are too few for a top component."""
    signs = np.array([zlib.crc32(str(at).encode()) % 2 * 2 - 1 for at in range(rows.shape[1])], np.float32)
    return np.ascontiguousarray(dct(rows * signs, n=len(signs) + len(signs) % 2, norm="ortho"), np.float32)
