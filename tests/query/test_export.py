import pandas as pd

from tests.collection import NAMES, write_csv


def test_marks_overrule_the_detectors(trained, tmp_path):
    def exported(*overrides):
        assert trained.run("export", str(tmp_path / "tags.parquet"), *overrides) == 0
        return pd.read_parquet(tmp_path / "tags.parquet").set_index(["id", "concept"])["probability"].to_dict()

    before = exported()
    refuted, confirmed, disputed = list(before)[:3]
    missed = next((item, NAMES[0]) for item in trained.ids if (item, NAMES[0]) not in before)
    rows = [(*refuted, 0), (*confirmed, 1), (*disputed, 1), (*disputed, 0), (missed[0], missed[1].upper(), "yes")]
    human_labels = write_csv(
        tmp_path / "marks.csv", ("id", "concept", "label"), [*rows, ("nobody", NAMES[0], 1), ("1", "x", 1)]
    )
    del before[refuted], before[disputed]
    assert exported(f"trusted={human_labels}") == before | {confirmed: 1, missed: 1}
