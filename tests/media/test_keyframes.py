import io
import struct

import av
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from tests.footage import colour_of, encoded, picture, write_video
from well_spark.core.provenance import Sampling
from well_spark.media.keyframes import BrokenFile, keyframes_of
from well_spark.media.pictures import of_frame

RNG = np.random.default_rng(0)


def read(path, **sampling):
    with path.open("rb") as file:
        return list(keyframes_of(path.name, file, Sampling(**{"keyframes": "interval"} | sampling)))


def story(*scenes):
    return [(picture(colour, RNG), seconds) for colour, seconds in scenes]


def told(frames):
    return [(round(frame.time, 1), colour_of(frame.picture)) for frame in frames]


@pytest.mark.parametrize("kind", ["mp4", "webm", "ts"])
def test_keyframes_by_interval_by_seeking_and_by_scene(tmp_path, kind):
    video = write_video(tmp_path / f"a.{kind}", story(("red", 7), ("green", 16), ("blue", 8)))
    assert told(read(video, seconds=6)) == list(
        zip(range(0, 31, 6), ["red"] * 2 + ["green"] * 2 + ["blue"] * 2, strict=True)
    )
    assert told(read(video, seconds=12)) == [(0, "red"), (12, "green"), (24, "blue")]
    assert told(read(video, keyframes="scenes")) == [(0, "red"), (7, "green"), (23, "blue")]


@pytest.mark.parametrize("keyframes", ["interval", "scenes"])
def test_a_long_video_is_covered_evenly_within_the_limit(tmp_path, keyframes):
    video = write_video(tmp_path / "a.mp4", story(*[("red", 1), ("blue", 1)] * 30))
    times = [frame.time for frame in read(video, keyframes=keyframes, max_keyframes=10)]
    assert 5 < len(times) <= 10
    assert np.diff([0, *times, 60]).max() <= 8


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_videos_and_photos_come_out_upright(tmp_path, degrees):
    upright = Image.new("RGB", (48, 64), "black")
    upright.paste("white", (0, 0, 24, 32))
    stored = upright.rotate(-degrees, expand=True)
    exif = Image.Exif()
    exif[0x112] = {90: 8, 180: 3, -90: 6}[degrees]
    stored.save(tmp_path / "a.JPG", exif=exif)
    for path in (tmp_path / "a.JPG", write_video(tmp_path / "a.mp4", [(stored, 1)], rotation=degrees)):
        assert np.abs(np.asarray(read(path)[0].picture, int) - np.asarray(upright)).mean() < 5


def test_wide_pixels_are_stretched(tmp_path):
    assert read(write_video(tmp_path / "a.mp4", story(("red", 1)), aspect=2))[0].picture.size == (128, 48)


@pytest.mark.parametrize(
    ("image", "name", "expected"),
    [
        (Image.new("RGBA", (9, 9), (0, 0, 0, 0)), "a.png", (255, 255, 255)),
        (Image.new("I;16", (9, 9), 128 * 257), "a.png", (128, 128, 128)),
        (Image.new("CMYK", (9, 9), (255, 0, 0, 0)), "a.tiff", (0, 255, 255)),
        (Image.new("1", (9, 9), 1), "a.bmp", (255, 255, 255)),
        (Image.new("RGB", (9, 9), "red"), "a.gif", (255, 0, 0)),
    ],
)
def test_images_of_every_mode_look_as_in_a_viewer(tmp_path, image, name, expected):
    image.save(tmp_path / name)
    assert read(tmp_path / name)[0].picture.getpixel((4, 4)) == expected


