"""Query expansion for concepts that have few matches: finds similar words with a sentence encoder in ONNX form."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from well_spark.core.errors import InputError, how_to_install
from well_spark.learning.arrays import Floats
from well_spark.learning.preprocessing.projection import unit
from well_spark.text.concepts import Concept
from well_spark.text.terms import Term
from well_spark.text.topics import Vocabulary
from well_spark.text.words import stems_of, words_of_name

_FILES = ("onnx/model.onnx", "tokenizer.json")
_BATCH = 256
_MOST_EMBEDDED, _MOST_EXPANSIONS = 10_000, 5
_MIN_COSINE = 0.65


def embedding_expansions(concepts: Sequence[Concept], vocabulary: Vocabulary, model: str) -> Iterator[Term]:
    names = [" ".join(words_of_name(concept.names[0])) for concept in concepts]
    vectors = embed(names + [words[0] for words in vocabulary.spellings[:_MOST_EMBEDDED]], model)
    for concept, vector in zip(concepts, vectors, strict=False):
        cosines = vectors[len(names) :] @ vector
        close = sorted(np.flatnonzero(cosines >= _MIN_COSINE), key=cosines.__getitem__, reverse=True)
        # A part of the name is broader than the name: "pizza" does not expand "making pizza".
        terms = (*concept.names, *concept.aliases, *concept.excluded)
        own = set(stems_of([word for term in terms for word in words_of_name(term)]))
        others = [vocabulary.spellings[at][0] for at in close if vocabulary.stems[at] not in own]
        yield from (Term(concept.name, word, "embedding") for word in others[:_MOST_EXPANSIONS])


def embed(texts: Sequence[str], model: str) -> Floats:
    """Returns a unit-length embedding of each text. `model` is a model hub name or a folder."""
    try:
        import onnxruntime
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer
    except ImportError:
        raise InputError(f"`match.embeddings` needs more packages. {how_to_install('embeddings')}") from None
    try:
        local = Path(model).is_dir()
        graph, vocabulary = (
            Path(model, name).resolve(strict=True) if local else hf_hub_download(model, name) for name in _FILES
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"{model}: cannot load {' and '.join(_FILES)} ({str(error).splitlines()[0]}). "
            "Correct `match.embeddings`, or remove it to match without embeddings."
        ) from None
    session, tokenizer = onnxruntime.InferenceSession(graph), Tokenizer.from_file(str(vocabulary))
    parts = []
    for start in range(0, len(texts), _BATCH):
        encoded = [tokenizer.encode(text) for text in texts[start : start + _BATCH]]
        ids, mask = np.zeros((2, len(encoded), max(len(one.ids) for one in encoded)), np.int64)
        for row, one in enumerate(encoded):
            ids[row, : len(one.ids)], mask[row, : len(one.ids)] = one.ids, one.attention_mask
        ids, mask = ids[:, mask.any(axis=0)], mask[:, mask.any(axis=0)]  # some tokenizers pad to a fixed length
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = session.run(None, {wanted.name: inputs[wanted.name] for wanted in session.get_inputs()})[0]
        parts.append(np.einsum("ntd,nt->nd", states, mask.astype(np.float32)))
    return unit(np.concatenate(parts))
