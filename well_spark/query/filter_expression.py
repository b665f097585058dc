"""Checks and evaluates the SQL condition of `--where`. It knows nothing of where the metadata is stored.

DuckDB evaluates the condition, in a sandbox that reaches no file, network or extension.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from well_spark.core.errors import InputError, some
from well_spark.dataframes.cluster import Batches, Step, rows_in
from well_spark.inputs.columns import OWN
from well_spark.storage.task_files import in_tables

MAX_CHARACTERS = 100_000
_BATCH_BYTES = 2**23
_CLASSES = (
    "BETWEEN",
    "CASE",
    "CAST",
    "COLLATE",
    "COLUMN_REF",
    "COMPARISON",
    "CONJUNCTION",
    "CONSTANT",
    "OPERATOR",
    "TYPE",
)
FUNCTIONS = """
    abs amount ceil contains date_part day ends_with floor hour len length like_escape list_value lower month nullif
    regexp_full_match regexp_matches replace round starts_with substr substring trim upper year
""".split()  # noqa: SIM905
# `amount` reads $1,299.50 and 1.299,50 €. It leaves $1.299 unread, which may be either.
_NUMBER = r"(?:\d+|\d{1,3}(?:,\d{3})+)(?:\.\d\d?)?|(?:\d+|\d{1,3}(?:[. ]\d{3})+),\d\d?"
_CURRENCY = r"[A-Z]{0,3}\p{Sc}|[A-Z]{3}"
_AMOUNT = rf"""
    CREATE MACRO bare(cell) AS
        regexp_replace(trim(cell::VARCHAR), '^(-?)(?:{_CURRENCY})\pZ*|\pZ*(?:{_CURRENCY})$', '\1');
    CREATE MACRO amount(cell) AS CASE WHEN regexp_full_match(bare(cell), '-?(?:{_NUMBER})') THEN
        regexp_replace(regexp_replace(bare(cell), '[.,](\d\d?)$', '_\1'), '[., ]', '', 'g')
            .replace('_', '.')::DOUBLE END
"""
_CURRENCY_OF = rf"""
    CASE WHEN try_cast(cell AS DOUBLE) IS NULL
        AND regexp_full_match(cell, '-?(?:{_CURRENCY})\pZ*-?\d[\d., ]*|-?\d[\d., ]*\pZ*(?:{_CURRENCY})')
    THEN regexp_extract(cell, '{_CURRENCY}') END
