"""A video's timeline as WebVTT, OpenTimelineIO and EDL, and the folder that holds those files."""

import html
import re
from fractions import Fraction
from urllib.parse import unquote

import opentimelineio as otio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from well_spark.query.signed_folder import SIGNATURE, SignedFolder
from well_spark.query.timeline_formats import Clock, Occurrence, Video, as_edl, as_otio, as_vtt

FILM, NTSC = Fraction(24000, 1001), Fraction(30000, 1001)
NAMES = ["a --> b", "<b>&amp;", "../up", "=1+1", "two\n\n002  AX V C\u2028lines", "夜 FF", SIGNATURE]
ODD = Video(
    "one\n001 two", "/a b/black [1-2].mp4", [Occurrence(name, at, at + 2.5, 0.5) for at, name in enumerate(NAMES)]
)


def clips(text, kind, rate=25):
    options = {"rate": float(rate)} if kind == "cmx_3600" else {}
    return [*otio.adapters.read_from_string(text, kind, **options).find_clips()]


@pytest.mark.parametrize("rate", [FILM, 25, NTSC])
@given(st.lists(st.integers(0, 400_000), min_size=4, max_size=4, unique=True).map(sorted))
def test_occurrences_read_back_at_their_frames(rate, frames):
    seconds = [round(float(frame / rate), 3) for frame in frames]
    video = Video("v", "/v.mp4", [Occurrence("a", *seconds[:2], 0.9), Occurrence("a", *seconds[2:], 0.8)])
    for write, kind in ((as_edl, "cmx_3600"), (as_otio, "otio_json")):
        spans = [one.source_range for one in clips(write(video, Clock(float(rate)), "note"), kind, rate)]
        assert [time.value for one in spans for time in (one.start_time, one.end_time_exclusive())] == frames
        assert spans[0].start_time.rate == float(rate)


def test_each_concept_has_a_track_on_which_its_clips_lie_at_their_own_times():
    video = Video("v", None, [Occurrence("a", 1, 3, 0.9), Occurrence("b", 2, 4, 0.8), Occurrence("a", 5, 6, 0.7)])
    timeline = otio.adapters.read_from_string(as_otio(video, Clock(12), ""), "otio_json")
    starts = {
        one.name: [clip.range_in_parent().start_time.value for clip in one.find_clips()] for one in timeline.tracks
    }
    assert starts == {"a": [12, 60], "b": [24]}


@pytest.mark.parametrize(
    ("clock", "mode", "source"),
    [
        (Clock(float(FILM)), "NON-DROP", "00:09:59:10 00:10:59:08"),  # 600 s are 14,386 frames, of 24 a second
        (Clock(25), "NON-DROP", "00:10:00:00 00:11:00:00"),
        (Clock(float(NTSC)), "DROP", "00:10:00;00 00:10:59;28"),
        (Clock(29.9), "DROP", "00:10:00;00 00:10:59;28"),
        (Clock(25, "10:00:00:05"), "NON-DROP", "10:10:00:05 10:11:00:05"),
        (Clock(5, "nonsense"), "NON-DROP", "00:10:00:00 00:11:00:00"),
    ],
)
def test_an_edl_has_the_timecodes_that_an_editor_shows(clock, mode, source):
    text = as_edl(Video("v", None, [Occurrence("a", 600, 660, 0.9)]), clock, "")
    assert f"FCM: {mode} FRAME" in text and f"C        {source} 00:00:00" in text


def test_names_stay_text():
    flat = [re.sub("\n+|\u2028", " ", name) for name in NAMES]
    edl, timeline = clips(as_edl(ODD, Clock(), "note"), "cmx_3600"), clips(as_otio(ODD, Clock(), "note"), "otio_json")
    assert ([one.name for one in edl], [one.name for one in timeline]) == (flat, NAMES)
    assert {unquote(one.media_reference.target_url) for one in (*edl, *timeline)} == {f"file://{ODD.file}"}
    head, *cues, note = as_vtt(ODD, Clock(), "note").split("\n\n")
    times, texts = zip(*(cue.split("\n") for cue in cues), strict=True)
    assert (head, times[1], note) == ("WEBVTT", "00:00:01.000 --> 00:00:03.500", "NOTE note\n")
    assert [*map(html.unescape, texts)] == flat and not re.search("[<>]", "".join(texts))


def exported(path, texts):
    with SignedFolder(path, ".vtt") as folder:
        return [folder.add(item, f"{text}\n{SIGNATURE}") for item, text in texts.items()]


def contents(path):
    return {one.name: one.read_text().split("\n")[0] for one in path.iterdir()}


def test_every_id_gets_its_own_file_within_the_folder(tmp_path):
    ids = [
        "a",
        "A",
        "a/b",
        "a_b",
        "a\\b",
        "../a",
        "..",
        "/etc",
        "a\nb",
        "é",
        "e\u0301",
        "夜" * 200,
        "夜" * 201,
        "=x",
        "a.b",
    ]
    exported(tmp_path / "out", {item: str(at) for at, item in enumerate(ids)})
    found = contents(tmp_path / "out")
    assert sorted(map(int, found.values())) == [*range(len(ids))] and [*tmp_path.iterdir()] == [tmp_path / "out"]
    assert len({name.casefold() for name in found}) == len(ids) and not any(name[0] == "." for name in found)
    assert (found["a.vtt"], found["a_b.vtt"], found["a.b.vtt"]) == ("0", "3", "14")


def test_only_an_earlier_exports_unchanged_files_are_replaced_or_removed(tmp_path):
    exported(tmp_path, dict.fromkeys(["renewed", "gone", "edited", "edited and gone", "renamed"], "old"))
    for name in ("edited", "edited and gone"):
        (path := tmp_path / f"{name}.vtt").write_text(path.read_text().replace("old", "mine"))
    (tmp_path / "renamed.vtt").rename(tmp_path / "kept.vtt")
    (tmp_path / "own.vtt").write_text("mine")
    (tmp_path / "empty.vtt").touch()
    assert exported(tmp_path, dict.fromkeys(["renewed", "edited", "own", "empty"], "new")) == [True] + [False] * 3
    mine = dict.fromkeys(["edited.vtt", "edited and gone.vtt", "own.vtt"], "mine")
    assert contents(tmp_path) == mine | {"renewed.vtt": "new", "kept.vtt": "old", "empty.vtt": ""}


def test_an_export_that_fails_changes_nothing(tmp_path):
    exported(tmp_path, {"a": "old", "b": "old"})
    with pytest.raises(OSError, match="went away"), SignedFolder(tmp_path, ".vtt") as folder:
        folder.add("a", f"new\n{SIGNATURE}")
        raise OSError("the store went away")
    assert contents(tmp_path) == {"a.vtt": "old", "b.vtt": "old"}
