"""Copies that are planted among real pictures: how many `duplicates` finds, and what else it groups.

python -m benchmarks.duplicates [COLLECTION ...]
"""

import io
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.measuring import well_spark
from benchmarks.real_data import inputs
from well_spark import open as open_results
from well_spark.core.provenance import Extraction, Sampling
from well_spark.media.checkpoint import DEFAULT_ENCODER, find_checkpoint
from well_spark.media.encoder import Encoder

PLANTED = 200
CHANGES = ("resized", "saved again", "cropped")


def copy_of(picture: Image.Image, change: str, rng: np.random.Generator) -> bytes:
    size = np.array(picture.size)
    if change == "resized":
        picture = picture.resize((size * rng.choice([0.75, 1.5])).astype(int).tolist(), Image.Resampling.LANCZOS)
    elif change == "cropped":
        margins = rng.uniform(0, 0.04, (2, 2)) * size
        picture = picture.crop((*margins[0].round(), *(size - margins[1]).round()))
    picture.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(60, 80)) if change == "saved again" else 90)
    return file.getvalue()


def plant(collection: str, folder: Path) -> dict[str, str]:
    """Writes the pictures with their ready embeddings, and the copies with ours. Returns each copy's original."""
    data, rng = Path(inputs(collection)["truth"]).parent, np.random.default_rng(0)
    ids = (data / "siglip2.ids.txt").read_text().split()
    with tarfile.open(data / "images.tar") as archive:
        archive.extractall(folder / "pictures", filter="data")
    files = {path.stem: path for path in (folder / "pictures").rglob("*.jpg")}
    originals = {f"copy{at}": ids[place] for at, place in enumerate(rng.choice(len(ids), PLANTED, replace=False))}
    for at, (name, original) in enumerate(originals.items()):
        copy = copy_of(Image.open(files[original]).convert("RGB"), CHANGES[at % len(CHANGES)], rng)
        (folder / f"pictures/{name}.jpg").write_bytes(copy)
    made = Extraction(checksum="", sampling=Sampling(), head=True)
    encode = Encoder(str(find_checkpoint(DEFAULT_ENCODER).folder), "cpu", made, exact=True)
    copies = [encode([Image.open(folder / f"pictures/{name}.jpg")]) for name in originals]
    np.save(folder / "features.npy", np.vstack([np.load(data / "siglip2.npy"), *copies]))
    (folder / "features.ids.txt").write_text("\n".join([*ids, *originals]))
    return originals


def main(collection: str, folder: Path) -> None:
    originals, given = plant(collection, folder), inputs(collection)
    config = {key: given[key] for key in ("metadata", "concepts")} | {"features": "features.npy"}
    config |= {key: {"enabled": False} for key in ("mlflow", "report")}
    well_spark("run", config, folder)
    for name, pictures in (("with the pictures", {"pictures": "pictures"}), ("by the features alone", {})):
        measured = well_spark("duplicates", config | pictures, folder, arguments=["found.parquet"])
        found = pd.read_parquet(folder / "found.parquet").set_index("id")["group"]
        share = np.mean([found.get(copy, -1) == found.get(original, -2) for copy, original in originals.items()])
        others = found.rename(lambda item: originals.get(item, item)).reset_index().drop_duplicates()
        others = others[others.duplicated("group", keep=False)]
        print(
            f"{collection}, {name}: {share:.1%} of {PLANTED} found; {len(others)} other items in "
            f"{others['group'].nunique()} groups; {measured.seconds:.0f} s",
            flush=True,
        )
    results, some = open_results(folder / "out"), list(originals.values())
    first = np.mean([results.search(like=item, top=1)["id"][0] == item for item in some])
    print(f"{first:.0%} of {len(some)} items find themselves first")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("mirflickr", "fashion"):
        with tempfile.TemporaryDirectory() as scratch:
            main(name, Path(scratch))
