"""The label model: from a detector's scores and all kinds of labels to probabilities, tags and verdicts.

Whether an item shows a concept is hidden, and its log odds are a line in the detector's standardised score. Every
label comes from an annotator with a hit rate and a false-alarm rate: the uploaders (`web`), a person or a judge
(`answers`). The threshold and the verdict (`verdicts`), the next questions (`direction`) and the cut for a named
precision (`cut`) all follow from the `posterior` of that line. docs/methods/well.md has the equations.
"""
