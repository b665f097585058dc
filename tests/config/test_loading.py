from pathlib import Path

import pytest

from well_spark.config.loading import load_config
from well_spark.core.errors import InputError
from well_spark.core.redaction import redact


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides):
        (tmp_path / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(tmp_path / "c.yaml", overrides)

    return load


def test_overrides_are_typed_and_reach_nested_keys(load):
    config = load(
        "output: o\ntruth: t.csv\nmetadata: m.csv",
        "train.c=1e-2",
        "seed=7",
        "truth=null",
        "metadata.encoding=Windows-1252",
        "spark.sql.shuffle.partitions=4",
        "compare.methods=[well, spl]",
        "concepts={discover: 5}",
    )
    assert (config.train.c, config.seed, config.truth, config.concepts.discover) == (0.01, 7, None, 5)
    assert (config.metadata.path, config.metadata.encoding) == ("m.csv", "cp1252")
    assert config.spark == {"spark.sql.shuffle.partitions": "4"}
    assert config.compare.methods == ["well", "spl"]


@pytest.mark.parametrize("name", ["007", "2026-01-31", "1e3", "no", "1_000", "12:30"])
def test_text_values_stay_as_typed(load, name):
    assert load(f"output: {name}").output == load("output: x", f"output={name}").output == name


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_loads(load, encoding):
    assert load("output: café\r\nmatch:\r\n  wordnet: False\r\ntrain:\r\n".encode(encoding)).output == "café"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ouput: o", "unknown key `ouput`. Did you mean `output`"),
        ("output: o\ntrain: {metod: well}", "unknown key `train.metod`. Did you mean `train.method`"),
        ("output: o\nfeatures: {pth: f}", "Did you mean `features.path`"),
        ("output: o\niterations: 3", "Did you mean `train.iterations`"),
        ("output: o\ntrain: {method: wel}", "`train.method` is 'wel': it should be 'well', 'batch'"),
        ("output: o\ntrain: well", "`train` is a section"),
        ("output: o\nspark: {master: local}", "`spark` is 'master'.*spark"),
        ("seed: 1", "`output` is missing"),
        ("output: o\noutput: p", "line 2: `output` is given twice"),
        ("output: o\nconcepts: {path: c, discover: 3}", "either path or discover"),
        ("output: o\n\tseed: 1", "line 2.*tabs"),
        ("output:\u00a0o\nseed: 1", "line 2.*non-breaking"),
        ("- a", "expected lines of `key: value`"),
        (b"output: caf\xe9", "not UTF-8"),
        ("a: " + "[" * 5000, "nested more than"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "more than 10,000"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_a_bad_config_names_its_cause(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("conf/*.yaml")), ids=lambda path: path.name)
def test_the_shipped_configs_load(path):
    assert load_config(path).output


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgresql://ann:p@ss/w@db:5432/runs", "postgresql://***@db:5432/runs"),
        ("see https://token@host/x and s3a://KEY:se/cret@bucket/a", "see https://***@host/x and s3a://***@bucket/a"),
        ("mysql://db/runs?user=ann&password=hush", "mysql://db/runs?user=ann&password=***"),
        ("hdfs://node:8020/users/1234@N00/a.csv", "hdfs://node:8020/users/1234@N00/a.csv"),
    ],
)
def test_credentials_are_redacted(text, expected):
    assert redact(text) == expected
