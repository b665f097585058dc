"""From video, image and sound files to feature vectors. Needs the `media` extra, and no Spark."""

from importlib.util import find_spec

from well_spark.core.errors import RunError, how_to_install

VIDEOS = frozenset("3gp avi flv gif m2ts m4v mkv mov mp4 mpeg mpg mts ogv ts webm wmv".split())  # noqa: SIM905
RAWS = frozenset(
    "3fr arw cr2 cr3 crw dcr dng erf fff iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf srw x3f".split()  # noqa: SIM905
)
IMAGES = RAWS | frozenset("avif bmp heic heif hif jfif jpeg jpg png tif tiff webp".split())  # noqa: SIM905
SOUNDS = frozenset("aac aif aiff caf flac m4a m4b mka mp3 oga ogg opus wav wma".split())  # noqa: SIM905
MEDIA, SHARD = VIDEOS | IMAGES | SOUNDS, "tar"
UNREADABLE = "it cannot be read"  # begins the problem of a file that may be whole


def require_extra(use: str = "Reading video and images") -> None:
    modules = ("av", "defusedxml", "huggingface_hub", "pillow_heif", "rawpy", "tifffile", "torch", "transformers")
    if lacking := [name for name in modules if not find_spec(name)]:
        raise RunError(f"{use} needs {', '.join(lacking)}. {how_to_install('media')}")


def extension(name: str) -> str:
    return name.rpartition(".")[2].lower()
