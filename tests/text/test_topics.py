import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from well_spark.text.tokens import tokenise
from well_spark.text.topics import learn_term_matrix, term_matrix_of
from well_spark.text.words import stems_of, words_of

TEXT = st.lists(st.sampled_from(["Dog", "dogs,", "running", "runs", "the", "Café", "猫", "2012", "x1y"])).map(" ".join)


@given(st.lists(TEXT, min_size=1, max_size=30))
def test_the_term_matrix_of_stored_words_has_the_stems_of_the_texts(texts):
    tokens = tokenise(pa.array(texts))
    vocabulary, term_matrix = learn_term_matrix(pa.array(texts))
    expected = [[stem in stems_of(words_of(text)) for stem in vocabulary.stems] for text in texts]
    np.testing.assert_array_equal(term_matrix.toarray(), expected)
    np.testing.assert_array_equal(term_matrix_of(tokens.spelled(1)[0], vocabulary.spellings).toarray(), expected)