"""
_NUMERIC = re.compile(r"COMPARE_(LESS|GREATER|(NOT_)?BETWEEN).*|OPERATOR_CAST|[-+*/]|abs|ceil|floor|round")
# A column has the first type that all of its cells fit, or else is text.
_TYPES = {
    "HUGEINT": "regexp_full_match(cell, '[-+]?\\d{1,38}')",
    "DOUBLE": "try_cast(cell AS DOUBLE) IS NOT NULL",
    "BOOLEAN": "lower(cell) IN ('true', 'false')",
    "TIMESTAMP": "try_cast(cell AS TIMESTAMP) IS NOT NULL",
    # This one needs a single currency, and a filter that uses the column as a number. Its first test only saves time.
    "MONEY": r"CASE WHEN regexp_full_match(cell, '\d+(\.\d\d?)?') THEN true ELSE amount(cell) IS NOT NULL END",
}
_MISSING = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")  # these are null, except in a text column
_SETTINGS: dict[str, Any] = {"enable_external_access": False, "memory_limit": "1GB", "threads": 1}
_SETTINGS |= {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "lock_configuration": True}


@dataclass(frozen=True)
class Filter:
    text: str
    names: list[str]  # of the columns that it reads, in lower case
    as_numbers: set[str]  # those that it orders, casts or computes with

    @classmethod
    def parse(cls, text: str) -> "Filter":
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"The filter has more than {MAX_CHARACTERS:,} characters. Shorten it.")
        try:
            parsed, plain = (_parsed(f"SELECT 1 WHERE {one}\n") for one in (text, "true"))
            nodes = list(_nodes(parsed.pop("where_clause", None)))
        except (RecursionError, duckdb.Error) as error:
            raise _filter_error(
                text, "it is nested too deeply" if isinstance(error, RecursionError) else error
            ) from None
        del plain["where_clause"]
        if parsed != plain or ";" in re.sub("'[^']*'", "", text):
            raise _filter_error(text, parsed.get("error_message", "it is more than one condition"))
        for node in nodes:
            name = node.get("function_name")
            if not (node["class"] in _CLASSES or name in FUNCTIONS or (name and not re.search(r"\w", name))):
                raise _filter_error(text, f"{name or 'a ' + node['class'].lower()} is not allowed in it")
        return cls(text, sorted(_columns(nodes)), {name for node in nodes for name in _used_as_numbers(node)})

    def ids(self, take: Callable[[Step], Batches]) -> pa.Array:
        """Returns the ids that pass.

        `take` applies a step to batches of `id`, `problem` and the metadata's own columns. It is called twice: to infer
        the columns' types, and to evaluate the condition.
        """
        types, non_numbers, known = defaultdict[str, set[str]](lambda: {*_TYPES}), dict[str, str](), {"id"}
        currencies = defaultdict[str, set[str]](set)
        for row in rows_in(take(partial(_infer_types, self.names))):
            known.add(row["name"])
            types[row["name"].lower()] &= {*row["types"]}
            currencies[row["name"].lower()] |= {*(row["currencies"] or ())}
            non_numbers |= {row["name"]: row["no_number"]} if row["no_number"] else {}
        for name in self.names:
            if name not in self.as_numbers or len(currencies[name]) != 1:
                types[name].discard("MONEY")
            if name not in map(str.lower, known):
                raise InputError(
                    f'The filter names the column "{name}", and the metadata has only {some(sorted(known), 40)}. '
                    "Put 'single quotes' around a text, and \"double quotes\" around a name with spaces."
                )
        typed = {
            name: next((sql_type for sql_type in _TYPES if sql_type in types[name]), "VARCHAR") for name in self.names
        }
        typed |= {"id": "VARCHAR"} if "id" in typed else {}
        for name in sorted(self.as_numbers - {"id"}):
            # Three capitals beside digits may as well be a product's code, which is ordered as text.
            if typed[name] == "VARCHAR" and (signs := [one for one in sorted(currencies[name]) if not one.isalpha()]):
                cause = f"prices in {some(signs)}" if len(signs) > 1 else "prices and other text"
                raise InputError(
                    f'The column "{name}" holds {cause}, so it cannot be compared as it is. '
                    f'Write amount("{name}") < 50, which reads the number in each price, ignores its currency, '
                    "and passes over other cells."
                )
        try:
            kept = [batch["id"] for batch in take(partial(_passing_ids, self.text, typed))]
        except InputError as error:
            texts = [
                f' The column "{name}" is text, since it holds {cell[:40]!r}.'
                for name, cell in non_numbers.items()
                if typed[name.lower()] == "VARCHAR" and "VARCHAR" in str(error)
            ]
            remedy = " To pass over such cells, write try_cast(NAME AS DOUBLE)." * bool(texts)
            if "MONEY" in typed.values() and "convert string" in str(error):
                remedy += " Prices are compared as numbers: write 50, with no quotes and no currency."
            raise InputError(f"{error}{''.join(texts)}{remedy}") from None
        return pa.concat_arrays([pa.array([], pa.string()), *kept])


def _filter_error(text: str, cause: object) -> InputError:
    cause = re.sub(r"^\w+( Input)? Error: ", "", str(cause).splitlines()[0]).rstrip(".")[:300]
    return InputError(f"The filter \"{text[:200]}\": {cause}. Write it like: price < 500 AND brand = 'x'.")


def _engine() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config=_SETTINGS).execute(_AMOUNT)


def _parsed(sql: str) -> dict[str, Any]:
    with duckdb.connect(config=_SETTINGS) as engine:
        found = json.loads(engine.execute("SELECT json_serialize_sql(?::VARCHAR)", [sql]).fetchall()[0][0])
    return found["statements"][0]["node"] if len(found.get("statements", ())) == 1 else found


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict) and "class" in tree:
        yield tree
    for part in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(part)


def _columns(nodes: Iterable[dict[str, Any]]) -> set[str]:
    return {".".join(one["column_names"]).lower() for one in nodes if "column_names" in one}


def _used_as_numbers(node: dict[str, Any]) -> set[str]:
    """Returns the columns among a node's own operands, if it orders or casts them, or sets them beside a number."""
    operands = [node[name] for name in ("left", "right", "input", "lower", "upper", "child") if node.get(name)]
    operands += [*node.get("children", ()), *(one["expression"] for one in node.get("arguments", ()))]
    # DuckDB 1 and 2 describe a constant differently.
    kinds = {
        one["literal"]["kind"] if "literal" in one else one["value"]["type"]["id"]
        for one in operands
        if one["class"] == "CONSTANT"
    }
    equals_number = node["type"].startswith("COMPARE_") and kinds - {"VARCHAR", "STRING"}
    return (
        _columns(operands) if equals_number or _NUMERIC.fullmatch(node.get("function_name") or node["type"]) else set()
    )


