"""What a judge is asked, and how its reply is read."""

import math
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from PIL import Image

from well_spark.text.concepts import Concept

_MOST_KEPT = 200  # characters of a reply
_WORDS = {"yes": True, "no": False}


class Reply(NamedTuple):
    label: bool | None  # None: neither yes nor no
    probability: float | None  # of yes, if the model gives one
    text: str


class Unanswered(Exception):
    """One question got no reply, and says why. Others still may."""


Judge = Callable[[Image.Image, str], Reply]


def question_of(concept: Concept) -> str:
    """Builds the question from the concept file alone, so that no item's text reaches a judge."""
    subject, *aliases = dict.fromkeys(concept.phrases)
    # Aliases go in brackets: asked about "indoor or interior", a small model picks one of the two.
    notes = "; ".join(filter(None, [concept.group, f"such as {', '.join(aliases)}" if aliases else None]))
    brackets = f" ({notes})" if notes else ""
    return f"Does this picture show {subject}{brackets}? Answer yes or no."


def label_of(token: str) -> bool | None:
    return _WORDS.get(token.strip(" \n▁Ġ.").lower())


def of_text(text: str) -> Reply:
    """Reads a reply. It counts if it begins with a free-standing yes or no, or ends with "answer: yes" or the like."""
    said = re.sub(r"(?s)^.*</think>|<think>.*", "", text).strip()
    plain = re.sub(r"[*_`\"'{}]", "", said).strip()
    first = re.match(r"(?i)(yes|no)(?:\s*$|\s*[.,!:;\n–—]|\s+-)", plain)
    found = first or re.search(r"(?i)\banswer(?: is)?:?\s*(yes|no)[.!\s]*$", plain)
    return Reply(label_of(found[1]) if found else None, None, said[:_MOST_KEPT].encode(errors="replace").decode())


def of_tokens(tokens: Iterable[tuple[str, float]]) -> Reply | None:
    """From the likeliest first tokens and their log probabilities, if yes and no have most of the weight."""
    weights = {True: 0.0, False: 0.0}
    for token, logarithm in tokens:
        if (label := label_of(token)) is not None:
            weights[label] += math.exp(min(logarithm, 0))
    if not (total := sum(weights.values())) > 0.5:
        return None
    label = weights[True] > weights[False]
    return Reply(label, weights[True] / total, "yes" if label else "no")
