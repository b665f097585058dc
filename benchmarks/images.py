"""extract on mirflickr's pictures: its speed and its embeddings beside the plain model's, and what bfloat16 changes.

python -m benchmarks.images [PICTURES]
"""

import os
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.preprocessing import normalize
from transformers import AutoModel

from benchmarks.measuring import well_spark
from benchmarks.real_data import inputs
from well_spark.core.provenance import Extraction, Sampling
from well_spark.media.checkpoint import DEFAULT_ENCODER, find_checkpoint
from well_spark.media.encoder import Encoder

IN_FEWER_BITS = 16  # pictures: a processor without the instructions is very slow at it


def plain_model() -> float:
    """Pictures a second through the float32 model alone, on ready tensors, by the better way of using all cores."""
    batch, cores, rates = 16, os.cpu_count() or 1, []
    encode = torch.inference_mode()(AutoModel.from_pretrained(DEFAULT_ENCODER).get_image_features)
    for side_by_side in (1, cores):
        with ThreadPoolExecutor(
            side_by_side, initializer=torch.set_num_threads, initargs=[cores // side_by_side]
        ) as pool:
            for batches in (cores, 2 * cores):  # the first round warms up
                started = time.monotonic()
                list(pool.map(encode, [torch.randn(batch, 3, 224, 224)] * batches))
        rates.append(batches * batch / (time.monotonic() - started))
    return max(rates)


def cosines(ours: np.ndarray, exact: np.ndarray) -> str:
    each = np.sum(normalize(ours) * normalize(exact.astype(np.float32)), axis=1)
    return f"{each.mean():.4f} on average, {each.min():.4f} at least"


def embedded(pictures: list[Image.Image], bfloat16: bool = False) -> np.ndarray:
    """As on a processor that has these instructions."""
    made = Extraction(checksum="", sampling=Sampling(), head=True)
    with patch.object(torch.cpu, "_is_avx512_bf16_supported", lambda: bfloat16):
        return Encoder(str(find_checkpoint(DEFAULT_ENCODER).folder), "cpu", made, exact=False)(pictures)


def main(count: int, folder: Path) -> None:
    data = Path(inputs("mirflickr")["features"]).parent
    with tarfile.open(data / "images.tar") as archive:
        archive.extractall(folder / "images", [one for one in archive if one.isfile()][:count], filter="data")
    run = well_spark("extract", {"media": "images"}, folder)
    rate, plain = run.fact("extract", "keyframes") / run.stage_seconds("extract"), plain_model()
    print(f"extract: {rate:.1f} a second, plain model {plain:.1f}: {rate / plain:.2f} times; {run.memory}")
    ours = pd.read_parquet(folder / "out/keyframes")
    ready = np.load(data / "siglip2.npy")[
        pd.Index((data / "siglip2.ids.txt").read_text().split()).get_indexer(ours["id"])
    ]
    print(f"cosine with the ready embeddings: {cosines(np.stack(ours['features']), ready)}", flush=True)
    pictures = [Image.open(path).convert("RGB") for path in sorted(folder.rglob("*.jpg"))[:IN_FEWER_BITS]]
    exact = embedded(pictures)
    print(f"cosine of bfloat16 with float32: {cosines(embedded(pictures, bfloat16=True), exact)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 1000, Path(scratch))
