"""Detectors on real clips and sounds, by the command with default settings, beside simpler ways to use the features.

python -m benchmarks.real_videos [ucf10] [arid6] [esc10] [stills]

The keyframes are kept under out/benchmarks/video, since extracting them takes minutes.
"""

import json
import os
import sys
import tarfile
from pathlib import Path
from typing import Any

import av
import numpy as np
import pandas as pd
from PIL import Image, ImageOps
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import normalize, scale
from sklearn.svm import LinearSVC

from benchmarks.measuring import ROOT, well_spark
from benchmarks.real_data import DETECTORS_ONLY, inputs
from well_spark import WellLearner
from well_spark.media.checkpoint import DEFAULT_ENCODER, DEFAULT_VIDEO_ENCODER

FOLDER, SEEDS, STILLS = ROOT / "out/benchmarks/video", range(3), 120
MODELS = {"pictures": ("features", DEFAULT_ENCODER), "motion": ("motion", DEFAULT_VIDEO_ENCODER)}


def config_of(name: str) -> dict[str, Any]:
    sources = inputs(name)
    (FOLDER / name).mkdir(parents=True, exist_ok=True)
    media = str(Path(sources.pop("features")).with_name("media.tar"))
    return DETECTORS_ONLY | sources | {"media": media}


def by_command(config: dict[str, Any], folder: Path) -> dict[str, float]:
    """Each concept's AP."""
    well_spark("run", config, folder)
    return {
        name: one["ap"] for name, one in json.loads((folder / "out/evaluation.json").read_text())["concepts"].items()
    }


def half_wrong(true: pd.Series, names: list[str], seed: int) -> pd.Series:
    rng = np.random.default_rng(seed)
    return true.map(lambda own: rng.choice([name for name in names if name != own]) if rng.random() < 0.5 else own)


def clips(name: str) -> None:
    config, folder = config_of(name), FOLDER / name
    table = {("no labels", "well-spark"): np.mean([*by_command(config, folder).values()])}
    names = Path(config["concepts"]).read_text().splitlines()
    items = pd.read_csv(config["metadata"]).merge(pd.read_csv(config["truth"])).set_index("id")
    keyframes, test = pd.read_parquet(folder / "out/keyframes"), np.asarray(items["split"] == "test")
    shows, sets, zero_shot = items["concept"].to_numpy()[test, None] == names, {}, {}
    for kind, (column, model) in MODELS.items():
        own = keyframes.dropna(subset=column)
        means = pd.DataFrame(np.stack(own[column]), own["id"]).groupby("id").mean()
        sets[kind] = normalize(means.reindex(items.index).fillna(means.mean()))
        learner = WellLearner(model=model).fit(sets[kind][~test], np.zeros((sum(~test), len(names))), concepts=names)
        zero_shot[kind] = scale(learner.decision_function(sets[kind][test]).astype(float))
    sets["both"], zero_shot["both"] = np.hstack([*sets.values()]), sum(zero_shot.values())
    table |= {("no labels", kind): average_precision_score(shows, scores) for kind, scores in zero_shot.items()}

    found = []
    for seed in SEEDS:
        said = half_wrong(items["concept"][~test], names, seed)
        said.to_frame().assign(score=1).to_csv(folder / "labels.csv")
        row = {"well-spark": np.mean([*by_command(config | {"labels": "labels.csv"}, folder).values()])}
        for kind, rows in sets.items():
            learner = WellLearner().fit(rows[~test], said.to_numpy()[:, None] == names)
            row[kind] = average_precision_score(shows, learner.decision_function(rows[test]))
        svms = (LinearSVC(C=c).fit(sets["both"][~test], said.map(names.index)) for c in (0.01, 0.1, 1))
        row["tuned SVM"] = max(
            average_precision_score(shows, one.decision_function(sets["both"][test])) for one in svms
        )
        found.append(row)
    table |= {("half wrong", kind): value for kind, value in pd.DataFrame(found).mean().items()}
    print(f"{name}, test mAP:\n{pd.Series(table).unstack().round(3).to_string()}", flush=True)


def sounds() -> None:
    """A concept that gets no detector counts with the AP of chance."""
    config = config_of("esc10")
    found = by_command(config, FOLDER / "esc10")
    tests = pd.read_csv(config["metadata"]).query("split == 'test'").merge(pd.read_csv(config["truth"]))
    every = tests["concept"].value_counts(normalize=True).to_dict() | found
    print(
        f"esc10: mAP {np.mean([*every.values()]):.3f}, and {np.mean([*found.values()]):.3f} of the {len(found)} trained"
    )


def stills() -> None:
    """Fashion's pictures as videos of four seconds, with their own titles, with and without the video model."""
    sources, folder = inputs("fashion"), FOLDER / "stills"
    if not (media := folder / "media").exists():
        media.mkdir(parents=True)
        with tarfile.open(Path(os.environ["WELL_SPARK_DATA"], "fashion/images.tar")) as archive:
            for member in sorted(filter(tarfile.TarInfo.isfile, archive), key=lambda one: one.name)[:STILLS]:
                picture = ImageOps.pad(Image.open(archive.extractfile(member)).convert("RGB"), (240, 320))
                with av.open(str(media / f"{Path(member.name).stem}.mp4"), "w") as video:
                    stream = video.add_stream("libx264", 10, {"preset": "veryfast", "g": "15"})
                    stream.width, stream.height = picture.size
                    for frame in [*(av.VideoFrame.from_image(picture) for _ in range(40)), None]:
                        video.mux(stream.encode(frame))
    config = DETECTORS_ONLY | {key: sources[key] for key in ("metadata", "concepts", "truth")} | {"media": "media"}
    for motion in (False, True):
        found = by_command(config | {"extract": {"motion": motion}}, folder)
        moving = pd.read_parquet(folder / "out/keyframes").dropna(subset="motion")["id"].nunique()
        print(
            f"stills, motion {motion}: mAP {np.mean([*found.values()]):.3f}; {moving} of {STILLS} have motion",
            flush=True,
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["ucf10", "arid6", "esc10", "stills"]:
        sounds() if part == "esc10" else stills() if part == "stills" else clips(part)
