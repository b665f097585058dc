"""A pretrained encoder's files, from a model hub or a folder."""

import hashlib
import json
import re
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

from well_spark.core.errors import InputError

DEFAULT_ENCODER = "google/siglip2-base-patch16-224"
DEFAULT_VIDEO_ENCODER = "microsoft/xclip-base-patch32"
DEFAULT_AUDIO_ENCODER = "openai/whisper-tiny"

_VIDEO_MODELS = ("xclip", "videomae", "timesformer", "vjepa2")
# Their states run in the order of time. Those of a spectrogram transformer do not.
_AUDIO_MODELS = ("whisper", "wav2vec2", "wav2vec2-bert", "wav2vec2-conformer", "hubert", "wavlm", "data2vec-audio")
# Pickled weights and a model's own code are never downloaded.
_MODEL_FILES = ("config.json", "preprocessor_config.json", "model*.safetensors", "model.safetensors.index.json")
_OTHER_PRECISIONS = ("model*.fp[0-9]*", "model*.bf16*")  # second sets of weights, which Transformers does not load
_OTHER_FILES = (
    "processor_config.json",
    "video_preprocessor_config.json",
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
        return {"text_config", "vision_config"} <= _config(self.folder).keys()

    @property
    def extra_tokens(self) -> int:
        """How many tokens between the class token and the patches are registers, or DeiT's for distillation."""
        config = _config(self.folder)
        return int(config.get("num_register_tokens") or config.get("model_type") == "deit")


class VideoInput(NamedTuple):
    """How a video model wants its frames."""

    frames: int
    side: int
    short_side: int
    mean: list[float]
    std: list[float]


def _config(folder: Path | str, name: str = "config.json") -> dict[str, Any]:
    try:
        return dict(json.loads(Path(folder, name).read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{Path(folder, name)}: not a JSON object. Download the model again.") from None


def find_image_model(name: str) -> Checkpoint:
    checkpoint = find_checkpoint(name)
    if _config(checkpoint.folder).get("model_type") in _VIDEO_MODELS:
        raise InputError(f"{name} is a video model. Name it as `extract.motion`, not as `extract.encoder`.")
    return checkpoint


def find_video_model(name: str) -> Checkpoint:
    checkpoint = _of_known_type(name, "extract.motion", "video", _VIDEO_MODELS)
    video_input(checkpoint.folder)
    return checkpoint


def find_audio_model(name: str) -> Checkpoint:
    return _of_known_type(name, "extract.sound", "audio", _AUDIO_MODELS)


def _of_known_type(name: str, key: str, medium: str, known: Sequence[str]) -> Checkpoint:
    """Each family of models lays out its input and its states in its own way, and a wrong guess would go unnoticed."""
    checkpoint = find_checkpoint(name, key)
    if (family := _config(checkpoint.folder).get("model_type")) not in known:
        raise InputError(
            f"{name} is a model of the type {family}, which well-spark cannot use for {medium}. "
            f"Set `{key}` to one of the types {', '.join(known)}, or to false."
        )
    return checkpoint


def video_input(folder: Path | str) -> VideoInput:
    """From the model's own files. Transformers' video processors would need torchvision."""
    names = ("video_preprocessor_config.json", "preprocessor_config.json")
    stated = next((_config(folder, name) for name in names if Path(folder, name).exists()), {})
    model = _config(folder)
    model |= model.get("vision_config") or {}
    try:
        side, size = model.get("image_size") or model["crop_size"], stated.get("size")
        short_side = size.get("shortest_edge") if isinstance(size, dict) else size
        frames = model.get("num_frames") or model["frames_per_clip"]
        return VideoInput(frames, side, max(side, short_side or 0), stated["image_mean"], stated["image_std"])
    except KeyError as error:
        raise InputError(f"{folder}: the video model's files do not state its {error}. Name another model.") from None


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
            wanted = [*_MODEL_FILES, *_OTHER_FILES]
            folder = Path(snapshot_download(name, allow_patterns=wanted, ignore_patterns=[*_OTHER_PRECISIONS]))
        except (OSError, ValueError) as error:
            raise InputError(
                f"{name}: no such folder, and the model hub did not give it ({str(error).splitlines()[0][:200]}). "
                f"Correct `{key}`, or download the model and name its folder."
            ) from None
    paths = [path for path in sorted(folder.iterdir()) if not _is_one_of(path, _OTHER_PRECISIONS)]
    own, beside = ([path for path in paths if _is_one_of(path, names)] for names in (_MODEL_FILES, _OTHER_FILES))
    is_of_timm = (folder / "config.json") in own and "pretrained_cfg" in _config(folder)  # which describes its input
    for pattern in ("config.json", "model*.safetensors", *([] if is_of_timm else ["*processor_config.json"])):
        if not any(fnmatch(path.name, pattern) for path in own + beside):
            raise InputError(f"{name}: has no {pattern}. Set `{key}` to a model for Transformers.")
    return Checkpoint(name, own + beside, hashlib.sha256(b"".join(map(_digest, own))).hexdigest()[:12])


def _is_one_of(path: Path, patterns: Sequence[str]) -> bool:
    return any(fnmatch(path.name, pattern) for pattern in patterns)


def _digest(path: Path) -> bytes:
    # The hub's cache names a large file by this same hash, which spares reading it.
    if (stored := path.resolve()).parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", stored.name):
        return bytes.fromhex(stored.name)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
