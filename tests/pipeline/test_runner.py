import pytest

from well_spark.artefacts.job import Artefact, Input, Nothing
from well_spark.core.errors import InputError
from well_spark.pipeline.runner import Runner

DAY = Input("day", lambda job: job.config.mlflow.run_name)


def writing(read=lambda job: None):
    def make(job):
        (job.draft / "_value").write(repr((read(job), job.earlier)).encode())
        return Nothing()

    return make


FIRST = Artefact("first", "one", writing(lambda job: job.config.seed), Nothing, ("seed",), (DAY,), ("train.block_mb",))
SECOND = Artefact("second", "two", writing(lambda job: job.about(FIRST)), Nothing, (FIRST, "score"))


@pytest.fixture
def run(make_job):
    """Why each artefact was made."""

    def run(stages=("one", "two"), artefacts=(FIRST, SECOND), **keys):
        runner = Runner(make_job(**keys), artefacts, stages)
        return [outcome.why for stage in stages for outcome in runner.run(stage)]

    return run


def test_only_what_a_change_reaches_is_made_and_it_says_why(run):
    assert run() == [[], []]
    assert run() == run(train={"block_mb": 1, "c": 1}) == [None, None]
    assert run(score={"min_score": 0}) == [None, ["`score.min_score` changed"]]
    assert run(score={"min_score": 0}, seed=1) == [["`seed` changed"], ["`seed` changed"]]
    run(["one"], seed=2)
    assert run(["two"], score={"min_score": 0}) == [["`first` changed"]]


def test_a_report_that_is_removed_with_what_it_describes_says_why_it_is_made_again(run):
    artefacts = FIRST, Artefact("report", "two", writing(), Nothing, (FIRST,), describes=("first",))
    assert run(artefacts=artefacts) == [[], []]
    assert run(artefacts=artefacts, seed=1) == [["`seed` changed"], ["`seed` changed"]]


def test_what_is_there_is_offered_only_if_nothing_but_parts_changed(run, tmp_path):
    def is_offered(**keys):
        run(**keys)
        return "Nothing" in (tmp_path / "out/first/_value").read_text()

    tuesday = {"mlflow": {"run_name": "tuesday"}}
    assert [is_offered(), is_offered(**tuesday), is_offered(seed=1), is_offered(seed=1, redo=True)] == [0, 1, 0, 0]


def test_an_input_counts_though_a_tuning_key_has_its_name(run):
    named = Artefact(
        "named", "one", writing(), Nothing, (Input("seed", lambda job: job.config.seed),), tuning=("seed",)
    )
    assert [run(["one"], [named], seed=seed) for seed in (0, 1)] == [[[]], [["`seed` changed"]]]


def test_a_stage_alone_refuses_what_is_out_of_date(run):
    third = Artefact("third", "three", writing(), Nothing, (SECOND,))
    run()
    run(["one"], seed=1)
    with pytest.raises(InputError, match="Run `well-spark two` first"):
        run(["three"], (FIRST, SECOND, third))


@pytest.mark.parametrize(
    "read",
    [
        lambda job: job.config.train.c,
        lambda job: job.config.pool,
        lambda job: job.folder(SECOND),
        lambda job: job.read(DAY),
        lambda job: job.output,
    ],
)
def test_what_is_not_declared_cannot_be_read(run, read, tmp_path):
    with pytest.raises((AssertionError, AttributeError)):
        run(["one"], [Artefact("sly", "one", writing(read), Nothing, ("seed", "train.share"))])
    assert not (tmp_path / "out/sly").exists()
