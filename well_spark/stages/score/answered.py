"""Decides which answers to spot checks are a random sample of the current tags, for the review page and `export`.

The draw is ordered by a seeded hash of each pair, so its first rows of a concept are a random sample of that concept's
tags. Answers are such a sample only if they cover those rows without a gap, since skipping a row is a biased choice.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from itertools import takewhile
from typing import NamedTuple

from well_spark.core.errors import some
from well_spark.inputs.trusted_file import Pair
from well_spark.text.concepts import name_key

MOST_NEW = 0.1  # the share of a concept's tags that may have come since it was answered, as in an incremental run
ENOUGH_EACH = 10  # answers on one concept, however common it is


class Check(NamedTuple):
    id: str
    concept: str
    rank: int
    since: int = 0  # it has been in every draw from this one on

    @property
    def pair(self) -> Pair:
        return self.id, name_key(self.concept)


class Answered(NamedTuple):
    sample: list[Pair]
    gaps: list[str]  # messages about the tags that the sample does not cover


def answered(drawn: Sequence[Check], answers: Container[Pair]) -> Answered:
    """Finds the sample in the current draw, which is sorted by rank."""
    of_concept = defaultdict[str, list[Check]](list)
    for check in drawn:
        of_concept[check.concept].append(check)
    firsts = {name: _first_rows(own, answers) for name, own in of_concept.items()}
    sample = [check.pair for own in firsts.values() for check in own or ()]
    changed = [name for name, own in firsts.items() if own is None]
    # A rare concept needs no answer of its own. Each needs half of its share of all answers.
    shares = Counter(check.concept for check in drawn[: sum(check.pair in answers for check in drawn)])
    lacking = [
        name for name, own in firsts.items() if own is not None and len(own) < min(ENOUGH_EACH, shares[name] // 2)
    ]
    gaps = [f"The tags of {some(changed)} have changed, so earlier answers are no sample of them."] if changed else []
    if lacking:
        first = next(check for check in drawn if check.concept in lacking and check.pair not in answers)
        gaps.append(
            f"There is no sample of the tags of {some(lacking)}: answers count only in the order drawn, "
            f"and spot check {first.rank:,} has none."
        )
    return Answered(sample, gaps)


def _first_rows(drawn: list[Check], answers: Container[Pair]) -> list[Check] | None:
    """Returns those of one concept's checks that are a sample, or None if its tags have changed too much."""
    if not (given := [check for check in drawn if check.pair in answers]):
        return []
    latest = max(check.since for check in given)
    seen = [check for check in drawn if check.since <= latest]
    # Rows beyond the end of that earlier draw may have been tags then too.
    new = [check for check in drawn if check.since > latest and check.rank < seen[-1].rank]
    if len(new) > MOST_NEW * (len(seen) + len(new)) and new[0].rank < given[-1].rank:
        return None
    first = list(takewhile(lambda check: check.pair in answers, seen))
    # A list of known positives covers the first few rows by chance. Most of it then lies beyond the first gap.
    return first if 2 * len(first) >= len(given) else []
