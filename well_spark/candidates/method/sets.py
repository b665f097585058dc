"""Candidate sets from what users have. Each function takes one entry for each row of X."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

from well_spark.candidates.method.bags import Bag, Label, Rule
from well_spark.core.errors import InputError


def partial_labels(candidates: Iterable[Iterable[Label]]) -> list[Bag]:
    """Each row is a bag of its own, and has one of its listed labels."""
    return [
        Bag(row, (row,), Rule.LISTED, vectors=[(label,) for label in label_list(labels, row)])
        for row, labels in enumerate(candidates)
    ]


def captions(names: Iterable[Iterable[Label]], bags: Iterable[Hashable]) -> list[Bag]:
    """Each row lists its bag's names. A name goes to at most one row, and the other rows are null."""
    return _named(Rule.CAPTION, names, bags)


def keyframes(names: Iterable[Iterable[Label]], bags: Iterable[Hashable]) -> list[Bag]:
    """Each row lists its video's names. A name goes to one row or more, as far as the rows suffice."""
    return _named(Rule.VIDEO, names, bags)


def annotators(votes: Iterable[Iterable[Label]], bags: Iterable[Hashable]) -> list[Bag]:
    """Each row lists one label from each annotator of its bag. One of them has the whole bag right."""
    result = []
    for key, rows, lists in _grouped(votes, bags):
        if len({len(labels) for labels in lists}) > 1:
            raise InputError(
                f'bag "{key}": its rows have different numbers of votes. '
                "Group the items that the same annotators labelled."
            )
        result.append(Bag(key, rows, Rule.LISTED, vectors=list(zip(*lists, strict=True))))
    return result


def label_vectors(vectors: Mapping[Hashable, Iterable[Iterable[Label]]], bags: Iterable[Hashable]) -> list[Bag]:
    """`vectors[bag]` lists the bag's candidates, each with one label for each of its rows, in row order."""
    projected_features = _rows_of(bags)
    for key in vectors:
        if key not in projected_features:
            raise InputError(f'bag "{key}": it has candidate vectors and no rows. Check its name.')
    return [
        Bag(key, rows, Rule.LISTED, vectors=[label_list(vector, key) for vector in vectors.get(key, ())])
        for key, rows in projected_features.items()
    ]


def label_list(labels: Iterable[Label], key: Hashable) -> list[Label]:
    """Check one list of labels of bag `key`."""
    # A string is iterable too, and would quietly become one label a letter.
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        raise InputError(f'bag "{key}": expected a list of labels, got {labels!r}. Write [{labels!r}].')
    result = list(labels)
    for label in result:
        if not isinstance(label, Hashable) or label != label:
            raise InputError(f'bag "{key}": {label!r} is not a label. Use a string, an integer or None for null.')
    return result


def _named(rule: Rule, names: Iterable[Iterable[Label]], bags: Iterable[Hashable]) -> list[Bag]:
    result = []
    for key, rows, lists in _grouped(names, bags):
        distinct = {frozenset(labels) - {None} for labels in lists}
        if len(distinct) > 1:
            raise InputError(f'bag "{key}": its rows list different names. Give each row all of them.')
        result.append(Bag(key, rows, rule, names=tuple(distinct.pop())))
    return result


def _grouped(
    lists: Iterable[Iterable[Label]], bags: Iterable[Hashable]
) -> Iterable[tuple[Hashable, Sequence[int], list[list[Label]]]]:
    lists, bags = list(lists), list(bags)
    if len(lists) != len(bags):
        raise InputError(
            f"bags has {len(bags)} entries for {len(lists)} lists of labels. Give one of each for every row."
        )
    for key, rows in _rows_of(bags).items():
        yield key, rows, [label_list(lists[row], key) for row in rows]


def _rows_of(bags: Iterable[Hashable]) -> dict[Hashable, list[int]]:
    projected_features: dict[Hashable, list[int]] = {}
    for row, key in enumerate(bags):
        projected_features.setdefault(key, []).append(row)
    return projected_features
