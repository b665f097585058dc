"""The parts of the log odds, on generated detectors with pictures, motion and sound."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

from well_spark.core.provenance import Extraction, FeatureSet, Provenance, Sampling
from well_spark.learning.groups import Group, Lines
from well_spark.learning.preprocessing.feature_sets import fit_feature_sets
from well_spark.learning.preprocessing.relations import Relations
from well_spark.learning.preprocessing.step import OwnWords, Preprocessing, ReferenceWords, ZeroShotHead
from well_spark.learning.video.bags import Bags, starts_of
from well_spark.model.contributions import PARTS, contributions
from well_spark.model.decisions import Items, decide
from well_spark.model.detectors import Catalogue, ConceptRecord, Detectors

NAMES, COLOURS = ["dog", "cat", "red", "green", "blue"], slice(2, 5)
SETS = {"pictures": slice(0, 6), "sound": slice(6, 10), "motion": slice(10, 15)}
KINDS = [
    FeatureSet(width=6, model="a"),
    FeatureSet(width=4, is_audio=True),
    FeatureSet(width=5, model="b", extraction=Extraction(checksum="", sampling=Sampling(), frames=8)),
]


def normal(rng, *shape):
    return rng.normal(size=shape).astype("f4")


def generated(peak, zero_shot=True, related=False):
    rng = np.random.default_rng(0)
    projection = fit_feature_sets(sample := normal(rng, 200, 15) + 1, None, [6, 4, 5], 4, 0)
    head = ZeroShotHead.fit(sample, projection.edges, ReferenceWords([0, 2], normal(rng, 9, 11))) if zero_shot else None
    wide = int(projection.blocks[-1])
    layers = [normal(rng, wide + 3, 2)]
    relations = Relations(NAMES[:2], projection, normal(rng, 2, wide), layers, np.ones((1, 2))) if related else None
    width = Preprocessing(projection, head, relations=relations).apply(sample).shape[1]
    facts = {"matches": 1, "precision": None, "c": 1, "stopped_at": 0, "threshold": 0.1, "peak": peak}
    alone, grouped = {"slope": 2, "intercept": -1, "named": 3, "unnamed": -0.5}, {"slope": 1, "intercept": 0}
    records = [ConceptRecord(name=name, **facts, **alone) for name in NAMES[:2]]
    records += [ConceptRecord(name=name, **facts, **grouped, group="colour") for name in NAMES[COLOURS]]
    features, members = Provenance(kinds=KINDS, pooling="mean"), {"colour": NAMES[COLOURS]}
    lines, mentions = Lines(normal(rng, 6, width), normal(rng, 6)), np.tile(np.float32([2, -0.3]), (6, 1))
    return Detectors(
        Catalogue(method="well", features=features, concepts=records, skipped={}, groups=members),
        projection,
        normal(rng, 5, width),
        normal(rng, 5),
        head,
        OwnWords([["park"], ["lead"]], normal(rng, 2, width)),
        relations,
        groups=[Group(NAMES[COLOURS], lines, mentions, np.full(6, peak or 0, "f4"))],
    )


def videos(detectors, sizes, only=SETS):
    raw = np.full((sum(sizes), 15), np.nan, "f4")
    for name in only:
        raw[:, SETS[name]] = normal(np.random.default_rng(1), *raw.shape)[:, SETS[name]]
    return detectors.project(Bags(raw, starts_of(np.array(sizes)), np.zeros((len(raw), 2), "f4")))


def naming(*names):
    return pa.array([[{"concept": name, "score": 1.0, "matcher": "exact"}] if name else [] for name in names])


def parts_of(detectors, items):
    """Each part as a matrix of items by concepts."""
    item, concept = np.divmod(np.arange(5 * len(items.rows.sizes)), 5)
    return dict(zip(PARTS, contributions(detectors, items, item, concept).parts.T.reshape(7, -1, 5), strict=True))


@pytest.mark.parametrize("peak", [None, 0.6, 1.0])
@pytest.mark.parametrize(("zero_shot", "related"), [(False, False), (True, False), (True, True)])
def test_the_parts_add_up_and_only_a_group_has_a_part_of_other_concepts(peak, zero_shot, related):
    detectors = generated(peak, zero_shot, related)
    words, matches = pa.array(["a dog in the park", "", None, "red lead"]), naming("dog", None, None, "red")
    items = Items(videos(detectors, [1, 7, 3, 4]), words=words, matches=matches)
    parts, found, silent = parts_of(detectors, items), decide(detectors, items), decide(detectors, Items(items.rows))
    np.testing.assert_allclose(expit(sum(parts.values())), found.probability_with_text, atol=1e-5)
    np.testing.assert_allclose(parts["other_concepts"][:, :2], 0, atol=1e-4)
    np.testing.assert_allclose(parts["text"][:, :2], (found.log_odds - silent.log_odds)[:, :2], atol=1e-4)
    assert parts["other_concepts"][:, COLOURS].all() and not parts["text"][1:3].any()
    np.testing.assert_allclose(parts["base"], parts["base"][[0] * 4])


@pytest.mark.parametrize("name", SETS)
def test_a_modality_adds_what_it_changes_and_one_that_is_lacking_adds_nothing(name):
    detectors = generated(0.6)
    alone, without = (Items(videos(detectors, [1, 5], only)) for only in ([name], []))
    parts, average = parts_of(detectors, alone), decide(detectors, without).log_odds
    np.testing.assert_allclose(parts["base"], average, atol=1e-4)
    np.testing.assert_allclose(parts[name][:, :2], (decide(detectors, alone).log_odds - average)[:, :2], atol=1e-4)
    assert parts[name].all() and not any(parts[other].any() for other in SETS if other != name)


def test_a_rivals_evidence_counts_against_a_member_and_not_as_its_own():
    detectors = generated(None)
    (group,) = detectors.groups
    is_red = np.arange(6)[:, None] % 3 == 0
    lines = Lines(group.lines.weights * is_red, group.lines.bias + 3)  # only red looks at the features
    detectors = replace(detectors, groups=[replace(group, lines=lines, mentions=group.mentions * [1, 0])])
    rows = videos(detectors, [1]).take(np.zeros(2, int))
    parts = parts_of(detectors, Items(rows, words=pa.array(["red", "green"]), matches=naming("red", "green")))
    red, green = ({name: part[:, at] for name, part in parts.items()} for at in (2, 3))
    assert red["text"][0] > 0 == red["text"][1] and red["other_concepts"][1] < -0.1
    assert red["other_concepts"][0] == pytest.approx(0, abs=1e-5) and not green["pictures"].any()


def test_pairs_come_in_the_order_asked_and_a_human_label_settles_its_group():
    detectors = generated(0.6)
    said = [[], [{"concept": name, "label": name == "red", "is_check": False} for name in ("red", "dog")]]
    items = Items(videos(detectors, [2, 3]), human_labels=pa.array(said))
    item, concept = np.array([(1, 3), (0, 4), (1, 0), (1, 2), (0, 1)]).T
    found, parts = contributions(detectors, items, item, concept)
    assert parts[:, -1].tolist() == [-np.inf, 0, -np.inf, np.inf, 0]
    for probabilities in (expit(parts.sum(axis=1)), found.probability_with_text):
        np.testing.assert_allclose(probabilities, decide(detectors, items).probability_with_text[item, concept], 1e-5)
