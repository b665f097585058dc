"""Raw files, TIFFs of floats, and text as exiftool, photo managers and downloaders write it."""

import io
import json
import shutil
import subprocess

import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin
from PIL.ExifTags import IFD, Base

from tests.footage import encoded, framed, picture, write_video, xmp
from tests.raws import dng
from well_spark.media.pictures import BrokenFile, still, thumbnail
from well_spark.media.texts import metadata_in, text_of
from well_spark.media.xmp import sidecar

IMAGE = picture("red", np.random.default_rng(0))
needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="exiftool is not installed")


def fields(kind, content):
    found = text_of(kind, io.BytesIO(content))
    assert found["problem"] is None
    return {name: found[name] for name in ("title", "description", "tags") if found[name]}


def difference(content, wanted):
    seen = still(io.BytesIO(content), least_side=48)
    assert (seen.width > seen.height) == (wanted.width > wanted.height)
    return np.abs(np.asarray(seen, int) - wanted.convert("RGB").resize(seen.size)).mean()


@pytest.mark.parametrize(("orientation", "degrees"), [(1, 0), (3, 180), (6, -90), (8, 90)])
@pytest.mark.parametrize("has_preview", [True, False])
def test_a_raw_file_gives_its_large_preview_or_its_sensors_picture_upright(orientation, degrees, has_preview):
    sensor, shown = framed((192, 128)), framed((96, 64), "green")
    content = dng(sensor, shown if has_preview else shown.resize((24, 16)), orientation)
    wanted, other = (shown, sensor) if has_preview else (sensor, shown)
    assert difference(content, wanted.rotate(degrees, expand=True)) < 15
    assert difference(content, other.rotate(degrees, expand=True)) > 30


def test_a_raw_file_that_is_cut_short_is_broken():
    with pytest.raises(BrokenFile):
        still(io.BytesIO(dng(framed((192, 128)), IMAGE)[:20_000]))


@pytest.mark.parametrize("signature", [b"II*\0", b"IIRO", b"IIU\0"])
def test_a_raw_file_has_its_own_keywords(signature):
    content = signature + dng(IMAGE, IMAGE, packet=xmp(["dog"]))[4:]
    assert fields("dng", content) == {"tags": ["dog"]}
    assert metadata_in(io.BytesIO(content))[0] == [xmp(["dog"])]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("white", [1, 255])
def test_a_tiff_of_floats_keeps_its_range_despite_a_highlight_and_a_shadow(dtype, mode, white):
    values = (np.asarray(wanted := IMAGE.convert(mode)) / 255 * white).astype(dtype)
    values[0, 0], values[1, 1], values[2, 2] = 3 * white, -0.02 * white, np.nan
    tifffile.imwrite(file := io.BytesIO(), values, photometric="rgb" if mode == "RGB" else "minisblack")
    assert difference(file.getvalue(), wanted) < 1


@pytest.mark.parametrize(
    "options", [{"compression": "lzw", "predictor": True}, {"planarconfig": "separate"}, {"bigtiff": True}]
)
def test_a_tiff_of_floats_in_any_layout(options):
    values, tags = np.float32(IMAGE) / 255, [(274, "H", 1, 6), (700, "B", len(packet := xmp(["dog"])), packet)]
    values = np.moveaxis(values, 2, 0) if "planarconfig" in options else values
    tifffile.imwrite(file := io.BytesIO(), values, photometric="rgb", extratags=tags, **options)
    assert difference(file.getvalue(), IMAGE.rotate(-90, expand=True)) < 1
    assert fields("tif", file.getvalue()) == {"tags": ["dog"]}


