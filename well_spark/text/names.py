"""What the names of concepts hold beside words: a class list's ids, and a taxonomy's paths."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

_ID = re.compile(r"^(n\d{8}[\s,;]+|(\d+[,;])?/[a-z]/[a-z]{0,2}\d\w*[,;]|\d+[.),]\s+|\d+,(?=\D)|\d+ - (?=\D)|/[a-z]/)")
_NUMBERED = (
    re.compile(r"[(\[]?(?P<number>\d+)(?:\.0)?[-–\s.)\];,=_]+(?:\d{3}\.)?(?P<name>\D.*)"),  # "0 dog", "1 001.Albatross"
    re.compile(r"(?P<name>.*\D)[,;=]\s*(?P<number>\d+)"),
    re.compile(r"(?P<name>.*\D) (?P<number>\d+)"),
)


def name_key(name: str) -> str:
    """Returns a key that is equal for all spellings of one concept's name."""
    return unicodedata.normalize("NFC", " ".join(name.replace(">", " > ").split())).casefold()


def path_of(name: str) -> list[str]:
    """The parts of "footwear > heels", from the root down. A plain name has one."""
    return [part.strip() for part in name.split(">")]


def without_id(name: str) -> str:
    """For "n01443537 goldfish", "3. impala", "/m/011k07,Tortoise" and "/a/airport/indoor 3"."""
    if scene := re.fullmatch(r"/[a-z]/([^/,\d]+)(?:/(\D+))?(?: \d+)?", name):
        return f"{scene[1]} ({scene[2]})" if scene[2] else scene[1]
    return _ID.sub("", name)


def without_ids(names: Sequence[str]) -> list[str]:
    """Only the whole list tells the class number of "2 dog" from the name "2 doors"."""
    plain = [*map(without_id, names)]
    for pattern in _NUMBERED:
        found = [pattern.fullmatch(name) for name in plain]
        numbers = [one["number"] for one in found if one]
        distinct = {one["name"].casefold().removesuffix("s") for one in found if one}
        is_list = len(distinct) > max(1, 0.6 * len(names))
        # A number after a space is mostly part of the name, as in "Boeing 747", unless it counts the lines.
        if is_list and (pattern is not _NUMBERED[-1] or counts_up(numbers)):
            return [one["name"].strip(' "') if one else name for one, name in zip(found, plain, strict=True)]
    return plain


def counts_up(numbers: Sequence[str]) -> bool:
    """Whether these are distinct class numbers that begin at 0 or 1."""
    distinct = {number.lstrip("0") for number in numbers}
    return all(map(str.isdecimal, numbers)) and len(distinct) == len(numbers) and bool(distinct & {"", "1"})


def parents_of(names: Sequence[str], among: Iterable[str] | None = None) -> dict[str, str]:
    """Each concept's nearest ancestor that is listed too, or that is `among` some of the names."""
    if not any(">" in name for name in names):
        return {}
    kept = {*(names if among is None else among)}
    paths = {name: tuple(path_of(name_key(bare))) for name, bare in zip(names, without_ids(names), strict=True)}
    listed, parents = {path: name for name, path in paths.items() if name in kept}, {}
    for name, path in paths.items():
        above = (listed[path[:size]] for size in range(len(path) - 1, 0, -1) if path[:size] in listed)
        if name in kept and (parent := next(above, None)):
            parents[name] = parent
    return parents


def ancestors_of(parents: Mapping[str, str]) -> dict[str, list[str]]:
    """From the parent up, for each concept that has one."""
    found = {name: [parent] for name, parent in parents.items()}
    for line in found.values():
        while line[-1] in parents:
            line.append(parents[line[-1]])
    return found


def descendants_of(parents: Mapping[str, str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name, ancestors in ancestors_of(parents).items():
        for ancestor in ancestors:
            found[ancestor].append(name)
    return dict(found)
