"""Which answers to spot checks count, and what `export` then says."""

import numpy as np
import pytest

from well_spark.learning.label_model.cut import Cut
from well_spark.stages.score.answered import Check, answered
from well_spark.stages.score.precision import describe_precision


def draw(concepts, new=()):
    """A row for each letter. Those at the `new` places came with a later draw."""
    return [Check(str(at), name, at + 1, int(at in new)) for at, name in enumerate(concepts)]


def pairs(checks):
    return {check.pair for check in checks}


def test_the_first_rows_count_in_all_or_of_each_concept_and_a_stray_answer_does_not():
    drawn = draw("aaaaaaaab" * 30 + "c")
    assert answered(drawn, pairs(drawn[:40] + drawn[200:201])) == (answered(drawn, pairs(drawn[:40])).sample, [])
    assert {*answered(drawn, pairs(drawn[:40])).sample} == pairs(drawn[:40])
    each = pairs(check for name in "abc" for check in [one for one in drawn if one.concept == name][:10])
    sample, gaps = answered(drawn, each)
    assert ({*sample}, gaps) == (each, [])


def test_a_gap_ends_a_concepts_sample_and_is_named():
    drawn = draw("ab" * 100)
    sample, gaps = answered(drawn, pairs(drawn[:60]) - {drawn[40].pair})
    assert ({*sample}, gaps) == (pairs(drawn[:40] + drawn[41:60:2]), [])
    sample, (gap,) = answered(drawn, pairs(drawn[:60]) - {drawn[4].pair})
    assert {*sample} == pairs(drawn[1:60:2])
    assert '"a"' in gap and "spot check 5 has none" in gap and '"b"' not in gap


@pytest.mark.parametrize("precision", [0.12, 0.6, 0.8])
def test_a_list_of_known_positives_is_no_sample(precision):
    drawn = draw("abc" * 100)
    for rng in map(np.random.default_rng, range(20)):
        sample, gaps = answered(drawn, pairs(check for check in drawn if rng.random() < precision))
        assert gaps and not sample


def test_answers_outlast_a_few_new_tags_but_not_many_until_those_are_answered():
    drawn = draw("ab" * 100, new=[2, 50, 120])
    given = pairs(check for check in drawn[:60] if not check.since)
    assert ({*(found := answered(drawn, given)).sample}, found.gaps) == (given, [])

    drawn = draw("ab" * 100, new=range(36, 200, 6))
    given = pairs(check for check in drawn[:60] if not check.since)
    sample, (gap,) = answered(drawn, given)
    assert {*sample} == pairs(drawn[1:60:2])
    assert gap.startswith('The tags of "a" have changed')
    assert ({*(found := answered(drawn, pairs(drawn[:60]))).sample}, found.gaps) == (pairs(drawn[:60]), [])


def test_fewer_tags_keep_their_answers_and_a_new_concept_has_no_sample():
    drawn = draw("ab" * 100, new=[10, *range(80, 200)])  # the draw reaches further where tags have gone
    assert answered(drawn, pairs(drawn[:60]) - {drawn[10].pair}).gaps == []
    drawn = draw("abc" * 100, new=range(2, 300, 3))
    assert '"c"' in answered(drawn, pairs(check for check in drawn[:90] if not check.since)).gaps[0]


def test_only_a_persons_sample_of_all_concepts_is_called_measured():
    cut = Cut(np.zeros(2), (0.9, 0.94, 0.97), 50, 20)
    assert "94.0%" in describe_precision(cut, [], "Smol") and "measured by 50 spot checks" in describe_precision(
        cut, [], "Smol"
    )
    assert "measured" not in (said := describe_precision(cut, ["A gap."], None)) and "A gap. Answer the first" in said
    for answers in (0, 29):
        assert (
            "cannot be measured" in (said := describe_precision(cut._replace(answers=answers), [], "Smol"))
            and "%" not in said
        )
