"""Loads a model with Transformers, and refuses one that is not whole."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from transformers import AutoModel, logging

from well_spark.core.errors import InputError, some

_NEVER_USED = r"num_batches_tracked|mask_token|masked_spec_embed|logit_(scale|bias)"  # used only in training


@contextmanager
def loading(
    folder: str, model_class: Any = AutoModel, dtype: Any = "float32", unused: str = _NEVER_USED
) -> Iterator[Any]:
    """`unused` matches the names of further weights that the caller does without."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        model, report = model_class.from_pretrained(
            folder,
            trust_remote_code=False,
            use_safetensors=True,
            dtype=dtype,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
        absent = [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]
        if lacking := sorted(name for name in absent if not re.search(f"{_NEVER_USED}|{unused}", name)):
            raise InputError(
                f"{folder}: the checkpoint lacks weights that {type(model).__name__} needs ({some(lacking, 3)}), "
                "and they would be random. Name another model, or download this one again."
            )
        yield model.eval()
    except InputError:
        raise
    except (OSError, ValueError, TypeError, ImportError) as error:
        cause = " ".join(str(error).split())[:300]
        remedy = "Install that on the driver and the executors" if isinstance(error, ImportError) else "Name another"
        raise InputError(f"{folder}: Transformers cannot load the model ({cause}). {remedy}.") from None
