"""mirflickr's tags as keywords in its pictures, against the same tags in a table; and a folder of a million files.

python -m benchmarks.folders [keywords] [listing]
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path
from xml.sax.saxutils import escape

import pandas as pd
from PIL import Image

from benchmarks.measuring import measure, well_spark
from benchmarks.real_data import inputs
from tests.footage import encoded, xmp

ENCODER, FILES = "microsoft/resnet-50", 1_000_000


def keywords(folder: Path) -> None:
    """Files have no split, so both are evaluated on all items. The table goes with the same keyframes."""
    given = inputs("mirflickr")
    table, ids = pd.read_csv(given["metadata"], keep_default_na=False).set_index("id")["tags"], []
    (folder / "media").mkdir()
    with tarfile.open(Path(given["truth"]).with_name("images.tar")) as archive:
        for member in (one for one in archive if one.isfile()):
            ids.append(item := Path(member.name).stem)
            content = archive.extractfile(member).read()
            segment = b"http://ns.adobe.com/xap/1.0/\0" + xmp(map(escape, table[item].split(",")))
            tagged = content[:2] + b"\xff\xe1" + (2 + len(segment)).to_bytes(2) + segment + content[2:]
            (folder / f"media/{item}.jpg").write_bytes(tagged)
    table[ids].to_csv(folder / "table.csv")
    config = {key: given[key] for key in ("concepts", "truth")} | {"extract": {"encoder": ENCODER}}
    config |= {key: {"enabled": False} for key in ("mlflow", "report")}
    ways = {"keywords": {"media": "media"}, "table": {"metadata": "table.csv", "features": "keywords/keyframes"}}
    for name, sources in ways.items():
        run = well_spark("run", config | sources | {"output": name}, folder)
        print(f"{name}: {run.fact('match', 'labels'):,.0f} labels, mAP {run.fact('evaluate', 'map'):.4f}", flush=True)


def listing(folder: Path) -> None:
    """`check` lists all files and gives each its id. The one JVM, with a heap of 640 MB, is the executor too."""
    content = encoded(Image.new("RGB", (8, 8)))
    for at in range(FILES):
        if not at % 1000:
            (part := folder / f"media/{at // 1000}").mkdir(parents=True)
            (part / "IMG_0.jpg").write_bytes(content + str(at).encode())
        else:
            (part / f"IMG_{at % 10_000}.jpg").hardlink_to(part / "IMG_0.jpg")
    (folder / "concepts.txt").write_text("dog")
    config = {"output": "out", "media": "media", "concepts": "concepts.txt", "spark": {"spark.driver.memory": "640m"}}
    (folder / "config.json").write_text(json.dumps(config | {"extract": {"merge_copies": False}}))
    measured = measure([sys.executable, "-m", "well_spark", "check", "config.json"], folder)
    print(measured.printed.splitlines()[0], f"{measured.seconds:.0f} s, {measured.memory}", sep="\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("keywords", "listing"):
        with tempfile.TemporaryDirectory() as scratch:
            {"keywords": keywords, "listing": listing}[name](Path(scratch))
