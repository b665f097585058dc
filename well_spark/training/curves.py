"""Learning curves, and their names as metrics."""

import hashlib
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Point = tuple[str, float, int, int]  # key, value, time in milliseconds, step

MOST_LOGGED = 1000  # concepts, of which MLflow gets each one's own metrics
_MOST_ITERATIONS = 30_000  # of all of them together


class Curves(NamedTuple):
    concept: str
    finished_at: int  # in milliseconds; the same whenever these curves are logged, so they are never doubled
    history: list[dict[str, float]]


def logged(concepts: Sequence[str], iterations: int) -> set[str]:
    return set(concepts[: min(MOST_LOGGED, _MOST_ITERATIONS // iterations)])


def metric_name(concept: str) -> str:
    """A concept's name in the characters that MLflow takes. A changed name gets a hash, and so stays unique."""
    safe = re.sub(r"[^\w\- ]", "_", concept)[:150]
    return safe if safe == concept else f"{safe}-{hashlib.sha256(concept.encode()).hexdigest()[:6]}"


def points_of(detectors: Iterable[Curves]) -> list[Point]:
    return [
        (f"{metric_name(curves.concept)}/{name}", value, curves.finished_at, step)
        for curves in detectors
        for step, point in enumerate(curves.history)
        for name, value in point.items()
        if math.isfinite(value)
    ]
