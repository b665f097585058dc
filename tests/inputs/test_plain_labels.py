"""The driver reads a file of human labels as Spark does, or leaves it to Spark."""

import pytest

from tests.collection import rows_of
from well_spark.pipeline.runner import Runner
from well_spark.stages.ingest import pairs

HEAD = "id,concept,label,review_action,review_precedence\n"
PLAIN = HEAD + "007,Dog,1,a,\nb c,rock & roll,0,,\r\n\n007,Dog,1,b,\nné,footwear > heels,1,,\ngone,Dog,1,,\n"
ODD = [" x,Dog,1,,", "'-x,Dog,1,,", 'x,"Dog",1,,', "x,Dog,yes,,", "x,Dog,1", ",Dog,1,,", "x,Dog,1,,2", HEAD]


@pytest.fixture
def stored(make_job, tmp_path):
    def read(text):
        (tmp_path / "t.csv").write_text(text, newline="")
        (tmp_path / "x.csv").write_text("id\ngone\n")
        job = make_job(trusted=str(tmp_path / "t.csv"), exclude=str(tmp_path / "x.csv"), redo=True)
        Runner(job, (), ()).refresh(pairs.HUMAN_LABELS, "train")
        made = job.manifest(pairs.HUMAN_LABELS)
        return (
            made.details,
            made.facts,
            rows_of(tmp_path / "out/_work/marks", "id", "concept", "label", "pair_hash", "is_check"),
        )

    return read


def test_a_plain_file_gives_what_spark_gives(stored, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(pairs, "load_pairs")
        here = stored(PLAIN)
    monkeypatch.setattr(pairs, "plain_labels", lambda *_: None)
    assert stored(PLAIN) == here and len(here[2]) == 3


@pytest.mark.parametrize("line", ODD)
def test_anything_else_is_left_to_spark(make_job, tmp_path, line):
    (tmp_path / "t.csv").write_text(PLAIN + line)
    source, files = make_job(trusted=str(tmp_path / "t.csv")).read(pairs.FILES[pairs.TRUSTED])
    assert pairs.plain_labels(files, source) is None
