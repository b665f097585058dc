"""A multilingual sentence encoder, for texts that are in another language than the concepts."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from well_spark.core.errors import InputError, how_to_install
from well_spark.learning.arrays import Floats
from well_spark.learning.preprocessing.projection import unit
from well_spark.media.text_side import REFERENCE_WORDS

DEFAULT_TEXT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_FILES = ("config.json", "model*.safetensors", "model.safetensors.index.json", "*token*.json", "vocab.*", "merges.txt")
_BATCH, _MOST_TOKENS = 128, 32


def is_installed() -> bool:
    return all(map(find_spec, ("huggingface_hub", "torch", "transformers")))


def embed(texts: Sequence[str], model: str | bool) -> tuple[Floats, Floats]:
    """Returns a unit-length embedding of each text, and of some everyday words. `model` is `match.text_model`."""
    if not is_installed():
        raise InputError(f"A multilingual text model needs more packages. {how_to_install('media')}")
    import torch
    from transformers import AutoTokenizer

    from well_spark.media.loading import loading

    folder = _folder(model if isinstance(model, str) else DEFAULT_TEXT_MODEL)
    distinct = sorted({*texts, *REFERENCE_WORDS}, key=lambda text: (len(text), text))
    found: dict[str, Floats] = {}
    with loading(folder, unused="pooler") as encoder, torch.inference_mode():
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        for some in (distinct[at : at + _BATCH] for at in range(0, len(distinct), _BATCH)):
            given = tokenizer(some, padding=True, truncation=True, max_length=_MOST_TOKENS, return_tensors="pt")
            states = encoder(**given).last_hidden_state * given["attention_mask"][..., None]
            found.update(zip(some, unit(states.sum(1).numpy()), strict=True))
    return np.array([found[text] for text in texts]), np.array([found[word] for word in REFERENCE_WORDS])


def _folder(name: str) -> str:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    if Path(name).expanduser().is_dir():
        return str(Path(name).expanduser())
    disable_progress_bars()
    try:
        return str(snapshot_download(name, allow_patterns=[*_FILES]))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name}: no such folder, and the model hub did not give it ({str(error).splitlines()[0][:200]}). "
            "Download the model, and set `match.text_model` to its folder."
        ) from None
