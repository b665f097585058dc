import io
import json
import struct
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, PngImagePlugin
from PIL.ExifTags import Base

from tests.footage import encoded, picture, tar, write_video, xmp
from well_spark.media.pictures import BrokenFile
from well_spark.media.shards import members_of
from well_spark.media.texts import text_of
from well_spark.media.xmp import is_our_sidecar, sidecar

IMAGE = picture("red", np.random.default_rng(0))


def words(kind, content):
    found = text_of(kind, io.BytesIO(content))
    return found["problem"] or sorted(found["title"] + found["description"] + found["tags"])


def with_exif(**tags):
    exif = Image.Exif()
    exif.update({Base[name]: value for name, value in tags.items()})
    return encoded(IMAGE, exif=exif)


def with_iptc(content, *records):
    data = b"".join(struct.pack(">BBBH", 28, 2, number, len(text)) + text for number, text in records)
    block = b"Photoshop 3.0\08BIM\4\4\0\0" + struct.pack(">I", len(data)) + data + b"\0" * (len(data) % 2)
    return content[:2] + b"\xff\xed" + struct.pack(">H", 2 + len(block)) + block + content[2:]


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "AVIF", "HEIF", "TIFF", "PNG", "sidecar"])
def test_xmp_is_read_wherever_it_lies(kind):
    words("jpg", b"")  # registers HEIF
    packet, text = xmp(["dog", "cœur"], "On the beach", ["Animals|dog"]), PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", packet.decode())
    options = {"TIFF": {"tiffinfo": {700: packet}}, "PNG": {"pnginfo": text}}.get(kind, {"xmp": packet})
    found = words("xmp", packet) if kind == "sidecar" else words("jpg", encoded(IMAGE, kind, **options))
    assert found == ["Animals", "On the beach", "cœur", "dog"]


def test_iptc_and_exif_in_either_encoding():
    content = with_exif(ImageDescription="Straße".encode(), XPKeywords="cat;gâteau\0".encode("utf-16-le"))
    records = (25, "cœur".encode("cp1252")), (25, "été".encode()), (120, b"my dog")
    assert words("jpg", with_iptc(content, *records)) == ["Straße", "cat", "cœur", "gâteau", "my dog", "été"]


@pytest.mark.parametrize("caption", ["OLYMPUS DIGITAL CAMERA  ", "SONY DSC", r"DCIM\100GOPRO", "sdr", "Acme Fox", "  "])
def test_a_cameras_caption_is_no_text(caption):
    assert words("jpg", with_exif(ImageDescription=caption, Make="ACME", Model="Fox 2")) == []


def test_captions_and_photo_services_records():
    assert words("txt", "\ufeffmy dog\n".encode("utf-16-le")) == ["my dog"]
    record = {"title": "IMG_1.JPG", "description": "our cat", "people": [{"name": "Ann"}], "url": "dog", "tags": None}
    assert words("json", json.dumps(record).encode()) == ["Ann", "our cat"]


@pytest.mark.parametrize(
    ("kind", "content", "problem"),
    [
        ("xmp", b'<!DOCTYPE a [<!ENTITY e "dog">]>' + xmp(["&e;"]), "never expanded"),
        ("xmp", xmp(["dog"])[:-9], "not whole XMP"),
        ("json", b"[" * 100_000, "not whole JSON"),
        ("txt", b"c\x9cur", "not UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_damaged_sidecar_has_a_cause(kind, content, problem):
    assert problem in words(kind, content)


def test_exported_tags_are_never_read_back_and_an_edited_sidecar_is_not_ours():
    ours = sidecar(["dog", "black/white & <red>"])
    assert (words("xmp", ours), is_our_sidecar(ours)) == ([], True)
    edited = ours.replace(b"<rdf:li>dog", b"<rdf:li>cat</rdf:li><rdf:li>dog")
    assert (words("xmp", edited), is_our_sidecar(edited), is_our_sidecar(xmp(["dog"]))) == (["cat"], False, False)
    written_back = with_iptc(encoded(IMAGE, xmp=xmp(["dog", "cat"], tree=["well-spark|dog"])), (25, b"dog"))
    assert words("jpg", written_back) == ["cat"]


def test_a_containers_title_and_subtitle_track(tmp_path):
    (tmp_path / "a.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\n<i>my dog</i>, a\ncat\n")
    video = write_video(tmp_path / "a.mp4", [(IMAGE, 3)])
    with (
        av.open(str(tmp_path / "a.mkv"), "w") as target,
        av.open(str(video)) as one,
        av.open(str(tmp_path / "a.srt")) as other,
    ):
        target.metadata["title"] = "At the beach"
        for source, stream in [(source, target.add_stream_from_template(source.streams[0])) for source in (one, other)]:
            for packet in (packet for packet in source.demux() if packet.size):
                packet.stream = stream
                target.mux(packet)
    found = text_of("mkv", io.BytesIO((tmp_path / "a.mkv").read_bytes()))
    assert (found["title"], found["speech"]) == (["At the beach"], [{"start": 1, "text": "my dog, a cat"}])


@pytest.mark.parametrize(
    ("damage", "whole"),
    [
        (lambda content: content[:2600], "ab"),
        (lambda content: content[:2048], "ab"),
        (lambda content: content[:1024] + b"?" * 100 + content[1124:], "ac"),
        (lambda content: b"junk" * 1000, ""),
    ],
)
def test_a_damaged_shard_gives_its_whole_members_and_says_so(damage, whole):
    content, found = tar(dict.fromkeys("abc", b"x" * 100)), []
    assert [name for name, *_ in members_of(io.BytesIO(content))] == [*"abc"]
    with pytest.raises(BrokenFile):
        found.extend(name for name, *_ in members_of(io.BytesIO(damage(content))))
    assert found == [*whole]


def test_a_released_sidecar_is_ours_until_it_is_edited():
    ours = (Path(__file__).parents[1] / "released/format3/sidecar.xmp").read_bytes()
    edits = ours.replace(b"<rdf:li>dog", b"<rdf:li>cat"), ours.replace(b"xmp:Cre", b'xmp:Rating="5" xmp:Cre')
    assert [is_our_sidecar(one) for one in (ours, *edits)] == [True, False, False]


def test_a_keyword_that_is_also_our_tag_stays_the_users():
    assert words("jpg", encoded(IMAGE, xmp=sidecar(["dog", "cat"], [xmp(["dog"])]))) == ["dog"]
