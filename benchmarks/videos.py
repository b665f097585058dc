"""From a download folder of generated MP4 and WebM videos, one of them broken, to a report and searches.
Each video shows a shape in one of its three scenes. Titles often name none, or the wrong one.

python -m benchmarks.videos [FOLDER]
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from benchmarks.measuring import measure, well_spark
from tests.footage import write_video

VIDEOS, SCENE_SECONDS = 160, 2
_TURN = np.linspace(0, 2 * np.pi, 120, endpoint=False)
SHAPES = {
    "star": np.exp(1j * _TURN[::12]) * np.tile([1, 0.42], 5),
    "ball": 0.8 * np.exp(1j * _TURN),
    "triangle": np.exp(1j * _TURN[::40]),
    "flower": np.exp(1j * _TURN) * (0.45 + 0.55 * np.abs(np.cos(3.5 * _TURN))),
    "heart": 0.9j * np.sin(_TURN) ** 3 + np.cos(np.outer(_TURN, [1, 2, 3, 4])) @ [13, -5, -2, -1] / 18,
}
TITLES = ("My {} drawing", "A {} at dusk", "Paper {}", "How to cut a {}", "{} animation test")


def scene(shape: str | None, rng: np.random.Generator) -> Image.Image:
    image = Image.fromarray(rng.integers(25, 130, (2, 2, 3), np.uint8)).resize((640, 480), Image.Resampling.BICUBIC)
    if shape:
        turned = SHAPES[shape] * rng.uniform(130, 190) * np.exp(1j * (rng.normal(0, 0.25) - np.pi / 2))
        outline = turned + complex(*rng.normal((320, 240), 22))
        ImageDraw.Draw(image).polygon([(at.real, at.imag) for at in outline], tuple(rng.integers(140, 256, 3)))
    return image.filter(ImageFilter.SMOOTH).reduce(2)


def write_downloads(folder: Path) -> dict[str, tuple[str, int]]:
    """Returns each video's shape, and the second at which it appears."""
    folder.mkdir(parents=True)
    rng, truth = np.random.default_rng(0), {}
    for number in range(VIDEOS):
        item, (shape, other), place = f"v{number:03}", rng.choice(list(SHAPES), 2), rng.integers(3)
        named = rng.choice([shape, other, ""], p=[0.6, 0.2, 0.2])
        title = rng.choice(TITLES).format(named).capitalize() if named else f"Clip {number}"
        scenes = [(scene(shape if at == place else None, rng), SCENE_SECONDS) for at in range(3)]
        write_video(folder / f"{title} [{item}].{('mp4', 'webm')[number % 2]}", scenes)
        (folder / f"{title} [{item}].info.json").write_text(json.dumps({"id": item, "title": title}))
        truth[item] = (str(shape), int(place * SCENE_SECONDS))
    (folder / "cut short.mp4").write_bytes(next(folder.glob("*.mp4")).read_bytes()[:999])
    return truth


def main(folder: Path) -> None:
    truth = write_downloads(folder / "downloads")
    (folder / "concepts.txt").write_text("\n".join(SHAPES))
    (folder / "truth.csv").write_text("id,concept\n" + "".join(f"{item},{one[0]}\n" for item, one in truth.items()))
    run = well_spark("run", {"media": "downloads", "concepts": "concepts.txt", "truth": "truth.csv"}, folder)
    print(run.printed[run.printed.rindex("\nextract ") :])
    for shape in ("star", "heart"):
        command = [sys.executable, "-m", "well_spark", "search", "config.yaml", f"{shape} NOT ball", "--json"]
        hits = [json.loads(line) for line in measure(command, folder).printed.splitlines() if line.startswith("{")]
        shown = [(*truth[hit["id"]], hit["time"]) for hit in hits]
        right = sum(own == shape and start <= time < start + SCENE_SECONDS for own, start, time in shown)
        print(f"{shape} NOT ball: {right} of {len(hits)} results are the right video and the right moment")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).absolute())