def _joined(batches: Batches) -> Batches:
    """Each query takes milliseconds to plan, so small batches are joined."""
    for _, alike in groupby(batches, lambda batch: batch.schema):
        yield from (batch for table in in_tables(alike, _BATCH_BYTES) for batch in table.combine_chunks().to_batches())


def _cells(batch: pa.RecordBatch, names: list[str]) -> tuple[pa.Array, dict[str, pa.Array]]:
    """Returns the good rows' ids, and all of their columns' names, with the cells of those that are in `names`."""
    batch = batch.filter(batch["problem"].is_null())
    own = batch[OWN] if OWN in batch.schema.names else pa.nulls(len(batch), pa.map_(pa.string(), pa.string()))
    keys = own.keys.unique().to_pylist()
    return batch["id"], {key: pc.map_lookup(own, key, "first") if key.lower() in names else None for key in keys}


def _infer_types(names: list[str], batches: Batches) -> Batches:
    """Yields each column's `name`, the `types` that its cells fit, a cell that is no number, and their currencies."""
    texts = pa.list_(pa.string())
    schema = pa.schema({"name": pa.string(), "types": texts, "no_number": pa.string(), "currencies": texts})
    fits = ", ".join(f"coalesce(bool_and({test}), true)" for test in _TYPES.values())
    query = f"""
        SELECT {fits}, min(cell) FILTER (NOT {_TYPES["DOUBLE"]}), list(DISTINCT sign) FILTER (sign != '')
        FROM (SELECT cell, {_CURRENCY_OF} AS sign FROM cells WHERE lower(cell) NOT IN {_MISSING})
    """
    with _engine() as engine:
        for batch in _joined(batches):
            for name, cells in _cells(batch, names)[1].items():
                row: dict[str, Any] = {"name": name, "types": []}
                if cells is not None:
                    engine.register("cells", pa.table({"cell": pc.utf8_trim_whitespace(cells.unique())}))
                    *fit, row["no_number"], row["currencies"] = engine.sql(query).fetchall()[0]
                    row["types"] = [sql_type for sql_type, does in zip(_TYPES, fit, strict=True) if does]
                yield pa.RecordBatch.from_pylist([row], schema)


def _passing_ids(text: str, types: Mapping[str, str], batches: Batches) -> Batches:
    casts = ", ".join(
        (f"amount(c{at})" if sql_type == "MONEY" else f"try_cast(c{at} AS {sql_type})")
        + f' AS "{name.replace(chr(34), chr(34) * 2)}"'
        for at, (name, sql_type) in enumerate(types.items())
    )
    with _engine() as engine:
        for batch in _joined(batches):
            ids, found = _cells(batch, [*types])
            columns = {"id": ids}
            for at, (name, sql_type) in enumerate(types.items()):
                own = [ids] if name == "id" else [cells for key, cells in found.items() if key.lower() == name]
                cells = pc.utf8_trim_whitespace(pc.coalesce(*own, pa.nulls(len(ids), pa.string())))
                missing = pa.array(_MISSING[:1] if sql_type == "VARCHAR" else _MISSING)
                columns[f"c{at}"] = pc.if_else(pc.is_in(pc.utf8_lower(cells), missing), None, cells)
            engine.register("cells", pa.table(columns))
            try:
                result = engine.sql(f"SELECT ({text}\n) FROM (SELECT {casts or 1} FROM cells)").to_arrow_table()[0]
            except duckdb.Error as error:
                raise _filter_error(text, error) from None
            if result.type != pa.bool_():
                raise _filter_error(text, "it is not a condition")
            yield pa.record_batch({"id": ids.filter(np.asarray(result.fill_null(False)))})
