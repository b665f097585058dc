"""Generates the demo's short videos, their titles and their features. It needs no model and no download."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from well_spark.learning.arrays import Floats

RATE, SIZE = 3, (96, 72)
# Each thing's parts: a shape, its points in a square of 32 pixels, and its usual colour.
THINGS: dict[str, list[tuple[str, tuple[int, ...], tuple[int, ...]]]] = {
    "ball": [("ellipse", (6, 12, 26, 32), (235, 130, 40)), ("rectangle", (6, 20, 26, 23), (70, 40, 30))],
    "balloon": [("ellipse", (7, -22, 25, 0), (225, 70, 170)), ("rectangle", (15, 0, 16, 14), (240, 240, 240))],
    "boat": [
        ("polygon", (0, 23, 32, 23, 26, 32, 6, 32), (40, 60, 170)),
        ("polygon", (13, 0, 28, 21, 13, 21), (245,) * 3),
    ],
    "car": [
        ("rectangle", (0, 19, 32, 28), (210, 40, 40)),
        ("rectangle", (7, 12, 23, 19), (210, 40, 40)),
        *(("ellipse", (x, 24, x + 8, 32), (30, 30, 30)) for x in (3, 21)),
    ],
    "house": [("rectangle", (4, 15, 28, 32), (240, 210, 90)), ("polygon", (0, 15, 16, 0, 32, 15), (170, 60, 50))],
    "kite": [("polygon", (16, -24, 28, -12, 16, 6, 4, -12), (130, 50, 200))],
    "tent": [("polygon", (0, 32, 16, 8, 32, 32), (20, 190, 180)), ("polygon", (12, 32, 16, 20, 20, 32), (30, 30, 30))],
    "tree": [("rectangle", (13, 16, 19, 32), (110, 70, 40)), ("ellipse", (3, -4, 29, 20), (30, 120, 50))],
}
_TITLES = ("My new {}", "Look at this {}", "A {} on Sunday", "The {} again")
_FLOWERS = 6  # in a shot, of any colour
_STEP = 51
_COLOURS = np.array([*product(range(0, 256, _STEP), repeat=3)])


class Video(NamedTuple):
    frames: list[Image.Image]
    shows: set[str]
    title: str
    tags: str


def videos(count: int) -> Iterator[Video]:
    """Each has two shots, and each shot has one thing or none."""
    rng = np.random.default_rng(1)  # with it, no two videos look like copies by chance
    for _ in range(count):
        first, second = (str(rng.choice([*THINGS, "", ""])) for _ in range(2))
        frames = [frame for thing in (first, second) for frame in _shot(thing, int(rng.integers(2, 6)), rng)]
        shows = {first, second} - {""}
        yield Video(frames, shows, *_typed(sorted(shows), rng))


def _shot(thing: str, seconds: int, rng: np.random.Generator) -> Iterator[Image.Image]:
    def near(colour: tuple[int, ...]) -> list[int]:
        return np.clip(rng.normal(colour, 18), 0, 255).astype(int).tolist()

    parts = THINGS.get(thing, [])
    colours = [near((165, 200, 235)), near((150, 170, 120)), *rng.integers(0, 256, (_FLOWERS, 3)).tolist()]
    scenery = Image.new("P", SIZE)
    scenery.putpalette([value for colour in colours + [near(part[2]) for part in parts] for value in colour])
    ImageDraw.Draw(scenery).rectangle((0, 50, *SIZE), 1)
    for colour, place in enumerate(rng.integers((0, 58), SIZE, (_FLOWERS, 2)).tolist(), 2):
        ImageDraw.Draw(scenery).circle(place, 1, colour)
    start, end = rng.uniform(0, 64, 2)
    for x in np.linspace(start, end, seconds * RATE):
        draw = ImageDraw.Draw(frame := scenery.copy())
        for colour, (shape, points, _) in enumerate(parts, len(colours)):
            getattr(draw, shape)((np.reshape(points, (-1, 2)) + np.array([x, 26])).ravel().tolist(), colour)
        yield frame


def _typed(shows: list[str], rng: np.random.Generator) -> tuple[str, str]:
    """A careful uploader gives a right title and tags. The others give a wrong title."""
    title = str(rng.choice(_TITLES))
    if shows and rng.random() < 0.42:
        return title.format(rng.choice(shows)), ", ".join(shows)
    return title.format(rng.choice([name for name in THINGS if name not in shows])), ""


def colour_histogram(frame: Image.Image) -> Floats:
    """How much of the frame is near each of some colours. It stands in for a pretrained model's features."""
    counts, colours = map(np.array, zip(*frame.convert("RGB").getcolors() or (), strict=True))
    nearness = np.exp(-np.square((colours[:, None] - _COLOURS) / _STEP).sum(axis=2) * 2)
    return np.log1p(counts @ nearness / 10).astype(np.float32)
