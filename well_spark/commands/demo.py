"""A small collection to try the product on: scikit-learn's digits, with generated titles and tags."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from PIL import Image
from sklearn.datasets import load_digits

from well_spark.core.errors import InputError

NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_TITLES = ("My handwritten {}", "A {} in ink", "Scan of the {}", "Practising {}s")
_UNRELATED_TAGS = ("scan", "ink", "paper", "handwriting", "form", "postcode", "pen", "sample")
_INVISIBLE = "postcode"  # a concept that no picture shows
_HEADING = "# The well-spark demo.\n"


def write_demo(folder: Path) -> Path:
    """Writes the inputs, and returns the config's path."""
    config = folder / "config.yaml"
    if any(folder.glob("*")) and not (config.exists() and config.read_text().startswith(_HEADING)):
        raise InputError(f"{folder} holds other files. Give the demo an empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        "metadata": "metadata.csv",
        "features": "features.npy",
        "concepts": "concepts.txt",
        "truth": "truth.csv",
        "pictures": "pictures",
    }
    settings = {"output": str(folder / "results")} | {key: {"path": str(folder / name)} for key, name in files.items()}
    config.write_text(
        _HEADING + yaml.safe_dump(settings | {"compare": {"methods": ["well", "batch"]}}, sort_keys=False)
    )

    digits, rng = load_digits(), np.random.default_rng(0)
    ids = [f"digit{at:04}" for at in range(len(digits.target))]
    np.save(folder / "features.npy", digits.data.astype(np.float32))
    (folder / "features.ids.txt").write_text("\n".join(ids) + "\n")
    (folder / "concepts.txt").write_text("\n".join([*NAMES, _INVISIBLE]) + "\n")
    (folder / "pictures").mkdir(exist_ok=True)
    for item, ink in zip(ids, digits.images, strict=True):
        picture = Image.fromarray((255 - 15.9 * ink).astype(np.uint8)).resize((96, 96), Image.Resampling.BICUBIC)
        picture.save(folder / f"pictures/{item}.png")
    truth = pd.DataFrame({"id": ids, "concept": np.take(NAMES, digits.target)})
    truth.to_csv(folder / "truth.csv", index=False)
    uploads = [(*_upload(digit, rng), "test" if rng.random() < 0.3 else "train") for digit in digits.target]
    pd.DataFrame(uploads, ids, ["title", "tags", "split"]).to_csv(folder / "metadata.csv", index_label="id")
    return config


def _upload(digit: int, rng: np.random.Generator) -> tuple[str, str]:
    """Most titles are a camera's, and most tags that name a digit are wrong."""
    named = digit if rng.random() < 0.8 else rng.integers(10)
    title = rng.choice(_TITLES).format(NAMES[named]) if rng.random() < 0.25 else f"IMG_{rng.integers(10_000):04}"
    tags = list(rng.choice(_UNRELATED_TAGS, 2, replace=False))
    for probability, tagged in ((0.4, digit), (0.15, (digit + 1) % 10), (0.6, rng.integers(10))):
        if rng.random() < probability:
            tags.append(NAMES[tagged])
    return title, ",".join(dict.fromkeys(tags))
