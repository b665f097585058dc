"""Small inputs with known results, all in one process and one Spark session, with a tiny generated encoder.

python -m benchmarks.cases FOLDER ...

A FOLDER is a case, or holds cases. A case has a `config.yaml`, whose paths start from the case, and one of:

- `expected.csv`: the labels `id,concept` after `match`, or the items `id` after `pool`;
- `expected.json`: the items after `extract` and `match`. Each has its `concepts` and its `files`, any one of which may
  be its source. It may have its length in `seconds`, and a picture that it `looks_like`.
"""

import csv
import io
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unicodedata import normalize

import numpy as np
from PIL import Image

from tests.collection import rows_of
from tests.footage import write_encoder
from well_spark.cli import main
from well_spark.pipeline.session import spark_session

MOST_DIFFERENCE = 8  # of 255, between a thumbnail and the right picture, on average


def failure_of(command: str, *overrides: str) -> str | None:
    with redirect_stdout(printed := io.StringIO()), redirect_stderr(printed):
        status = main([command, "config.yaml", *overrides])
    return f"{command} ends with status {status}: {printed.getvalue().strip()[-500:]}" if status else None


def faults_of_table() -> Iterator[str]:
    with Path("expected.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = map(tuple, csv.reader(file))
    command, table = ("match", "out/labels") if "concept" in header else ("pool", "out/features")
    if failure := failure_of(command):
        yield failure
    elif (found := {*rows_of(Path(table), *header)}) != {*rows}:
        yield f"lacks {sorted({*rows} - found)}, and has {sorted(found - {*rows})} too"


def faults_of_folder(encoder: Path) -> Iterator[str]:
    settings = f"extract.encoder={encoder}", "extract.motion=false"
    if failure := failure_of("extract", *settings) or failure_of("match", *settings):
        yield failure
        return
    expected = json.loads(Path("expected.json").read_bytes())
    keyframes = rows_of(Path("out/keyframes"), "id", "file", "end", "thumbnail")
    labels = rows_of(Path("out/labels"), "id", "concept")
    if len(ids := {row[0] for row in keyframes}) != len(expected):
        yield f"has the items {sorted(ids)}, and should have {len(expected)}"
    for item in expected:
        names = tuple(normalize("NFC", f"/{name}") for name in item["files"])
        own = [row for row in keyframes if normalize("NFC", row[1]).endswith(names)]
        if len(own_ids := {row[0] for row in own}) != 1:
            yield f"{item['files']} are {len(own_ids)} items"
            continue
        if (concepts := sorted(concept for name, concept in labels if name in own_ids)) != sorted(item["concepts"]):
            yield f"{item['files']} has the labels {concepts}, not {item['concepts']}"
        if "seconds" in item and abs((end := max(row[2] or 0 for row in own)) - item["seconds"]) > 0.5:
            yield f"{item['files']} lasts {end} s, not {item['seconds']}"
        if "looks_like" in item and (off := difference(own[0][3], item["looks_like"])) > MOST_DIFFERENCE:
            yield f"{item['files']} differs from {item['looks_like']} by {off:.0f} of 255"


def difference(thumbnail: bytes, right: str) -> float:
    seen = Image.open(io.BytesIO(thumbnail)).convert("RGB")
    return float(np.abs(np.asarray(seen, int) - Image.open(right).convert("RGB").resize(seen.size)).mean())


def run_cases(folders: list[Path]) -> int:
    cases = sorted(
        config.parent for one in folders for config in (*one.glob("config.yaml"), *one.glob("*/config.yaml"))
    )
    passed = 0
    with tempfile.TemporaryDirectory() as scratch, spark_session({"spark.master": "local[1]"}, small=True):
        encoder = write_encoder(Path(scratch, "encoder"))
        for at, case in enumerate(cases):
            with chdir(shutil.copytree(case, Path(scratch, str(at)), copy_function=shutil.copyfile)):
                for folder in (Path(), *(one for one in Path().rglob("*") if one.is_dir())):
                    folder.chmod(0o700)  # the originals may be read-only
                faults = [*(faults_of_folder(encoder) if Path("expected.json").exists() else faults_of_table())]
            print(f"{case.name}: {'FAILS: ' + '; '.join(faults) if faults else 'passes'}", flush=True)
            passed += not faults
    print(f"{passed} of {len(cases)} pass")
    return int(not cases or passed < len(cases))


if __name__ == "__main__":
    sys.exit(run_cases([Path(name).resolve() for name in sys.argv[1:]]))
