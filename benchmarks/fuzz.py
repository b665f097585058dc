"""Feeds each parser random splices of valid input. Anything but a result or one message, or a slow one, is a fault.

python -m benchmarks.fuzz [SECONDS_EACH]
"""

import random
import sys
import time
from contextlib import suppress

import pyarrow as pa

from well_spark.core.errors import InputError
from well_spark.inputs.json_records import records_of
from well_spark.text.concepts import parse_concepts
from well_spark.text.matcher import Matcher
from well_spark.text.query import parse_free_query
from well_spark.text.subtitles import parse_subtitles
from well_spark.text.tag_lists import without_printing
from well_spark.text.terms import concept_terms
from well_spark.text.tokens import tokenise

SLOW = 2.0  # seconds
ODD = [
    *"\0\t\r\n \\'\"#&<>()[]{}:,;=-./0é犬⭐Ã\u2028\ufeff\u200d\u0301",
    "\\ud83d",
    "\\U000fffff",
    "&#99999999;",
    "9" * 5000,
]
PARSERS = {
    "concept files": (
        lambda text: Matcher(concept_terms(parse_concepts(text, ""), None), {"title": 1.0}),
        '# pets\n"dog: puppy, -hot dog, =a pet"\nn01443537 goldfish, Carassius\n3. crane (bird)\n'
        "/a/abbey/in 0\n1,/m/01k,Cat\n강아지",
    ),
    "queries": (
        lambda text: parse_free_query(text, ["dog", "salt and pepper", "3. a b, c (d)"]),
        'dog AND ("a b" OR NOT salt and pepper)',
    ),
    "subtitles": (
        parse_subtitles,
        "WEBVTT\n\nNOTE x\n\n1\n00:00:01,500 --> 00:02.000 align:start\n{\\an8}a<00:01.7><c> &amp; b</c>\n\n",
    ),
    "tag lists": (
        lambda text: (tokenise(without_printing(pa.array([text]))), list(records_of(text, "id"))),
        """[{"tag": "caf\\u00e9", "by": {"id": 1}}, u'hot' 'cafÃ©', "#CuteDog l'eau™ http://a.b\\nc"]""",
    ),
}


def mutated(text: str, rng: random.Random) -> str:
    for _ in range(rng.randrange(1, 8)):
        start = rng.randrange(len(text) + 1)
        end = start + rng.randrange(6)
        piece = rng.choice(["", rng.choice(ODD), text[start:end] * rng.choice([2, 2, 2, 30, 10_000]), text[:end]])
        text = (text[:start] + piece + text[end:])[:200_000]
    return text


def main(seconds: float) -> None:
    for name, (parse, valid) in PARSERS.items():
        rng, count, until = random.Random(0), 0, time.monotonic() + seconds
        while time.monotonic() < until:
            text, started, count = mutated(valid, rng), time.process_time(), count + 1
            try:
                with suppress(InputError):
                    parse(text)
                assert time.process_time() - started < SLOW, "too slow"
            except Exception:
                print(f"{name}, {len(text):,} characters: {text[:300]!r}")
                raise
        print(f"{name}: {count:,} inputs", flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 180)