@needs_exiftool
def test_text_wherever_exiftool_writes_it(tmp_path):
    cases = [
        ("mp4", "-Keys:Keywords=dog,cœur", {"tags": ["dog", "cœur"]}),
        ("mp4", "-Keys:Description=my dog", {"description": ["my dog"]}),
        ("mp4", "-Keys:DisplayName=my dog", {"title": ["my dog"]}),
        ("mp4", "-ItemList:Keyword=dog;cat", {"tags": ["dog", "cat"]}),
        ("mp4", "-UserData:Comment=my dog", {"description": ["my dog"]}),
        ("png", "-IPTC:Keywords=dog", {"tags": ["dog"]}),
        ("png", "-PNG:Comment=my dog", {"description": ["my dog"]}),
        ("tif", "-IPTC:Keywords=dog", {"tags": ["dog"]}),
        ("dng", "-IPTC:Caption-Abstract=my dog", {"description": ["my dog"]}),
        ("jpg", "-Comment=my dog", {"description": ["my dog"]}),
        ("jpg", "-XMP:UserComment=my dog", {"description": ["my dog"]}),
        *(
            (kind, f"-EXIF:UserComment={text}", {"description": [text]})
            for kind in ("jpg", "png", "webp", "tif")
            for text in ("my dog", "mon cœur", "海の犬")
        ),
    ]
    paths, arguments = [tmp_path / f"{at}.{case[0]}" for at, case in enumerate(cases)], []
    for path, (kind, assignment, _) in zip(paths, cases, strict=True):
        if kind == "mp4":
            write_video(path, [(IMAGE, 0.2)])
        else:
            path.write_bytes(dng(IMAGE, IMAGE)) if kind == "dng" else IMAGE.save(path)
        arguments += ["-execute", assignment, path]
    subprocess.run(["exiftool", *arguments[1:], "-common_args", "-q"], check=True)
    assert [fields(path.suffix[1:], path.read_bytes()) for path in paths] == [case[2] for case in cases]


@needs_exiftool
@pytest.mark.parametrize("options", [[], ["-G1"], ["-g", "-struct"]])
def test_a_sidecar_as_exiftool_prints_it(tmp_path, options):
    packet = xmp(["dog", "darktable", "jpg"], "At sea", ["Places|Oslo", "darktable|format|jpg"])
    (path := tmp_path / "a.jpg").write_bytes(encoded(IMAGE, xmp=packet))
    printed = subprocess.check_output(["exiftool", "-j", *options, path])
    assert fields("json", printed) == {"title": ["At sea"], "tags": ["dog", "Places", "Oslo"]}


@pytest.mark.parametrize("name", ["iptc", "xmp", "exif"])
def test_imagemagicks_profiles_after_a_pngs_pixels(name):
    (exif := Image.Exif())[Base.XPKeywords] = "dog".encode("utf-16-le")
    data = {"iptc": b"\x1c\x02\x19\0\x03dog", "xmp": xmp(["dog"]), "exif": exif.tobytes()}[name]
    chunk = f"Raw profile type {name}\0\n{name}\n{len(data):8}\n{data.hex(chr(10), -36)}\n"
    PngImagePlugin.putchunk(text := io.BytesIO(), b"tEXt", chunk.encode())
    content = encoded(IMAGE, "PNG")
    assert fields("png", content[:-12] + text.getvalue() + content[-12:]) == {"tags": ["dog"]}


@pytest.mark.parametrize(
    "comment",
    [
        "CREATOR: gd-jpeg v1.0 (using IJG JPEG v62), quality = 90",
        "File written by Adobe Photoshop 5.0",
        "Lavc58.54.100",
        "Screenshot",
        "filter: 0; touch: (-1.0, -1.0); sceneMode: Night;",
        '{"scene": "dog"}',
        "\0" * 20,
    ],
)
def test_a_programs_comment_is_no_text(comment):
    (exif := Image.Exif())[IFD.Exif] = {Base.UserComment: b"ASCII\0\0\0" + comment.encode()}
    assert fields("jpg", encoded(IMAGE, comment=comment, exif=exif)) == {}


def test_darktables_own_keywords_are_no_tags_and_stay_in_our_sidecar():
    packet = xmp(["darktable", "format", "jpg", "darktable|changed", "dog"], tree=["darktable|format|jpg"])
    assert fields("xmp", packet) == {"tags": ["dog"]}
    assert b">darktable|format|jpg<" in sidecar(["cat"], [packet])


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\n\n"])
def test_short_lines_are_tags_and_long_ones_a_caption(end):
    tags = ["hot", "dog", "a day in the park"]
    assert fields("txt", end.join(tags).encode()) == {"tags": tags}
    assert fields("json", json.dumps({"tags": end.join(tags)}).encode()) == {"tags": tags}
    assert fields("json", json.dumps(tags).encode()) == {"tags": tags}
    caption = end.join(["A man who eats a hot", "dog in the park today"])
    assert fields("txt", caption.encode()) == {"description": [caption]}


def test_a_thumbnail_holds_none_of_its_photos_text():
    exif = Image.Exif()
    exif[Base.Artist] = "private"
    IMAGE.save(photo := io.BytesIO(), "JPEG", comment="private", exif=exif, xmp=b"<x>private</x>")
    assert photo.getvalue().count(b"private") == 3
    assert b"private" not in thumbnail(still(photo))
