"""A pretrained encoder's files, from a model hub or a folder."""

import hashlib
import json
import re
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from well_spark.core.errors import InputError

DEFAULT_ENCODER = "google/siglip2-base-patch16-224"
DEFAULT_AUDIO_ENCODER = "openai/whisper-tiny"

# Pickled weights and a model's own code are never downloaded.
_MODEL_FILES = ("config.json", "preprocessor_config.json", "model*.safetensors", "model.safetensors.index.json")
_OTHER_FILES = (
    "processor_config.json",
    "tokenizer*",
    "special_tokens_map.json",
    "spiece.model",
    "vocab.*",
    "merges.txt",
    "added_tokens.json",
    "generation_config.json",
    "normalizer.json",
    "chat_template.*",
)


class Checkpoint(NamedTuple):
    name: str
    files: list[Path]
    checksum: str  # the weights behind a hub's name can change

    @property
    def folder(self) -> Path:
        return self.files[0].parent

    @property
    def reads_text(self) -> bool:
        return {"text_config", "vision_config"} <= json.loads((self.folder / "config.json").read_bytes()).keys()


def find_checkpoint(name: str, key: str = "extract.encoder") -> Checkpoint:
    """Finds or downloads a model. `key` is the setting that named it, for messages."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    folder = Path(name).expanduser()
    if folder.is_dir():
        name = str(folder := folder.resolve())
    else:
        disable_progress_bars()
        try:
            folder = Path(snapshot_download(name, allow_patterns=[*_MODEL_FILES, *_OTHER_FILES]))
        except (OSError, ValueError) as error:
            raise InputError(
                f"{name}: no such folder, and the model hub did not give it ({str(error).splitlines()[0][:200]}). "
                f"Correct `{key}`, or download the model and name its folder."
            ) from None
    own, beside = (
        [path for path in sorted(folder.iterdir()) if any(fnmatch(path.name, one) for one in names)]
        for names in (_MODEL_FILES, _OTHER_FILES)
    )
    for pattern in ("config.json", "*processor_config.json", "model*.safetensors"):
        if not any(fnmatch(path.name, pattern) for path in own + beside):
            raise InputError(f"{name}: has no {pattern}. Set `{key}` to a model for Transformers.")
    return Checkpoint(name, own + beside, hashlib.sha256(b"".join(map(_digest, own))).hexdigest()[:12])


def _digest(path: Path) -> bytes:
    # The hub's cache names a large file by this same hash, which spares reading it.
    if (stored := path.resolve()).parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", stored.name):
        return bytes.fromhex(stored.name)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
