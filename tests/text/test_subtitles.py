import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from well_spark.text.concepts import Concept
from well_spark.text.matcher import Matcher
from well_spark.text.settings import TEXT_FIELDS, FieldWeights
from well_spark.text.subtitles import decoded, parse_subtitles
from well_spark.text.terms import concept_terms

ROLLING = """WEBVTT
Kind: captions

NOTE made by a machine

00:00.000 --> 00:02.990 align:start position:0%
 
my<00:00:01.000><c> dog</c>

00:02.990 --> 00:03.000
my dog
 

00:03.000 --> 00:05.000
my dog
eats<00:00:04.000><c> fish &amp; chips</c>

later
01:00:00.500 --> 01:00:02.000
<v Ann>eats fish &amp; chips
"""  # noqa: W293


def test_rolling_captions_say_each_line_once():
    assert parse_subtitles(ROLLING) == [(0, "my dog"), (3, "eats fish & chips"), (3600.5, "eats fish & chips")]


@given(
    st.lists(st.text("abc 12é", min_size=1).map(lambda text: " ".join(text.split()) or "7"), min_size=1),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
)
def test_either_format_with_any_line_end_gives_what_was_written(texts, end, is_srt):
    mark, lines = "," if is_srt else ".", ["\ufeff" + ("" if is_srt else "WEBVTT"), ""]
    for at, text in enumerate(texts):
        lines += [f"{at + 1}", f"00:{at:02}:01{mark}250 --> 00:{at:02}:09{mark}000", f"<i>{text}</i>", ""]
    assert parse_subtitles(end.join(lines)) == [(60 * at + 1.25, text) for at, text in enumerate(texts)]


@pytest.mark.parametrize(("content", "cues"), [("", []), ("WEBVTT\n", []), ("<html>Not found</html>", None)])
def test_no_cues_are_no_fault_but_another_format_is(content, cues):
    assert parse_subtitles(content) == cues


def test_a_mention_has_its_times_though_it_runs_into_the_next_cue():
    cues = [(1.0, "a hot"), (4.0, "dog, and then"), (9.0, "hot dogs")]
    speech = pa.array([[{"start": start, "text": text} for start, text in cues], None])
    texts = dict.fromkeys(TEXT_FIELDS, pa.nulls(2, pa.string())) | {"title": pa.array([None, "hot dog"])}
    matcher = Matcher(concept_terms([Concept("hot dog")], None), FieldWeights().model_dump())
    found = matcher.scan(pa.record_batch(texts | {"speech": speech}))["matches"].flatten().to_pylist()
    assert [(one["field"], one["times"]) for one in found] == [("speech", [1, 9]), ("title", [])]


@pytest.mark.parametrize(
    ("lines", "cues"),
    [
        (r"my\Ndog<br>and<BR />a\hcat", [(1, "my dog and a cat")]),
        ("<ruby>beach<rp>(</rp><rt>hama</rt><rp>)</rp></ruby> <ruby>sea<rt>umi</ruby>", [(1, "beach sea")]),
        ("HOME(8.1,47.2) 2024.05.01\nGPS(8.1,47.2,16) BAROMETER:12.5", []),
        ('<font size="28">FrameCnt: 1, DiffTime: 33ms\n[iso : 100] [color_md : default]</font>', []),
        ("home is where my GPS says", [(1, "home is where my GPS says")]),
    ],
)
def test_markup_and_instruments_are_not_said(lines, cues):
    assert parse_subtitles(f"1\n00:00:01,000 --> 00:00:02,000\n{lines}\n") == cues


def test_the_parts_of_a_stream_follow_their_clocks():
    part = "WEBVTT\nX-TIMESTAMP-MAP=LOCAL:01:00:00.000,MPEGTS:{}\n\n01:00:01.000 --> 01:00:02.000\n{}\n\n"
    assert parse_subtitles(part.format(900_000, "a") + part.format(1_440_000, "b")) == [(1, "a"), (7, "b")]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
def test_a_byte_order_mark_overrules_the_encoding(encoding):
    assert decoded("\ufeffcœur".encode(encoding), "cp1252") == "cœur"
