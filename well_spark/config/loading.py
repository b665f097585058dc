"""From a YAML file and KEY=VALUE overrides to a checked config."""

import typing
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from well_spark.config.schema import Config
from well_spark.core.errors import InputError, nearest

MAX_BYTES = 1_000_000
MAX_DEPTH = 10
MAX_VALUES = 10_000


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to convert, because `007` and `2026-01-31` are valid folder names."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_config(path: str | Path, overrides: Sequence[str] = ()) -> Config:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a YAML config.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: a config is at most {MAX_BYTES:,} bytes. Is this a data file?")
    values = _parse(content, str(path)) or {}
    if not isinstance(values, dict):
        raise InputError(f"{path}: expected lines of `key: value`, such as `output: out/run`.")
    for override in overrides:
        _override(values, override)
    try:
        return Config.model_validate(_without_blanks(values))
    except ValidationError as error:
        # A mistyped key also leaves the right one missing, and is the cause.
        first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise InputError(f"{path}: {_explain(first)}") from None


def _parse(content: bytes | str, source: str) -> Any:
    try:
        depth = 0
        for event in yaml.parse(content, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(f"{source}: nested more than {MAX_DEPTH} levels deep. No key needs that.")
        root = yaml.compose(content, _Loader)
        pending = [root] if root else []
        for _ in range(MAX_VALUES):  # aliases can multiply a small file
            if not pending:
                return yaml.load(content, _Loader)
            node = pending.pop()
            if isinstance(node, yaml.MappingNode):
                pending += [value for _, value in node.value]
            elif isinstance(node, yaml.SequenceNode):
                pending += node.value
        raise InputError(f"{source}: holds more than {MAX_VALUES:,} values. Remove repeated aliases.")
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(
            f"{source}{line}: {error.problem}. Use plain spaces, not tabs or non-breaking ones, "
            "and quote values that hold `: ` or `*`."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{source}: not UTF-8 text. Save the config as UTF-8.") from None


def _override(values: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals or not key:
        raise InputError(f'"{override}" is no override. Write KEY=VALUE, such as train.method=batch.')
    # Spark's own keys hold dots.
    *sections, last = ["spark", key] if key.startswith("spark.") else key.split(".")
    for section in sections:
        current = values.get(section)
        if isinstance(current, list):
            raise InputError(f"{override}: `{section}` is a list. Override it whole: {section}='[...]'.")
        if not isinstance(current, dict):
            values[section] = {"path": current} if current and last != "path" else {}
        values = values[section]
    structured = text.startswith(("{", "[")) or text in ("", "null")
    values[last] = _parse(text, override) if structured else text


def _without_blanks(value: Any) -> Any:
    """Drops the keys that have no value, so that they take their defaults: `truth=null` removes the truth."""
    if not isinstance(value, dict):
        return value
    return {key: _without_blanks(inner) for key, inner in value.items() if inner is not None}


def sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from sections_in(argument)


def config_keys(model: type[BaseModel] = Config, prefix: str = "") -> Iterator[str]:
    """Yields all keys in dotted form, including those of sections."""
    for name, field in model.model_fields.items():
        yield prefix + name
        for inner in sections_in(field.annotation):
            yield from config_keys(inner, f"{prefix}{name}.")


def _explain(error: ErrorDetails) -> str:
    parts = [part for part in error["loc"] if isinstance(part, str)]
    key, known = ".".join(parts), list(config_keys())
    if error["type"] == "extra_forbidden":
        section = key.removesuffix(parts[-1])
        siblings = {name.removeprefix(section) for name in known if name.startswith(section)}
        misplaced = [name for name in known if name.endswith("." + parts[-1])]
        guess = misplaced[0] if len(misplaced) == 1 else section + nearest(parts[-1], sorted(siblings))
        return f"unknown key `{key}`. Did you mean `{guess}`?"
    while key and key not in known:  # pydantic appends the branch of a union
        key = key.rpartition(".")[0]
    if error["type"] == "missing":
        return f"`{key}` is missing. Add it."
    if error["type"] == "model_type":
        return f"`{key}` is a section. Give it keys, as in `{key}: {{key: value}}`."
    cause = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if not key:
        return f"{cause}."
    given = "" if isinstance(error["input"], dict) else f" is {error['input']!r}"
    return f"`{key}`{given}: {cause}."
