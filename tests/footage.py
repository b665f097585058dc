"""Generated pictures and videos of coloured shapes, and a tiny encoder with random weights."""

import io
import json
import tarfile
from fractions import Fraction

import av
import numpy as np
from PIL import Image, ImageDraw

COLOURS = {"red": (220, 30, 30), "green": (30, 190, 50), "blue": (40, 60, 230), "grey": (120, 120, 120)}
CODECS = {".mp4": "libx264", ".mkv": "libx264", ".webm": "libvpx", ".ts": "mpeg2video"}
RATE = 5
_EDGES = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)


def picture(colour, rng, size=(64, 48)):
    image = Image.new("RGB", size, tuple(rng.integers(90, 150, 3)))
    x, y = rng.integers(0, 8, 2)
    ImageDraw.Draw(image).ellipse((x, y, x + size[0] - 8, y + size[1] - 8), COLOURS[colour])
    return image


def rolling(colour, seconds, rng, size=(64, 48), speed=3):
    """Scenes of one frame each, in which the picture slides sideways."""
    pixels = np.asarray(picture(colour, rng, size))
    return [(Image.fromarray(np.roll(pixels, speed * at, 1)), 1 / RATE) for at in range(round(seconds * RATE))]


def write_sound(path, samples):
    codecs = {".wav": "pcm_s16le", ".mp3": "libmp3lame", ".flac": "flac", ".m4a": "aac", ".ogg": "libopus"}
    with av.open(str(path), "w") as container:
        _add_sound(container, codecs[path.suffix], samples)
    return path


def _add_sound(container, codec, samples):
    track = container.add_stream(codec, 16_000, layout="mono")
    heard = av.AudioFrame.from_ndarray(np.float32(samples)[None], "flt", "mono")
    heard.sample_rate, heard.pts = 16_000, 0
    container.mux([*track.encode(heard), *track.encode()])


def write_video(path, scenes, rotation=0, aspect=1, sound=None, mirrored=False, start=0, options=None, codec=None):
    """`scenes` are pairs of a picture and its seconds; `sound` is at 16 kHz."""
    rate = 25 if path.suffix == ".ts" else RATE
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec or CODECS[path.suffix], rate, options)
        stream.width, stream.height = scenes[0][0].size
        stream.codec_context.gop_size, stream.codec_context.sample_aspect_ratio = 20, Fraction(aspect)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        if sound is not None:
            _add_sound(container, "aac" if path.suffix == ".mp4" else "libopus", sound)
        for at, image in enumerate(image for image, seconds in scenes for _ in range(round(seconds * rate))):
            (frame := av.VideoFrame.from_image(image)).pts = start * rate + at
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def download(folder, number, colour, rng, title=None, sound=None, suffix=None, **encoding):
    """A video as yt-dlp leaves it: grey, but for `colour` from second 4 to 8. The id is `_NUMBER`."""
    stem = f"_{number} clip ： 100% é+ [_{number}]"
    scenes = [(picture(name, rng), seconds) for name, seconds in (("grey", 4), (colour, 4), ("grey", 2))]
    video = write_video(folder / f"{stem}{suffix or ('.mp4', '.webm')[number % 2]}", scenes, sound=sound, **encoding)
    scenes[0][0].save(folder / f"{stem}.webp")
    info = {"id": f"_{number}", "title": title or f"A {colour} ball", "tags": None, "formats": [{"id": 1}]}
    (folder / f"{stem}.info.json").write_text(json.dumps(info))
    return video


