"""From videos' segments, words and human labels to the occurrences of concepts. Every command finds them here."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from well_spark.learning.arrays import Floats
from well_spark.learning.video import bags
from well_spark.learning.video.occurrences import Presence, presences
from well_spark.model.decisions import Items, decide, said_of
from well_spark.model.detectors import Detectors
from well_spark.text.concepts import name_key
from well_spark.text.terms import EXPANSIONS

_SPOKEN = 0.4  # the probability that a moment shows what is spoken of in it, whatever the pictures say
_CUE_SECONDS = 3.0
_REFUTED = -1.0
_SEGMENTS_AT_ONCE = 1024


def timelines(
    detectors: Detectors, videos: Items, whole: bags.Bags, wanted: Mapping[int, Collection[int]] | None = None
) -> Iterator[tuple[int, dict[int, Presence]]]:
    """Yields each video's place in the batch, and where each concept is present in it, by the concept's column.

    `whole` has the rows by which the same items are tagged. `wanted` has the columns to look for in each item, and
    defaults to all that may occur. Still pictures are skipped.
    """
    places = [at for at in np.flatnonzero(_is_video(videos.rows)).tolist() if wanted is None or at in wanted]
    if not places:
        return
    # A phrase has no `peak`, and is scored as a single picture is.
    default, records = float(detectors.on_segments), detectors.catalogue.concepts
    columns = range(len(records)) if wanted is None else _with_rivals(detectors, set().union(*wanted.values()))
    needed = detectors if wanted is None else detectors.only(columns)
    known = _candidates(needed, videos, whole, columns)

    def to_decide(at: int) -> tuple[int, dict[int, float], dict[int, list[float]]]:
        mentions = _mentions_in(detectors, None if videos.matches is None else videos.matches[at].as_py())
        tagged = dict.fromkeys(mentions, 0.0) | known[at]
        if wanted is not None:
            groups = {records[column].group for column in wanted[at]} - {None}
            rivals = [column for column in tagged if records[column].group in groups]
            tagged = {column: tagged.get(column, 0.0) for column in (*wanted[at], *rivals)}
        return at, dict(sorted(tagged.items())), mentions

    # Several videos are scored at once, since a call costs as much as its largest group, however few its rows are.
    for _, near in groupby(places, lambda at: videos.rows.starts[at] // _SEGMENTS_AT_ONCE):
        some = [*map(to_decide, near)]
        scored = sorted({column for _, tagged, _ in some for column in tagged})
        segments = videos.rows.take(np.array([at for at, *_ in some]))
        found: Floats = np.zeros((len(segments.rows), 0))
        if scored:
            found = decide(detectors.only(scored), Items(bags.Bags(segments.rows))).probability_with_text
        for (at, tagged, mentions), rows in zip(some, map(slice, segments.starts, segments.starts[1:]), strict=True):
            probabilities = found[rows, np.searchsorted(scored, [*tagged])]
            yield at, _presences(detectors, probabilities, segments.spans[rows], tagged, mentions, default)


def as_item(detectors: Detectors, segments: bags.Bags) -> bags.Bags:
    """From items' raw segments to the rows that a run would store for them."""
    if detectors.on_segments:
        return detectors.project(segments)
    if detectors.catalogue.features.pooling == "max":
        return detectors.preprocess(np.fmax.reduceat(segments.rows, segments.starts[:-1]))
    return detectors.preprocess(bags.means(segments.rows, segments.starts))


def described(presence: Presence | None) -> dict[str, Any]:
    """Returns the best moment's `time, start, end`, and all `moments`. A still picture has no presence."""
    if presence is None:
        return {"time": None, "start": None, "end": None, "moments": []}
    time, start, end, _ = presence.best()
    moments = [one._asdict() | {"probability": round(one.probability, 4)} for one in presence.moments()]
    return {"time": time, "start": start, "end": end, "moments": moments}


def _is_video(items: bags.Bags) -> np.ndarray:
    return ~np.isnan(items.spans[items.starts[:-1], 0]) if items.is_timed else np.zeros(len(items.rows), bool)


def _with_rivals(detectors: Detectors, columns: set[int]) -> list[int]:
    catalogue = detectors.catalogue
    groups = {catalogue.concepts[column].group for column in columns}
    names = (name for group, members in catalogue.groups.items() if group in groups for name in members)
    return sorted(columns | {detectors.columns[name_key(name)] for name in names})


def _candidates(
    detectors: Detectors, videos: Items, whole: bags.Bags, columns: Sequence[int]
) -> Mapping[int, dict[int, float]]:
    """Finds each item's concepts that may occur, without ever holding the scores of all segments and concepts.

    Each comes with the probability of its tag on the whole item, which is 0 if it is no tag, or with `_REFUTED`.
    """
    items, owners = videos._replace(rows=whole), np.repeat(np.arange(len(videos.rows.sizes)), videos.rows.sizes)
    segment, concept, _ = decide(detectors, Items(bags.Bags(videos.rows.rows))).tags().pairs
    tags, width = decide(detectors, items).tags(), len(columns)
    confirmed, refuted = said_of(detectors, items)
    found = defaultdict[int, dict[int, float]](dict)
    for places, values in (
        (np.unique(owners[segment] * width + concept), 0.0),
        (tags.pairs.item * width + tags.pairs.concept, np.minimum(tags.probability_with_text, np.nextafter(1, 0))),
        (confirmed, 1.0),
        (refuted, _REFUTED),
    ):
        for place, value in zip(places.tolist(), np.broadcast_to(values, len(places)).tolist(), strict=True):
            found[place // width][columns[place % width]] = value
    return found


def _mentions_in(detectors: Detectors, matches: list[dict[str, Any]] | None) -> dict[int, list[float]]:
    """Returns the times at which each concept is spoken of, by its column."""
    found: dict[int, list[float]] = {}
    for one in matches or ():
        is_spoken = one.get("times") and one["score"] > 0 and one["matcher"] not in EXPANSIONS
        if is_spoken and (column := detectors.columns.get(name_key(one["concept"]))) is not None:
            found.setdefault(column, []).extend(one["times"])
    return found


def _presences(
    detectors: Detectors,
    probabilities: Floats,
    spans: Floats,
    tagged: dict[int, float],
    mentions: Mapping[int, Sequence[float]],
    default_peak: float,
) -> dict[int, Presence]:
    """Decides on one video, from each segment's probability of each `tagged` concept.

    Its title is no evidence here, since it says nothing of when a concept occurs.
    """
    columns, of_whole = [*tagged], np.array([*tagged.values()])
    records = [detectors.catalogue.concepts[column] for column in columns]
    groups = defaultdict[str | int, list[int]](list)
    for at, (column, record) in enumerate(zip(columns, records, strict=True)):
        groups[at if record.group is None else record.group].append(at)
        if column in mentions:
            spoken = bags.around(spans, mentions[column], 0, _CUE_SECONDS)
            probabilities[:, at] += _SPOKEN * spoken * (1 - probabilities[:, at])
    slopes, intercepts, thresholds = detectors.curves[:, columns]
    bars: Floats = np.where(of_whole == _REFUTED, np.inf, slopes * thresholds + intercepts)
    averaged = 1 - np.array([default_peak if one.peak is None else one.peak for one in records])
    found: dict[int, Presence] = {}
    for some in groups.values():
        members = presences(probabilities[:, some], spans, bars[some], averaged[some], of_whole[some].clip(0))
        found |= {columns[at]: presence for at, presence in zip(some, members, strict=True)}
    return found
