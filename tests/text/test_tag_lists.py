import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from well_spark.text.tag_lists import without_printing
from well_spark.text.words import words_of

PRINTERS = [
    repr,
    json.dumps,
    lambda tags: repr(tuple(tags)),
    lambda tags: str(np.array(tags)),
    lambda tags: repr(np.array(tags, object)),
    lambda tags: json.dumps([{"id": 1, "Tag": tag, "by": {"name": "ann"}} for tag in tags]),
    lambda tags: repr([{"raw": tag, "date": "May"} for tag in tags]),
    lambda tags: json.dumps({"tag": [{"_content": tag} for tag in tags]}),
    lambda tags: json.dumps(dict.fromkeys(tags, 0.9)),
]


def words(text):
    return [word for word in words_of(without_printing(pa.array([text]))[0].as_py()) if word]


@given(st.lists(st.text('abé犬 ,:{}[]"', min_size=1), min_size=1, max_size=30, unique=True), st.sampled_from(PRINTERS))
def test_a_printed_list_has_the_words_of_its_tags_and_no_others(tags, printed):
    assert words(printed(tags)) == [word for word in words_of(", ".join(tags)) if word]


def test_a_phrase_ends_with_its_tag():
    assert without_printing(pa.array(["[u'hot'\n u'dog']", None])).to_pylist() == ["hot, dog", None]
    assert without_printing(pa.array(["hot\r\ndog\thot dog", "cat"])).to_pylist() == ["hot, dog, hot dog", "cat"]


@pytest.mark.parametrize("text", ['{"hot dog",cat}', "['dog', 'cut sho", '("Best" dog), cat', "['70s], dog"])
def test_what_only_looks_printed_loses_no_word(text):
    assert words(text) == [word for word in words_of(text) if word]