def write_encoder(folder, seed=0):
    import torch
    from transformers import ResNetConfig, ResNetModel

    torch.manual_seed(seed)
    ResNetModel(ResNetConfig(embedding_size=16, hidden_sizes=[32], depths=[1], layer_type="basic")).save_pretrained(
        folder
    )
    preparation = {"image_processor_type": "ConvNextImageProcessor", "size": {"shortest_edge": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(preparation))
    return folder


def write_video_model(folder, family="videomae"):
    """A tiny one with random weights, for four frames of 32 pixels."""
    import torch
    import transformers

    torch.manual_seed(0)
    tower = {"hidden_size": 24, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    vision = tower | {"image_size": 32, "patch_size": 8, "num_frames": 4}
    across = {"mit_hidden_size": 16, "mit_intermediate_size": 8, "mit_num_attention_heads": 1}
    predictor = {"pred_hidden_size": 12, "pred_num_attention_heads": 1, "pred_num_hidden_layers": 1}
    settings = {
        "xclip": {"vision_config": vision | across, "text_config": tower, "projection_dim": 16},
        "vjepa2": tower | predictor | {"crop_size": 32, "patch_size": 8, "frames_per_clip": 4},
    }
    config = transformers.AutoConfig.for_model(family, **settings.get(family, vision))
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    preparation = {"size": {"shortest_edge": 32}, "image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}
    (folder / "preprocessor_config.json").write_text(json.dumps(preparation))
    return folder


def tone(hertz, seconds):
    return 0.3 * np.sin(2 * np.pi * hertz * np.arange(seconds * 16_000) / 16_000)


def write_listener(folder):
    """A tiny Whisper with random weights."""
    import torch
    from transformers import WhisperConfig, WhisperFeatureExtractor, WhisperModel

    torch.manual_seed(0)
    sizes = {"layers": 0, "attention_heads": 1, "ffn_dim": 8}
    towers = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    WhisperModel(WhisperConfig(d_model=8, init_std=0.5, **towers)).save_pretrained(folder)
    WhisperFeatureExtractor().save_pretrained(folder)
    return folder


def write_vision_language_model(folder, words):
    """A tiny SigLIP with random weights, which tells the given words apart."""
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast, SiglipConfig, SiglipModel

    torch.manual_seed(0)
    tower = {"hidden_size": 96, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = tower | {"vocab_size": len(words) + 2, "max_position_embeddings": 12, "bos_token_id": 0, "eos_token_id": 0}
    model = SiglipModel(SiglipConfig(text_config=text, vision_config=tower | {"image_size": 32, "patch_size": 16}))
    with torch.no_grad():  # or each text's embedding would be that of its last padding
        model.text_model.embeddings.token_embedding.weight[:2] = 0
        model.text_model.embeddings.position_embedding.weight[:] = 0
    model.save_pretrained(folder)
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(["<pad>", "<unk>", *words])}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(folder)
    preparation = {"image_processor_type": "SiglipImageProcessor", "size": {"height": 32, "width": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(preparation))
    return folder


def colour_of(image):
    middle = np.array(image.getpixel((image.width // 2, image.height // 2)))
    return min(COLOURS, key=lambda name: np.abs(middle - COLOURS[name]).sum())


def xmp(tags=(), title=None, tree=()):
    def listed(name, items):
        return f"<{name}><rdf:Bag>{''.join(f'<rdf:li>{one}</rdf:li>' for one in items)}</rdf:Bag></{name}>"

    spaces = {"rdf": "www.w3.org/1999/02/22-rdf-syntax-ns#", "dc": "purl.org/dc/elements/1.1/"}
    spaces["lr"] = "ns.adobe.com/lightroom/1.0/"
    head = " ".join(f'xmlns:{name}="http://{uri}"' for name, uri in spaces.items())
    body = listed("dc:subject", tags) + listed("lr:hierarchicalSubject", tree)
    attribute = f' dc:title="{title}"' if title else ""
    return f"<rdf:RDF {head}><rdf:Description{attribute}>{body}</rdf:Description></rdf:RDF>".encode()


def encoded(image, kind="JPEG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def tar(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            (entry := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


def framed(size, colour="grey"):
    """It has a red, a green, a blue and a yellow edge, and lacks one wherever it is cropped."""
    image, (width, height) = Image.new("RGB", size, COLOURS[colour]), size
    x, y = width // 10, height // 10
    boxes = (0, 0, x, height), (width - x, 0, width, height), (0, 0, width, y), (0, height - y, width, height)
    for edge, box in zip(_EDGES, boxes, strict=True):
        image.paste(edge, box)
    return image


def shape_of_framed(seen):
    """Its width and height, if all its edges are there."""
    pixels = np.asarray(seen, int)
    edges = [np.abs(pixels - edge).sum(axis=2) < 60 for edge in _EDGES]
    rows, columns = np.nonzero(np.any(edges, axis=0))
    return (np.ptp(columns) + 1, np.ptp(rows) + 1) if all(edge.sum() > 20 for edge in edges) else None
