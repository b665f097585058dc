"""What the page shows, and how that is put into it."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import field
from importlib.resources import files
from string import Template

from pydantic import BaseModel
from pydantic.dataclasses import dataclass

from well_spark.learning.label_model.verdicts import REMEDIES, Interval, Verdict

_SCRIPTS = ("dom.js", "overview.js", "concept.js", "main.js")


@dataclass(slots=True, kw_only=True)
class Item:
    id: str
    title: str | None = None
    text: str | None = None
    file: str | None = None  # the URI of a local picture, to enlarge


@dataclass(slots=True, kw_only=True)
class Card:
    item: int
    value: float | None = None  # a probability, or a label's weight
    plausibility: float | None = None  # of a label
    term: str | None = None
    picture: int | None = None
    time: float | None = None
    start: float | None = None
    end: float | None = None


@dataclass(slots=True, kw_only=True)
class Term:
    term: str
    matcher: str
    labels: int
    weight: float


@dataclass(slots=True, kw_only=True)
class Measured:
    """A concept's exported tags against the truth. These figures stand in place of its estimates."""

    precision: float
    recall: float
    tags: int
    right_tags: int
    positives: int


@dataclass(slots=True, kw_only=True)
class Concept:
    name: str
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
    skipped: dict[str, str]
    aliases: dict[str, tuple[str, ...]] = {}
    concepts: list[Concept]
    items: list[Item]
    pictures: list[str]  # WebP, in base 64
    remedies: dict[Verdict, str] = REMEDIES


def render(page: Page) -> str:
    return compose("page.html", ["page.css"], _SCRIPTS, page.model_dump_json(exclude_none=True))


def compose(frame: str, styles: Sequence[str], scripts: Sequence[str], data: str) -> str:
    """One page from this package's files, in which only its own script may run."""

    def source(name: str) -> str:
        return files(__package__).joinpath(name).read_text("utf-8")

    script = "\n".join(map(source, scripts))
    return Template(source(frame)).substitute(
        style="\n".join(map(source, styles)),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no "<" in it, no title can end the element that holds the data.
        data=data.replace("<", "\\u003c"),
    )
