"""Copies that are planted among real pictures: how many `duplicates` finds, and what else it groups.

python -m benchmarks.duplicates [COLLECTION ...]
"""

import io
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.real_data import inputs
from well_spark.media.checkpoint import DEFAULT_ENCODER, find_checkpoint
from well_spark.media.encoder import Encoder
from well_spark.provenance import Extraction, Sampling

PLANTED = 200
CHANGES = ("resized", "saved again", "cropped")


def copy_of(picture: Image.Image, change: str, rng: np.random.Generator) -> Image.Image:
    size = np.array(picture.size)
    if change == "resized":
        picture = picture.resize((size * rng.choice([0.75, 1.5])).astype(int).tolist(), Image.Resampling.LANCZOS)
    elif change == "cropped":
        margins = rng.uniform(0, 0.04, (2, 2)) * size
        picture = picture.crop((*margins[0].round(), *(size - margins[1]).round()))
    picture.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(60, 80)) if change == "saved again" else 90)
    return Image.open(file)


def planted(collection: str) -> tuple[np.ndarray, np.ndarray]:
    """The embeddings of the collection and then of the copies, and each copy's original."""
    data, rng = Path(inputs(collection)["truth"]).parent, np.random.default_rng(0)
    ids = (data / "siglip2.ids.txt").read_text().split()
    originals = rng.choice(len(ids), PLANTED, replace=False)
    with tarfile.open(data / "images.tar") as archive:
        files = {Path(one.name).stem: one for one in archive if one.isfile()}
        pictures = [Image.open(archive.extractfile(files[ids[at]])).convert("RGB") for at in originals]
    copies = [copy_of(picture, CHANGES[at % 3], rng) for at, picture in enumerate(pictures)]
    made = Extraction(checksum="", sampling=Sampling(), head=True)
    encode = Encoder(str(find_checkpoint(DEFAULT_ENCODER).folder), "cpu", made, exact=True)
    rows = [encode(copies[at : at + 20]) for at in range(0, PLANTED, 20)]
    return np.vstack([np.load(data / "siglip2.npy"), *rows]).astype(np.float32), originals
