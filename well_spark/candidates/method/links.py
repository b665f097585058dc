"""Candidate sets from must-link and cannot-link pairs."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from well_spark.candidates.method.bags import MAX_VECTORS, Bag, Label, Rule, sorted_classes
from well_spark.candidates.method.sets import label_list
from well_spark.core.errors import InputError
from well_spark.learning.arrays import Ints


def constraints(
    candidates: Iterable[Iterable[Label]],
    must_link: Iterable[tuple[int, int]] = (),
    cannot_link: Iterable[tuple[int, int]] = (),
) -> list[Bag]:
    """Each row lists its possible labels: all classes, if nothing is known. The pairs are row numbers.

    Rows that a chain of pairs joins form one bag, named by its first row.
    """
    allowed = [set(label_list(labels, row)) for row, labels in enumerate(candidates)]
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
    place = f'bag "{rows[0]}" (rows {", ".join(map(str, rows[:8]))}{", …" * (len(rows) > 8)})'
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
                f"{place}: its constraints leave more than {MAX_VECTORS:,} labelings to list. "
                "Drop some cannot-link pairs, or narrow the rows' labels."
            )
    if not labelings:
        raise InputError(
            f"{place}: no labeling meets its constraints and its rows' labels. "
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
