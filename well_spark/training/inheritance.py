"""What labels in arrays or Arrow imply in a taxonomy. `dataframes/matching.py` does the same for DataFrames."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from well_spark.learning.detector.labels import Labels
from well_spark.text.names import ancestors_of, descendants_of, parents_of


def inherited(labels: Mapping[str, Labels]) -> dict[str, Labels]:
    """A web label or a yes also holds for the concept's ancestors. A no holds for its descendants, and wins."""
    parents, found = parents_of([*labels]), dict(labels)
    above, below = ancestors_of(parents), descendants_of(parents)
    for name in {*above, *below}:
        parts = [labels[name]]
        for one in map(labels.__getitem__, below.get(name, ())):
            parts.append(one._replace(trusted=one.trusted.clip(min=0)).part((one.confidence > 0) | (one.trusted > 0)))
        for one in map(labels.__getitem__, above.get(name, ())):
            parts.append(one._replace(confidence=0 * one.confidence, expansion=0 * one.expansion).part(one.trusted < 0))
        item, confidence, trusted, expansion = map(np.concatenate, zip(*(one[:4] for one in parts), strict=True))
        order = np.lexsort((-confidence, expansion > 0, confidence == 0, item))
        best = order[np.unique(item[order], return_index=True)[1]]
        said = np.select([np.isin(item[best], item[trusted == sign]) for sign in (-1, 1)], [-1, 1])
        found[name] = Labels(item[best], confidence[best], said, expansion[best])
    return found


def implied(human_labels: pa.Table, names: Sequence[str]) -> pa.Table:
    """The same for a table of `id, concept, trusted`."""
    if not (parents := parents_of(names)):
        return human_labels
    parts = [human_labels]
    for sign, kin in ((1, ancestors_of(parents)), (-1, descendants_of(parents))):
        pairs = pa.Table.from_pylist([{"concept": name, "kin": one} for name, own in kin.items() for one in own])
        more = human_labels.filter(pc.field("trusted") == sign).join(pairs, "concept", join_type="inner")
        parts.append(more.select(["id", "kin", "trusted"]).rename_columns(human_labels.column_names))
    lowest = pa.concat_tables(parts).group_by(["id", "concept"], use_threads=False).aggregate([("trusted", "min")])
    return lowest.rename_columns(human_labels.column_names)
