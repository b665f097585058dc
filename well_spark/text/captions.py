"""The start of an item's text as the uploader typed it, for people to read."""

import pyarrow as pa
import pyarrow.compute as pc

from well_spark.text.settings import SPEECH
from well_spark.text.tag_lists import without_printing

_TITLE, _TEXT = 100, 160  # characters
_CUES = 8


def captions(items: pa.RecordBatch) -> pa.RecordBatch:
    """From `title, description, tags` to a short `title` and `text`."""
    tags = pc.replace_substring_regex(_head(without_printing(items["tags"]), _TEXT), ", ?", ", ")
    description = _head(items["description"], _TEXT)
    text = pc.coalesce(pc.binary_join_element_wise(tags, description, " · "), tags, description)
    if SPEECH in items.schema.names:
        cues = pc.list_slice(items[SPEECH], 0, _CUES, return_fixed_size_list=False)
        said = pc.binary_join(pa.ListArray.from_arrays(cues.offsets, cues.values.field("text")), " ")
        text = pc.coalesce(text, said)
    return pa.record_batch({"title": _head(items["title"], _TITLE), "text": _head(text, _TEXT)})


def _head(texts: pa.Array, length: int) -> pa.Array:
    head = pc.utf8_slice_codeunits(pc.utf8_trim_whitespace(texts), 0, length)
    return pc.if_else(pc.equal(head, ""), None, head)
