"""The class names in a label map: JSON, a Python dict, YAML, or TensorFlow's text protobuf."""

import json
import re
from typing import Any

import yaml

from well_spark.core.errors import InputError
from well_spark.text.names import counts_up

_KEYS = ("id2label", "label2id", "names", "categories", "classes", "labels")  # under which a larger file has them
_NAME_KEYS = ("display_name", "name", "label")
_PLACEHOLDER = re.compile(r"N/A|_+background_+|\?+|LABEL_\d+")
_OPENING = re.compile(r"""\s*(?:\w+\s*=\s*)?(\{|\[\s*(?:["'{\[]|$)|\[[^\]\n]*,.*\]\s*\Z|- +\w+: .*\n +\w+: )""", re.M)
_UNDER_KEY = re.compile(rf"^(?:{'|'.join(_KEYS)}):\s+(?:[\[{{]|\d+: |- +\w+: )|^nc: \d+\s*$", re.M)
_PAIR = re.compile(r"""\s*["']?(.+?)["']?\s*:\s*["']?(.+?)["']?[,;\s]*""")
_MOST_YAML = 2_000_000  # characters, since it is slow to parse


def label_map(text: str, where: str) -> list[str] | None:
    """Returns the names, or None if the text is no label map."""
    text = "\n".join(line for line in text.splitlines() if line.strip(",; \t") and not line.lstrip().startswith("#"))
    if re.match(r"\s*item\s*:?\s*\{", text):
        items = (
            re.findall(r"""(\w+)\s*:\s*(["'])(.*?)\2(?=[\s,}])""", item) for item in re.split(r"\bitem\s*:?\s*\{", text)
        )
        names = _names_in([{key: value for key, _, value in item} for item in items if item])
    elif (opening := _OPENING.match(text)) or _UNDER_KEY.search(text):
        names = _names_in(_parsed(text[opening.start(1) :] if opening else text, where))
    elif not (names := _numbered_pairs(text)):
        return None
    if not (names := [" ".join(name.split()) for name in names or () if not _PLACEHOLDER.fullmatch(name)]):
        raise InputError(
            f"{where}: this JSON, YAML or protobuf holds no class names that well-spark can find. Give a list of "
            'names or a map such as {"0": "dog"}, or write one concept a line, with a path such as "footwear > heels".'
        )
    return names


def _numbered_pairs(text: str) -> list[str] | None:
    """Lines such as "0: dog" or "dog: 0". The lines "747: jumbo" and "911: porsche" are names with aliases."""
    pairs = [_PAIR.fullmatch(line) if ":" in line and len(line) < 1000 else None for line in text.splitlines()]
    sides = [*zip(*(pair.groups() for pair in pairs if pair), strict=True)]
    if sides and sum(map(bool, pairs)) > max(1, len(pairs) - 2):  # one line may be a title
        return next(([*names] for numbers, names in (sides, sides[::-1]) if counts_up(numbers)), None)
    return None


def _parsed(text: str, where: str) -> Any:
    try:
        try:
            return json.loads(text, parse_int=str)
        except ValueError:
            if len(text) > _MOST_YAML:
                raise
            return yaml.load(text, yaml.BaseLoader)  # this loader makes only strings, lists and dicts
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise InputError(
            f"{where}: this looks like JSON or YAML, but cannot be read ({' '.join(str(error).split())[:150]}). "
            "Correct it, or write one concept a line."
        ) from None


def _names_in(value: Any) -> list[str] | None:
    if isinstance(value, dict):
        value = next((value[key] for key in _KEYS if isinstance(value.get(key), dict | list)), value)
    if isinstance(value, dict):
        if all(str(key).isdecimal() for key in value):
            value = [*value.values()]
        elif all(isinstance(one, str) and one.isdecimal() for one in value.values()):
            value = [*value]
        elif all(re.fullmatch(r"n\d{8}", str(key)) for key in value):
            value = [*value.values()]
    names = [*map(_name_of, value)] if isinstance(value, list) else []
    return [*filter(None, names)] if all(name is not None for name in names) else None


def _name_of(entry: Any) -> str | None:
    if isinstance(entry, dict):  # a nested tree is refused, since its children would be lost
        is_flat = not {"children", "subcategories", "subcategory"} & entry.keys()
        entry = next((entry[key] for key in _NAME_KEYS if key in entry and is_flat), None)
    elif isinstance(entry, list) and len(entry) == 2 and isinstance(entry[0], str):
        entry = entry[1] if re.fullmatch(r"n?\d+", entry[0]) else None
    return entry if isinstance(entry, str) else None
