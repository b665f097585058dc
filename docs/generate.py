"""Writes the reference pages that come from the code: python -m docs.generate"""

import argparse
import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from numpydoc.docscrape import NumpyDocString, Parameter
from pydantic import BaseModel
from pydantic.fields import FieldInfo

import well_spark
from well_spark import candidate_sets, cli, spark
from well_spark.config.loading import sections_in
from well_spark.config.schema import Config
from well_spark.config.sources import Source
from well_spark.core.provenance import EncodingSettings
from well_spark.learning.settings import CandidateSettings, TrainSettings
from well_spark.query.results import Results
from well_spark.spark.stage import settings_of
from well_spark.text.settings import MatchSettings

FOLDER = Path(__file__).with_name("reference")
METHODS = {
    "Detectors": "load save score probabilities",
    "MaximumMarginSet": "fit predict",
    "Results": "search moments explain diff tag duplicates",
    "WellClassifier": "fit decision_function predict_proba predict",
    "WellLearner": "fit decision_function predict_proba predict",
}
_SETTINGS = {
    "extract": EncodingSettings,
    "match": MatchSettings,
    "train": TrainSettings,
    "candidates": CandidateSettings,
}


def _line(text: Any) -> str:
    return " ".join((" ".join(text) if isinstance(text, list) else str(text)).replace("``", "`").split())


def commands() -> Iterator[str]:
    yield """# Commands

`well-spark COMMAND CONFIG.yaml` reads [a config](configuration.md). Any `KEY=VALUE` after it overrides a key,
as in `train.method=batch`, and `truth=null` removes one. `run` does every stage that is out of date.
Each stage is also a command, which works from what the earlier ones left in the output.
"""
    (parsers,) = (one.choices for one in cli.parser()._actions if isinstance(one, argparse._SubParsersAction))
    for name, parser in parsers.items():
        own = [one for one in parser._actions if one.dest not in ("help", "overrides")]
        usage = [f"[{one.metavar}]" if one.nargs == "?" else one.metavar for one in own if not one.option_strings]
        yield f"- **`{' '.join([name, *usage])}`**: {parser.description}"
        for one in (one for one in own if one.help):
            yield f"  - `{' '.join(filter(None, [*one.option_strings, one.metavar]))}`: {one.help}"


def _choices(kind: Any) -> list[str]:
    if get_origin(kind) is Literal:
        return [*get_args(kind)]
    return [] if get_origin(kind) in (dict, list) else [one for part in get_args(kind) for one in _choices(part)]


def _key(name: str, field: FieldInfo, more: str = "") -> str:
    default = "" if field.is_required() or field.default in (None, [], {}) else field.default
    default = default if isinstance(default, str) else json.dumps(default).replace('"', "")
    others = ", ".join(f"`{one}`" for one in _choices(field.annotation) if one != default)
    facts = [f"default `{default}`" * bool(default), others and f"{'or' if default else 'one of'} {others}", more]
    said = ", ".join(filter(None, facts))
    assert field.description, f"{name} needs a docstring"
    return f"- `{name}`{f' ({said})' if said else ''}: {_line(field.description)}"


def _keys(section: type[BaseModel], prefix: str) -> Iterator[str]:
    for name, field in section.model_fields.items():
        inner = next(sections_in(field.annotation), None)
        yield from (
            _keys(inner, f"{prefix}{name}.")
            if inner and not issubclass(inner, Source)
            else [_key(prefix + name, field)]
        )


def configuration() -> Iterator[str]:
    yield """# Configuration

[How it learns](../methods/well.md) explains the keys of `train`. A config is a YAML file,
such as [conf/example.yaml](../../conf/example.yaml).
It needs an `output`, `media` or `features`, and `concepts`, `labels` or `detectors`.
Without `media` or `features.model`, `concepts` also needs `metadata` or `subtitles`.
"""
    kinds = {name: next(sections_in(field.annotation), None) for name, field in Config.model_fields.items()}
    inputs = {name: kind for name, kind in kinds.items() if kind and issubclass(kind, Source)}
    yield from (_key(name, Config.model_fields[name]) for name, kind in kinds.items() if not kind)
    yield "\n## Inputs\n"
    yield from (_key(name, Config.model_fields[name]) for name in inputs)
    yield "\n`truth: truth.csv` is short for `truth: {path: truth.csv}`. The long form takes these keys:\n"
    for key in dict.fromkeys(key for kind in inputs.values() for key in kind.model_fields):
        having = [name for name, kind in inputs.items() if key in kind.model_fields]
        yield _key(key, inputs[having[0]].model_fields[key], "" if having[2:] else f"for `{'` and `'.join(having)}`")
    for name, kind in kinds.items():
        if kind and name not in inputs:
            yield from [f"\n## {name}\n", *_keys(kind, f"{name}.")]


