"""Translates what earlier formats stored into the current format. No other module knows their fields.

Descriptions are upgraded as they are read, so an output opens without being written to. Each is replaced, in one commit
with its table, when its stage next runs.
"""

import hashlib
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from well_spark.core.formats import FORMAT_VERSION, arrays_in, check_format, fingerprint
from well_spark.learning.arrays import Floats
from well_spark.learning.label_model.counts import on_scale
from well_spark.learning.label_model.curve import NEVER
from well_spark.learning.label_model.model import Observed
from well_spark.learning.label_model.posterior import Posterior

Json = dict[str, Any]
OBSOLETE = ("_work/blocks", "_work/report.json")  # caches that nothing reads any more
_EARLIER = "of an earlier release"  # as a key, it differs from any that a stage gives
_FORMAT_1_DEFAULTS = {"keyframes": "interval", "max_keyframes": 64, "sound": False}


def upgrade_catalogue(stored: Json, path: object) -> Json:
    check_format(stored["format_version"], path)
    if stored["format_version"] >= 3:
        return stored
    features = _provenance(stored["features"])
    # Before format 3, a mention added a fixed number of standard deviations to the score.
    spreads = 0.45 if any(one.get("model") for one in features["kinds"]) else 1.5
    concepts = [one | {"named": spreads * one.get("spread", 0) * one["slope"]} for one in stored["concepts"]]
    return stored | {"format_version": FORMAT_VERSION, "features": features, "concepts": concepts, "rounds": False}


def upgrade_manifest(name: str, stored: Json | None, read: Callable[[str], bytes], path: object) -> Json | None:
    """Returns the manifest in the current format, or None if the artefact cannot be used.

    `stored` is None for a file, which had no manifest. `read` reads a file of the artefact's folder.
    """
    if stored is None:
        return {"format_version": 2, "key": _EARLIER, "needs": {"scores": _EARLIER}}
    check_format(version := stored["format_version"], path)
    if version >= 3:
        if name == "keyframes" and version == 3:
            stored["details"]["has_videos"] = bool(stored["facts"].get("timed_keyframes"))
        if stored["details"].pop("has_own_columns", False):
            stored["details"]["columns"] = None  # all of the metadata's
        return stored
    facts, old = stored["facts"], stored["details"]
    new = {"format_version": version, "key": _EARLIER, "facts": facts, "notes": stored["notes"], "details": facts | old}
    match name:
        case "keyframes" if "extraction" in old:
            new["details"] |= {"extraction": _extraction(old["extraction"]), "sound": old.get("sound")}
            new["details"]["has_sound"] = bool(facts.get("keyframes_with_sound"))
            new["made_from"] = {"version": "1"}  # the layout of its rows has not changed, so they are kept
            new["needs"] = {} if stored["key"] else {name: "unfinished"}  # a need that is never met makes it stale
        case "items":
            new["details"] = {"items_with_words": facts["items"]} | facts
        case "labels":
            new["details"]["concepts"] = dict.fromkeys(old["concepts"], _EARLIER)
        case "features":
            new["details"] |= {"provenance": _provenance(old["provenance"]), "is_timed": old.get("is_timed", False)}
        case "detectors":
            weights = hashlib.sha256(arrays_in(read("arrays.npz"))["weights"].tobytes()).hexdigest()
            new["key"] = fingerprint(json.loads(read("detectors.json")), weights)
            new["needs"] = {"_work/fits": old.get("content", "")}
        case "scores":
            new["needs"] = {"features": _EARLIER, "items": _EARLIER, "detectors": old["detectors"]}
        case "_work/background" if version == 2:
            new["key"] = stored["key"]
            new["details"] = {"population": facts["training_items"], "segments": old["segments"]}
        case "_work/meanings":
            new |= {"made_from": {"version": "1"}, "details": {"checksum": stored["key"]}}
        case "_work/before_marks":
            new["needs"] = {"_work/fits": stored["key"], "_work/background": old["sample"]}
        case "keyframes" | "_work/background":
            return None
    return new


def upgrade_bases(arrays: dict[str, Any], width: int, scores: Callable[[int, Floats], Floats]) -> dict[str, Any]:
    """Up to format 3, a row held a detector's weights before its human labels, followed by its calibration.

    `scores` gives the scores of the negative sample, from a concept's number and its weights with the bias.
    """
    if "rows" not in arrays:
        return arrays
    weights, facts = np.hsplit(arrays["rows"], [width + 1])
    observed, lines = [], []
    for at, (slope, intercept, _, matches, _, has_name, *_) in enumerate(facts.tolist()):
        sample_scores = scores(at, weights[at])
        one = Observed.of(sample_scores, np.ones((1, len(sample_scores))), matches, has_name)
        observed.append(one)
        lines.append(on_scale(slope * one.scale.spread, intercept + slope * one.scale.mean))
    found = {"posterior": Posterior.around(*np.transpose(lines)), "observed": [one.as_numbers() for one in observed]}
    return {"weights": weights, "is_visible": facts[:, 2] < NEVER} | {key: np.array(one) for key, one in found.items()}


def _provenance(stored: Json) -> Json:
    feature_sets = [
        one | {"is_audio": one.get("is_sound", False), "extraction": _extraction(one.get("extraction"))}
        for one in stored["kinds"]
    ]
    return stored | {"kinds": feature_sets}


def _extraction(stored: Json | None) -> Json | None:
    """Gives an extraction the properties that keep its keyframes valid.

    Format 1 read any model's first token as a class token, and had other defaults. Format 2 kept both for such outputs.
    Extractions from before `resized_once` and `size` lack those fields, and rightly read as not using them.
    """
    if stored and stored.get("reading", 1) == 1:
        return stored | {"first_token": True, "defaults": _FORMAT_1_DEFAULTS}
    return stored