def test_damaged_files_give_keyframes_or_a_cause(tmp_path):
    picture("red", RNG).save(tmp_path / "a.jpg")
    picture("red", RNG).save(tmp_path / "a.png")
    videos = [write_video(tmp_path / f"a.{kind}", story(("red", 2), ("blue", 2))) for kind in ("mp4", "webm")]
    causes = set()
    for path in [tmp_path / "a.jpg", tmp_path / "a.png", *videos] * 40:
        content = np.frombuffer(path.read_bytes(), np.uint8).copy()
        content[RNG.integers(len(content), size=4)] = RNG.integers(256, size=4)
        cut = RNG.choice([0, RNG.integers(len(content)), len(content)])
        try:
            assert list(keyframes_of(path.name, io.BytesIO(content[:cut].tobytes()), Sampling()))
        except BrokenFile as error:
            causes.add(str(error).split(" (")[0])
    assert {"an empty file", "not a whole image", "not a whole video"} <= causes


def test_a_playlist_does_not_open_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "private.mp4", story(("red", 1)))
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(BrokenFile):
        read(tmp_path / "a.mp4")


def test_a_long_video_has_a_keyframe_in_every_ten_seconds_and_each_lasts_until_the_next(tmp_path):
    video = write_video(tmp_path / "a.mp4", story(("grey", 611), ("red", 10), ("grey", 279)))
    frames = read(video, keyframes="auto")
    assert [frame.end for frame in frames] == [*(frame.time for frame in frames[1:]), pytest.approx(900)]
    assert [time for time, colour in told(frames) if colour == "red"] == [611, 616]


@pytest.mark.parametrize("degrees", [0, 90, 180])
def test_a_mirrored_video_is_as_a_player_shows_it(tmp_path, degrees):
    stored = Image.new("RGB", (48, 64), "black")
    stored.paste("white", (0, 0, 24, 32))
    shown = stored.rotate(degrees, expand=True).transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    found = read(write_video(tmp_path / "a.mp4", [(stored, 1)], rotation=degrees, mirrored=True))[0].picture
    assert np.abs(np.asarray(found, int) - np.asarray(shown)).mean() < 5


@pytest.mark.parametrize(("kind", "white"), [("f4", 1), ("f4", 255), ("u2", 4095), ("u2", 65535), ("i4", 2**31 - 1)])
def test_deep_tiffs_span_black_to_white(tmp_path, kind, white):
    Image.fromarray((np.array([[0, 0.5, 1]] * 3) * white).astype(kind)).save(tmp_path / "a.tif")
    assert np.asarray(read(tmp_path / "a.tif")[0].picture)[0, :, 0] == pytest.approx([0, 128, 255], abs=1)


