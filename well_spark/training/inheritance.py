"""What labels in arrays imply in a taxonomy. `dataframes/matching.py` does the same for DataFrames."""

from collections.abc import Mapping

import numpy as np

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
