"""Candidate sets from what users have. Each function takes one entry for each row of X."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from well_spark.candidates.method.bags import MAX_VECTORS, Bag, Label, Rule, sorted_classes
from well_spark.core.errors import InputError
from well_spark.learning.arrays import Ints


def partial_labels(candidates: Iterable[Iterable[Label]]) -> list[Bag]:
    """Each row is a bag of its own, and has one of its listed labels."""
    return [
        Bag(row, (row,), Rule.LISTED, vectors=[(label,) for label in _label_list(labels, row)])
        for row, labels in enumerate(candidates)
    ]


def captions(names: Iterable[Iterable[Label]], bags: Iterable[Hashable]) -> list[Bag]:
    """Each row lists its bag's names. A name goes to at most one row, and the other rows are null."""
    return _named(Rule.CAPTION, names, bags)


def keyframes(names: Iterable[Iterable[Label]], bags: Iterable[Hashable]) -> list[Bag]:
    """Builds one bag for each video, from the names that the video is tagged with.

    A name may go to several keyframes, and the others are null. Every name is used, if there are enough keyframes.

    Parameters
    ----------
    names : list of lists of labels
        For each row, all the names of its video.
    bags : array-like of shape (n_samples,)
        Each row's video.

    Returns
    -------
    list of Bag
        The `candidates` for `MaximumMarginSet.fit`.

    Examples
    --------
    >>> from well_spark.candidate_sets import keyframes
    >>> bags = keyframes([["Ann"], ["Ann"], ["Bob"]], bags=["v1", "v1", "v2"])
    >>> [(bag.key, bag.rows, bag.names) for bag in bags]
    [('v1', [0, 1], ('Ann',)), ('v2', [2], ('Bob',))]
    """
    return _named(Rule.VIDEO, names, bags)


def annotators(votes: Iterable[Iterable[Label]], bags: Iterable[Hashable]) -> list[Bag]:
    """Builds bags from the votes of several annotators, of whom one has labelled the whole bag correctly.

    Parameters
    ----------
    votes : list of lists of labels
        For each row, one label from each annotator of its bag, always in the same order.
    bags : array-like of shape (n_samples,)
        Each row's bag.

    Returns
    -------
    list of Bag
        The `candidates` for `MaximumMarginSet.fit`.

    Examples
    --------
    >>> from well_spark.candidate_sets import annotators
    >>> (bag,) = annotators([["Ann", "Ann"], ["Bob", "Cy"]], bags=[1, 1])
    >>> bag.vectors
    [('Ann', 'Bob'), ('Ann', 'Cy')]
    """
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
    """Builds bags whose candidate label vectors are listed in full.

    Parameters
    ----------
    vectors : dict
        For each bag, its candidates. A candidate has one label for each of the bag's rows, in row order.
    bags : array-like of shape (n_samples,)
        Each row's bag.

    Returns
    -------
    list of Bag
        The `candidates` for `MaximumMarginSet.fit`.

    Examples
    --------
    >>> from well_spark.candidate_sets import label_vectors
    >>> (bag,) = label_vectors({"photo": [["Ann", "Bob"], ["Bob", "Ann"]]}, bags=["photo", "photo"])
    >>> bag.rows, bag.vectors
    ([0, 1], [['Ann', 'Bob'], ['Bob', 'Ann']])
    """
    rows_by_bag = _rows_of(bags)
    for key in vectors:
        if key not in rows_by_bag:
            raise InputError(f'bag "{key}": it has candidate vectors and no rows. Check its name.')
    return [
        Bag(key, rows, Rule.LISTED, vectors=[_label_list(vector, key) for vector in vectors.get(key, ())])
        for key, rows in rows_by_bag.items()
    ]


def _label_list(labels: Iterable[Label], key: Hashable) -> list[Label]:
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
        yield key, rows, [_label_list(lists[row], key) for row in rows]


def _rows_of(bags: Iterable[Hashable]) -> dict[Hashable, list[int]]:
    rows_by_bag: dict[Hashable, list[int]] = {}
    for row, key in enumerate(bags):
        rows_by_bag.setdefault(key, []).append(row)
    return rows_by_bag