def _entry(one: Parameter) -> str:
    kind = _line(one.type).replace("default=None", "").replace("default=", "default ")
    names = ", ".join(f"`{name}`" for name in one.name.split(", "))
    return f"- {names}{f' ({kind})' if kind else ''}{': ' * bool(one.desc)}{_line(one.desc)}"


def _parameters(owner: str, documented: list[Parameter], seen: dict[str, str]) -> Iterator[str]:
    """A Param is described once: with the config if it is a key there, or else with the first stage that has it."""
    left = {one.name: one for one in documented}
    for section, kind in _SETTINGS.items():
        if keys := [
            name for name, (_, text) in settings_of(kind).items() if name in left and left[name].desc == [text]
        ]:
            yield f"- `{'`, `'.join(keys)}`: as [in the config](configuration.md#{section})."
            left = {name: one for name, one in left.items() if name not in keys}
    entries = {name: _entry(one) for name, one in left.items()}
    yield from (entry for entry in entries.values() if entry not in seen)
    for stage in dict.fromkeys(seen[entry] for entry in entries.values() if entry in seen):
        repeated = [name for name, entry in entries.items() if seen.get(entry) == stage]
        yield f"- `{'`, `'.join(repeated)}`: as in [`{stage}`](#{stage.lower()})."
    seen.update({entry: owner for entry in entries.values() if entry not in seen})


def _describe(name: str, public: Any, level: int, seen: dict[str, str]) -> Iterator[str]:
    text = NumpyDocString(inspect.getdoc(public))
    arguments = [] if inspect.isclass(public) else [*inspect.signature(public).parameters.values()]
    listed = ", ".join(str(one.replace(annotation=one.empty)) for one in arguments if one.name != "self")
    yield f"\n{'#' * level} `{name}{f'({listed})' * (not inspect.isclass(public))}`\n"
    yield _line(text["Summary"] + text["Extended Summary"]) + "\n"
    yield from _parameters(name, text["Parameters"], seen if hasattr(public, "PARAMS") else {})
    for one in (one for one in text["Returns"] if one.type != "self"):
        yield f"\nReturns: {one.type}. {_line(one.desc)}".rstrip()
    for one in text["Raises"]:
        yield f"\nRaises: {one.type}. {_line(one.desc)}"
    if text["Attributes"]:
        yield from ["\nAttributes:\n", *map(_entry, text["Attributes"])]
    for block in filter(None, "\n".join(text["Examples"]).split("\n\n")):
        code = re.sub(r" *# doctest:.*", "", block)
        yield f"\n```pycon\n{code}\n```" if block.startswith(">>>") else f"\n{block}"
    for method in METHODS.get(name, "").split():
        yield from _describe(method, getattr(public, method), level + 1, seen)


def python() -> Iterator[str]:
    yield """# Python

These names are public, and other modules may move.
The examples use the demo's output, and a Spark session called `spark`."""
    seen = dict[str, str]()
    for module in (well_spark, spark, candidate_sets):
        yield f"\n## {module.__name__}"
        for name in sorted(module.__all__, key=lambda name: (name.startswith("Candidate"), name.endswith("Model"))):
            yield from _describe(name, getattr(module, name), 3, seen)
            yield from _describe("Results", Results, 3, seen) if name == "open" else ()


def pages() -> dict[Path, str]:
    return {
        FOLDER / f"{page.__name__}.md": re.sub(r"\n{3,}", "\n\n", "\n".join(page()))
        + "\n\n<!-- Generated by docs/generate.py -->\n"
        for page in (commands, configuration, python)
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
