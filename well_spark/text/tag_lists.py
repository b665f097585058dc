"""Lists of tags as programs print them: ['hot' 'dog'], or [{"tag": "dog", "date": "2020"}], or one on each line."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_PRINTED = r"""^\s*(array|c|set)?[(\[{][\s(\[{]*[ub]?['"]"""
_QUOTED = r"""'((?:[^'\\]|\\.)*+)'(\s*:)?|"((?:[^"\\]|\\.)*+)"(\s*:)?"""
_PART = re.compile(rf"{_QUOTED}|([{{}}])", re.S)
_LITERAL = re.compile(rf"(?is)[ub]?(?:{_QUOTED})|\b(?:array|c|set|dtype=\w*|true|false|null|none|nan|\d+e)\b")
_NAMING = ("tag", "name", "raw", "_content", "text", "title", "label", "term", "keyword", "description", "value")


def without_printing(tags: pa.Array) -> pa.Array:
    """Gives each list as tags between commas."""
    printed = pc.match_substring_regex(tags, _PRINTED).fill_null(False)
    if printed.true_count:
        tags = pc.replace_with_mask(tags, printed, pa.array(map(_joined, tags.filter(printed).to_pylist()), tags.type))
    # One look at all the bytes is far quicker than a regex for each row.
    if (data := tags.buffers()[-1]) and np.frombuffer(data, np.uint8).min() < ord(" "):
        tags = pc.replace_substring_regex(tags, r"\s*[\n\r\t]\s*", ", ")
    return tags


def _joined(printed: str) -> str:
    """An object gives the value under a key that names it, else all its texts, else its keys."""
    keys: list[list[str]] = [[]]  # of each open object; the first stands for the list
    texts: list[dict[str, list[str]]] = [{}]
    if re.search(r"[^\W\d]", _LITERAL.sub("", printed)):
        return printed  # a word is not quoted, as in PostgreSQL's lists, or a quote is never closed
    for part in _PART.finditer(printed):
        text = part[1] if part[1] is not None else part[3]
        if part[2] or part[4]:
            keys[-1].append(text)
        elif text is not None:
            texts[-1].setdefault(keys[-1][-1].lower() if keys[-1] else "", []).append(text)
        elif part[5] == "{":
            keys.append([])
            texts.append({})
        elif part[5] == "}" and keys[1:]:
            own, found = keys.pop(), texts.pop()
            all_texts = [one for each in found.values() for one in each]
            named = next((found[key] for key in _NAMING if key in found), all_texts)
            texts[-1].setdefault(keys[-1][-1].lower() if keys[-1] else "", []).extend(named or own)
    return printed if keys[1:] else ", ".join(one for each in texts[0].values() for one in each)