def constraints(
    candidates: Iterable[Iterable[Label]],
    must_link: Iterable[tuple[int, int]] = (),
    cannot_link: Iterable[tuple[int, int]] = (),
) -> list[Bag]:
    """Builds bags from pairs of rows that must have, or cannot have, the same label.

    Rows that a chain of pairs joins form one bag, which is named by its first row.

    Parameters
    ----------
    candidates : list of lists of labels
        Each row's possible labels. List all classes for a row of which nothing is known.
    must_link, cannot_link : list of (int, int), optional
        Pairs of row numbers whose labels are equal, and pairs whose labels differ.

    Returns
    -------
    list of Bag
        The `candidates` for `MaximumMarginSet.fit`.

    Examples
    --------
    >>> from well_spark.candidate_sets import constraints
    >>> (bag,) = constraints([["Ann"], ["Ann", "Bob"]], cannot_link=[(0, 1)])
    >>> bag.vectors
    [['Ann', 'Bob']]
    """
    allowed = [set(_label_list(labels, row)) for row, labels in enumerate(candidates)]
    must, cannot = _pairs(must_link, len(allowed)), _pairs(cannot_link, len(allowed))
    # Must-linked rows take one label, so each such group is one variable.
    group_of = _components(must, len(allowed))
    options: dict[int, set[Label]] = {}
    for group, labels in zip(group_of, allowed, strict=True):
        options[group] = options.get(group, labels) & labels
    rivals: dict[int, set[int]] = {group: set() for group in options}
    for i, j in cannot:
        rivals[group_of[i]].add(group_of[j])
        rivals[group_of[j]].add(group_of[i])

    members: dict[int, list[int]] = {}
    for row, component in enumerate(_components(np.vstack([must, cannot]), len(allowed))):
        members.setdefault(component, []).append(row)
    return [_linked_bag(rows, [group_of[row] for row in rows], options, rivals) for rows in members.values()]


def _linked_bag(
    rows: Sequence[int], groups: Sequence[int], options: dict[int, set[Label]], rivals: dict[int, set[int]]
) -> Bag:
    """List the ways to label the groups so that no two rivals agree."""
    where = f'bag "{rows[0]}" (rows {", ".join(map(str, rows[:8]))}{", …" * (len(rows) > 8)})'
    labelings: list[dict[int, Label]] = [{}]
    # The groups with the fewest options go first, which keeps the partial lists short.
    for group in sorted(set(groups), key=lambda group: len(options[group])):
        labels = [] if group in rivals[group] else sorted_classes(options[group])
        labelings = [
            {**labeling, group: label}
            for labeling in labelings
            for label in labels
            if all(labeling[rival] != label for rival in rivals[group] & labeling.keys())
        ]
        if len(labelings) > MAX_VECTORS:
            raise InputError(
                f"{where}: its constraints leave more than {MAX_VECTORS:,} labelings to list. "
                "Drop some cannot-link pairs, or narrow the rows' labels."
            )
    if not labelings:
        raise InputError(
            f"{where}: no labeling meets its constraints and its rows' labels. "
            "Remove the pair or the label that contradicts the others."
        )
    vectors = [[labeling[group] for group in groups] for labeling in labelings]
    return Bag(rows[0], rows, Rule.LISTED, vectors=vectors)


def _pairs(pairs: Iterable[tuple[int, int]], n_rows: int) -> Ints:
    listed = [tuple(pair) for pair in pairs]
    for pair in listed:
        if len(pair) != 2 or not all(isinstance(row, int | np.integer) and 0 <= row < n_rows for row in pair):
            raise InputError(f"constraint {pair}: expected two row numbers from 0 to {n_rows - 1}.")
    return np.array(listed, np.int64).reshape(-1, 2)


def _components(pairs: Ints, n_rows: int) -> list[int]:
    graph = coo_array((np.ones(len(pairs)), (pairs[:, 0], pairs[:, 1])), shape=(n_rows, n_rows))
    return connected_components(graph, directed=False)[1].tolist()
