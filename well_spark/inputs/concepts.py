"""The concept file."""

from well_spark.core.errors import InputError
from well_spark.inputs.rows import wrong_encoding
from well_spark.inputs.tables import no_files
from well_spark.storage.filesystem import StoragePath
from well_spark.text.concepts import Concept, parse_concepts

MAX_BYTES = 50_000_000


def read_concepts(path: StoragePath, encoding: str) -> list[Concept]:
    if not (contents := [file.path.read(MAX_BYTES + 1) for file in path.files()]):
        raise no_files(str(path), "concepts", path)
    if len(content := b"\n".join(contents)) > MAX_BYTES:
        raise InputError(f"{path}: a concept file is at most {MAX_BYTES:,} bytes. Is this a data file?")
    try:
        return parse_concepts(content.decode(encoding), str(path))
    except UnicodeError:
        raise wrong_encoding(path, "concepts", encoding) from None