def test_the_content_counts_and_not_the_name_or_a_mistyped_tag(tmp_path):
    # An orientation of 6, and a resolution that is typed as text.
    tags = struct.pack("<HHHIIHHI4sI", 2, 0x112, 3, 1, 6, 0x11A, 2, 4, b"abc", 0)
    picture("red", RNG).save(tmp_path / "a.gif", "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags)
    (frame,) = read(tmp_path / "a.gif")
    assert (frame.time, colour_of(frame.picture), frame.picture.size) == (None, "red", (48, 64))


@pytest.mark.parametrize(("transfer", "signal"), [(16, 0.58), (18, 0.75)])
def test_the_reference_white_of_hdr_comes_out_bright(transfer, signal):
    frame = av.VideoFrame.from_ndarray(np.full((8, 8, 3), signal * 65535, np.uint16), "rgb48le")
    frame.color_trc = transfer
    assert min(of_frame(frame, 1).getpixel((4, 4))) > 230


@pytest.mark.parametrize("kind", ["mp4", "webm"])
def test_a_damaged_video_gives_the_part_that_can_be_read(tmp_path, kind):
    video = write_video(tmp_path / f"a.{kind}", story(("red", 8), ("green", 8), ("blue", 8)))
    content = bytearray(video.read_bytes())
    with av.open(str(video)) as container:
        place = list(container.demux())[45].pos
    video.write_bytes(content[:place] if kind == "webm" else content[:place] + b"\xff" * 8 + content[place + 8 :])
    frames = read(video)
    assert frames[-1].damage
    assert {colour for _, colour in told(frames)} == {"red", "green"} | ({"blue"} if kind == "mp4" else set())


def difference(found, wanted):
    return np.abs(np.asarray(found, int) - np.asarray(wanted.resize(found.size))).mean()


def test_a_grid_of_tiles_is_one_picture_whatever_its_name(tmp_path):
    whole = Image.new("RGB", (256, 128), "red")
    whole.paste("blue", (128, 64, 256, 128))
    pillow_heif.from_pillow(whole).save(tmp_path / "a.jpg", tile_size=64)
    assert b"grid" in (tmp_path / "a.jpg").read_bytes()
    assert difference(read(tmp_path / "a.jpg")[0].picture, whole) < 5


def test_a_colour_profile_is_applied_and_a_damaged_one_passed_over(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    for own, colour in ((swapped, "blue"), (profile[:200], "red")):
        Image.new("RGB", (9, 9), "red").save(tmp_path / "a.png", icc_profile=own)
        assert colour_of(read(tmp_path / "a.png")[0].picture) == colour


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_not_its_end(tmp_path, progressive):
    noise = Image.fromarray(RNG.integers(256, size=(64, 64, 3), dtype=np.uint8))
    content = encoded(noise, progressive=progressive)
    (tmp_path / "a.jpg").write_bytes(content[:-2])
    assert difference(read(tmp_path / "a.jpg")[0].picture, Image.open(io.BytesIO(content))) < 1
    (tmp_path / "a.jpg").write_bytes(encoded(noise)[:1500])
    with pytest.raises(BrokenFile):
        read(tmp_path / "a.jpg")


@pytest.mark.parametrize("kind", ["webp", "png"])
def test_an_animation_is_a_video(tmp_path, kind):
    first, second = (image for image, _ in story(("red", 2), ("blue", 2)))
    first.save(tmp_path / f"a.{kind}", save_all=True, append_images=[second], duration=2000)
    frames = read(tmp_path / f"a.{kind}")
    assert (told(frames), frames[-1].end) == ([(0, "red"), (2, "blue")], 4)


@pytest.mark.parametrize("lost", [slice(188 * 40, 188 * 45), slice(188 * 40 + 50, None)])
def test_a_broadcast_that_has_lost_packets_or_its_end_is_damaged(tmp_path, lost):
    content = bytearray(write_video(tmp_path / "a.ts", story(("red", 4))).read_bytes())
    del content[lost]
    (tmp_path / "a.ts").write_bytes(content)
    assert read(tmp_path / "a.ts")[-1].damage


@pytest.mark.parametrize("second_start", [0, 3600])
def test_joined_recordings_go_on_where_the_clock_jumps(tmp_path, second_start):
    parts = [
        write_video(tmp_path / f"{at}.ts", story((colour, 4)), start=start).read_bytes()
        for at, (colour, start) in enumerate([("red", 0), ("blue", second_start)])
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    frames = read(tmp_path / "a.ts")
    assert (told(frames), frames[-1].damage) == ([(0, "red"), (2, "red"), (4, "blue"), (6, "blue")], None)


@pytest.mark.parametrize(
    "how",
    [{"start": 600}, {"options": {"x264-params": "intra-refresh=1:keyint=10:scenecut=0"}}],
    ids=["late", "no I-frames"],
)
def test_a_late_start_or_intra_refresh_is_no_damage(tmp_path, how):
    frames = read(write_video(tmp_path / "a.mkv", story(("red", 8), ("blue", 8)), **how), seconds=5)
    assert [(time // 5, colour) for time, colour in told(frames)] == list(enumerate(["red", "red", "blue", "blue"]))
    assert (frames[-1].end, frames[-1].damage) == (16, None)


def test_ycgco_has_its_colours():
    planes = np.uint8([80, 128 - 40, 128 + 60])[:, None, None] * np.ones((8, 8), np.uint8)
    frame = av.VideoFrame.from_ndarray(planes, "yuv444p")
    frame.colorspace, frame.color_range = 8, 2
    assert of_frame(frame, 1).getpixel((4, 4)) == pytest.approx((180, 40, 60), abs=1)
