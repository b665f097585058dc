"""The data that the report page shows. Its scripts read these fields by name."""

from dataclasses import field
from typing import Any

from pydantic import BaseModel
from pydantic.dataclasses import dataclass

from well_spark.learning.label_model.verdicts import REMEDIES, Interval, Verdict
from well_spark.ui.compose import compose

_SCRIPTS = ("dom.js", "report/overview.js", "report/concept.js", "report/main.js")


@dataclass(slots=True, kw_only=True)
class Item:
    id: str
    title: str | None = None
    text: str | None = None
    name: str | None = None  # of its file
    file: str | None = None  # the URI of a local picture, to enlarge


@dataclass(slots=True, kw_only=True)
class Card:
    item: int
    value: float | None = None  # a probability, or a label's weight
    plausibility: float | None = None  # of a label
    term: str | None = None
    reaches: bool | None = None  # whether its score reaches the threshold
    is_tag: bool | None = None  # also by its own words and human labels
    picture: int | None = None
    time: float | None = None
    start: float | None = None
    end: float | None = None
    length: float | None = None  # of a video, in seconds
    moments: list[tuple[float, float]] | None = None  # each occurrence's start and end
    why: dict[str, Any] | None = None  # an `Explanation`, without what is empty


@dataclass(slots=True, kw_only=True)
class Term:
    term: str
    matcher: str
    labels: int
    weight: float


@dataclass(slots=True, kw_only=True)
class Measured:
    """A concept's exported tags against the truth. These figures replace its estimates."""

    precision: float
    recall: float
    tags: int
    right_tags: int
    positives: int


@dataclass(slots=True, kw_only=True)
class Concept:
    name: str
    plain: str | None = None  # its words as the matcher reads them, if it is not ASCII
    group: str | None = None
    least: float | None = None  # the probability at its threshold
    tags: int | None = None  # among the stored scores
    matches: int
    precision: float | None = None
    rests_on: list[str] = field(default_factory=list)
    marks: int = 0
    judged: tuple[str, int, float, float] | None = None  # as `Judged`
    ap: float | None = None
    measured: Measured | None = None
    quality: float | None = None
    low: float | None = None
    high: float | None = None
    tag_precision: Interval | None = None
    share_found: Interval | None = None
    verdict: str | None = None
    stopped_at: int
    terms: list[Term] = field(default_factory=list)
    curves: dict[str, list[float | None]] = field(default_factory=dict)
    cards: dict[str, list[Card]] = field(default_factory=dict)  # by section


class Page(BaseModel):
    output: str
    method: str
    figures: dict[str, float]
    notes: list[str]
    caveats: list[str] = []  # the evaluation's notes, which qualify the measured figures
    mistakes: dict[str, list[dict[str, Any]]] = {}  # as `Mistakes`
    has_all_scores: bool = True
    skipped: dict[str, str]
    aliases: dict[str, tuple[str, ...]] = {}
    concepts: list[Concept]
    items: list[Item]
    pictures: list[str]  # thumbnails, in base 64
    remedies: dict[Verdict, str] = REMEDIES


def render(page: Page) -> str:
    return compose("report/page.html", ["page.css"], _SCRIPTS, page.model_dump_json(exclude_none=True))
