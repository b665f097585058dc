"""Generated collections: correlated non-negative features, and words and concept sizes that follow Zipf's law."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from scipy import sparse

_CHUNK = 4096


def spelled(numbers: np.ndarray, ending: str = "") -> list[str]:
    """Made-up words, the shorter the commoner, that no stemmer merges."""

    def word(number: int) -> str:
        rest, syllable = divmod(number, 60)
        return "bdfgklmnprtv"[syllable // 5] + "aeiou"[syllable % 5] + (word(rest - 1) if rest else "")

    return [word(int(number)) + "k" + ending for number in numbers]


def zipf(rng: np.random.Generator, kinds: int, size: int) -> np.ndarray:
    return (np.exp(rng.random(size) * np.log(kinds + 1.0)) - 1).astype(np.int64)


def sentences(rng: np.random.Generator, words: pa.Array, lengths: np.ndarray, joint: str) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, words.take(zipf(rng, len(words), offsets[-1]))), joint)


@dataclass
class Generated:
    """The commonest concept shows in a third of the items. Tags name half of what shows, and 30% are wrong."""

    items: int
    width: int
    concepts: int
    test_share: float = 0.2
    fewest: int = 100  # items that show a concept
    fall: float = 0.75  # of the concepts' sizes with their rank
    separation: float = 3.5  # deviations by which they stand out
    latent: int = 128
    namesakes: int = 1  # concepts that show in the same items, each with tags of its own

    @cached_property
    def names(self) -> list[str]:
        return spelled(np.arange(self.concepts), "oz")

    @cached_property
    def ids(self) -> pa.Array:
        return pa.array(np.arange(self.items) + 10**9).cast(pa.string())

    @cached_property
    def is_test(self) -> np.ndarray:
        return np.arange(self.items) >= round(self.items * (1 - self.test_share))

    @property
    def _things(self) -> int:
        return self.concepts // self.namesakes

    @cached_property
    def _labels(self) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
        rng = np.random.default_rng(0)
        sizes = np.maximum(self.items / 3 / np.arange(1, self._things + 1) ** self.fall, self.fewest).astype(int)
        true = [rng.choice(self.items, size, replace=False) for size in sizes]
        true += [rng.permutation(rows) for rows in true * (self.namesakes - 1)]
        tagged = [np.union1d(rows[: len(rows) // 2], rng.choice(self.items, len(rows) * 3 // 14)) for rows in true]

        def matrix(columns: list[np.ndarray]) -> sparse.csr_matrix:
            rows, starts = np.concatenate(columns), np.cumsum([0, *map(len, columns)])
            return sparse.csc_matrix((np.ones(len(rows), np.float32), rows, starts), (self.items, len(columns))).tocsr()

        return matrix(true), matrix(tagged)

    @property
    def shows(self) -> sparse.csr_matrix:
        return self._labels[0]

    @property
    def tagged(self) -> sparse.csr_matrix:
        return self._labels[1]

    def features(self, keyframes: int = 1) -> Iterator[np.ndarray]:
        """A rectified mixture of a few latent factors with a falling spectrum, as a network's last layer is."""
        rng = np.random.default_rng(1)
        looks = rng.standard_normal((self._things, self.latent), np.float32) * np.float32(
            self.separation / self.latent**0.5
        )
        spectrum = (np.arange(1, self.latent + 1) ** -0.4).astype(np.float32)
        mixing = (
            rng.standard_normal((self.latent, self.width), np.float32) * (spectrum / np.linalg.norm(spectrum))[:, None]
        )
        noise = rng.standard_normal((2 * _CHUNK, self.width), np.float32) * np.float32(0.5) - np.float32(0.4)
        for start in range(0, self.items, _CHUNK // keyframes):
            signal = (self.shows[start : start + _CHUNK // keyframes, : self._things] @ looks).repeat(keyframes, axis=0)
            rows = (signal + rng.standard_normal(signal.shape, np.float32)) @ mixing
            # Drawing noise afresh for every value would take longer than the runs that are measured.
            rows += np.roll(noise[rng.permutation(len(noise))[: len(rows)]], rng.integers(self.width), axis=1)
            yield np.maximum(rows, 0, out=rows)

    def write_parquet(self, path: Path, keyframes: int = 1) -> None:
        schema, start = pa.schema({"id": pa.string(), "features": pa.list_(pa.float32())}), 0
        with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
            for rows in self.features(keyframes):
                ids = self.ids.take((start + np.arange(len(rows))) // keyframes)
                vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), self.width)
                writer.write_table(pa.table([ids, vectors], schema.names).cast(schema), row_group_size=2048)
                start += len(rows)

    def write_npy(self, path: Path) -> None:
        with path.open("wb") as file:
            header = {"descr": "<f2", "fortran_order": False, "shape": (self.items, self.width)}
            np.lib.format.write_array_header_1_0(file, header)
            for rows in self.features():
                file.write(pa.array(rows.ravel()).cast(pa.float16()).buffers()[1])
        path.with_suffix(".ids.txt").write_text("\n".join(self.ids.to_pylist()) + "\n")

    def metadata(self) -> pa.Table:
        rng, names = np.random.default_rng(2), pa.array(self.names)
        words = pa.array(spelled(np.arange(50_000)))
        named = pc.binary_join(pa.ListArray.from_arrays(self.tagged.indptr, names.take(self.tagged.indices)), ",")
        columns = {
            "id": self.ids,
            "title": sentences(rng, words, rng.poisson(3, self.items), " "),
            "tags": pc.binary_join_element_wise(sentences(rng, words, rng.poisson(4, self.items), ","), named, ","),
            "split": np.where(self.is_test, "test", "train"),
        }
        return pa.table(columns)

    def write(self, folder: Path, features: str = "features.parquet") -> dict[str, Any]:
        """Writes all inputs, and returns the config's sections for them."""
        pyarrow.csv.write_csv(self.metadata(), folder / "metadata.csv")
        (item, concept), names = self.shows.nonzero(), pa.array(self.names)
        pq.write_table(pa.table({"id": self.ids.take(item), "concept": names.take(concept)}), folder / "truth.parquet")
        (folder / "concepts.txt").write_text("\n".join(self.names))
        (self.write_npy if features.endswith(".npy") else self.write_parquet)(folder / features)
        return {"metadata": "metadata.csv", "features": features, "concepts": "concepts.txt", "truth": "truth.parquet"}


def write_yfcc(folder: Path, lines: int, vocabulary: int = 1_000_000) -> None:
    """Lines in the dump's 25-column layout, with about its amount of text: 3 words of title, 5 tags, and a
    description of 30 words, some of it HTML, on a third of the lines."""
    folder.mkdir()
    rng, words = np.random.default_rng(3), pa.array(spelled(np.arange(vocabulary)))
    link = "%3Ca+href%3D%22http%3A%2F%2Fwww.example.org%2F%22%3Elink%3C%2Fa%3E+"
    tail = (
        "\t-82.0\t25.0\t12\thttp://www.example.org/photos/1000001@N00/1000000001/\t"
        "http://farm1.example.org/1000/1000000001_0123456789.jpg\tAttribution-NonCommercial License\t"
        "http://creativecommons.org/licenses/by-nc/2.0/\t1000\t1\t0123456789\tabcdef0123\tjpg\t0\n"
    )
    head = "40433343a063d26054a3169b42b5957f\t1000001@N00\tuser\t2012-02-16+09:56:37.0\t1331840483\tCanon+EOS"
    for start in range(0, lines, 500_000):
        count = min(500_000, lines - start)
        ids = pa.array(np.arange(start, start + count) + 10**9).cast(pa.string())
        camera = pc.binary_join_element_wise("IMG", pa.array(rng.integers(10_000, size=count)).cast(pa.string()), "_")
        title = pc.if_else(rng.random(count) < 0.3, camera, sentences(rng, words, 1 + rng.poisson(3, count), "+"))
        described = rng.random(count)
        text = sentences(rng, words, rng.geometric(1 / 30, count) * (described < 1 / 3), "+")
        description = pc.binary_join_element_wise(pc.if_else(described < 0.08, link, ""), text, "")
        tags = sentences(rng, words, rng.poisson(7, count) * (rng.random(count) < 0.7), ",")
        joined = pc.binary_join_element_wise(ids, ids, head, title, description, tags, tail, "\t")
        with (folder / f"yfcc100m_dataset-{start}").open("wb") as file:
            file.write(joined.buffers()[2][: pc.sum(pc.binary_length(joined)).as_py()])
