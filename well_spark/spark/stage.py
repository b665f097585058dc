"""What makes a `pyspark.ml` stage of ours: Params from typed settings, and saving through any session."""

import inspect
import json
import re
import time
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import pyarrow as pa
from pydantic import BaseModel
from pyspark.ml.param import Param, Params
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter

from well_spark.core.errors import InputError, nearest, validated
from well_spark.core.formats import FORMAT_VERSION, Files, check_format
from well_spark.dataframes.cluster import from_arrow

ID = {"idCol": ("id", "names each item")}
SPLIT = {"splitCol": ("split", "if this column is there, items whose split is test take no part in fitting")}
SEED = {"seed": (0, "the same seed and items give the same model")}
FEATURES = {"featuresCol": ("features", "arrays of numbers, or ML vectors")}
MATCHED = {
    "labelsCol": ("web_labels", "each item's web labels: structs with a concept and a score, or concepts' names"),
    "wordsCol": ("web_words", "each item's words, between spaces"),
}
PROVENANCE = "well_spark.features"  # in the metadata of a `MediaEncoder`'s column
_PART_BYTES = 2**22


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def settings_of(kind: type[BaseModel]) -> dict[str, tuple[Any, str]]:
    """A Param for each key of a config's section."""
    defaults = kind.model_construct().model_dump()
    purposes = {name: " ".join(str(field.description).split()) for name, field in kind.model_fields.items()}
    return {_camel(name): (defaults.get(name), purpose) for name, purpose in purposes.items()}


class Stage(Params, MLReadable, MLWritable):
    """Each of a subclass's `PARAMS` becomes a Param with a keyword, a getter, a setter and a docstring entry."""

    PARAMS: ClassVar[Mapping[str, tuple[Any, str]]] = {}  # each one's default and purpose

    def __init_subclass__(cls) -> None:
        cls.__module__ = "well_spark.spark"  # saved stages name their class, so this is where it must stay
        summary, rest = re.split(r"(?=\n(?:Attributes|Examples)\n)|\Z", inspect.cleandoc(cls.__doc__ or ""), maxsplit=1)
        listed = "".join(
            f"{name} : default={default!r}\n    {purpose}\n" for name, (default, purpose) in cls.PARAMS.items()
        )
        heading = "" if "\nParameters\n" in summary else "\nParameters\n----------\n"
        cls.__doc__ = f"{summary}{heading}{listed}{rest}"
        for name, (_, purpose) in cls.PARAMS.items():
            title = name[0].upper() + name[1:]
            setattr(cls, name, Param(Params._dummy(), name, purpose))
            setattr(cls, f"get{title}", lambda self, name=name: self.getOrDefault(name))
            setattr(cls, f"set{title}", lambda self, value, name=name: self.setParams(**{name: value}))

    def __init__(self, **values: Any) -> None:
        super().__init__()
        self._setDefault(**{name: default for name, (default, _) in self.PARAMS.items()})
        self.setParams(**values)

    def setParams(self, **values: Any) -> Self:
        for name in values.keys() - self.PARAMS.keys():
            raise InputError(f"{type(self).__name__} has no `{name}`. Did you mean `{nearest(name, self.PARAMS)}`?")
        return self._set(**values)

    def _value(self, name: str) -> Any:
        return self.getOrDefault(name)

    def _settings(self, kind: Any) -> Any:
        return validated(
            kind, {name: self._value(_camel(name)) for name in kind.model_fields if _camel(name) in self.PARAMS}
        )

    def _to_files(self) -> Files:
        """All that it has learned."""
        return {}

    def _from_files(self, files: Files, place: str) -> None:
        pass

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader:
        return _Reader(cls)


class _Writer(MLWriter):
    """Spark's own writer of Params needs the JVM to overwrite, which Connect lacks."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self._stage = stage

    def save(self, path: str) -> None:
        stage, spark = self._stage, self.sparkSession
        metadata = {
            "class": f"{type(stage).__module__}.{type(stage).__name__}",
            "format_version": FORMAT_VERSION,
            "timestamp": int(time.time() * 1000),
            "sparkVersion": spark.version,
            "uid": stage.uid,
            "paramMap": {param.name: value for param, value in stage.extractParamMap().items()},
            "defaultParamMap": {},
        }
        described = pa.table({"value": [json.dumps(metadata, default=lambda value: value.tolist())]})
        parts = [
            {"name": name, "start": start, "content": content[start : start + _PART_BYTES]}
            for name, content in stage._to_files().items()
            for start in range(0, len(content), _PART_BYTES)
        ]
        mode = "overwrite" if self.shouldOverwrite else "error"
        if parts:
            from_arrow(spark, pa.Table.from_pylist(parts)).coalesce(1).write.mode(mode).parquet(f"{path}/data")
        from_arrow(spark, described).coalesce(1).write.mode(mode).text(f"{path}/metadata")


class _Reader(MLReader):
    def __init__(self, kind: type[Stage]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> Stage:
        metadata = json.loads(self.sparkSession.read.text(f"{path}/metadata").collect()[0][0])
        if not metadata["class"].endswith(f".{self._kind.__name__}"):
            raise InputError(f"{path} holds a {metadata['class']}. Load it with that class.")
        check_format(metadata["format_version"], path)
        stage = self._kind(**metadata["paramMap"])._resetUid(metadata["uid"])
        if self._kind._to_files is not Stage._to_files:
            files: dict[str, list[bytes]] = {}
            for name, _, content in sorted(self.sparkSession.read.parquet(f"{path}/data").collect()):
                files.setdefault(name, []).append(content)
            stage._from_files({name: b"".join(parts) for name, parts in files.items()}, str(path))
        return stage
