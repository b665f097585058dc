"""Spark starts on first use, and a column cannot be made before. The tests' own session would hide that fault."""

import traceback

import pytest
from pyspark.sql.functions import builtin

from well_spark.artefacts.job import Build
from well_spark.inputs.managed import ManagedTable
from well_spark.storage.stores import Stores

STAGES = tuple(
    f"well_spark.{name}"
    for name in (
        "stages",
        "artefacts",
        "query",
        "evaluation.stage",
        "ui.report",
        "commands.check",
        "pipeline.takedown",
        "pipeline.migration",
        "candidates.stage",
        "candidates.instances",
    )
)


@pytest.fixture(scope="session", autouse=True)
def guarded_columns():
    """Any command, and any artefact, may be the first to need it."""
    started_by = {"use"}

    def check():
        if not started_by:
            callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
            assert not any(name.startswith(STAGES) for name in callers), "Spark may not have started yet"

    def after(action, function):
        def call(*arguments, **named):
            action()
            return function(*arguments, **named)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for owner, name, action in (
            (Stores, "__init__", started_by.clear),
            (Build, "__init__", lambda: started_by.discard("use")),
            (ManagedTable, "__init__", lambda: started_by.add("listing")),
            (builtin, "_get_jvm_function", check),
        ):
            patch.setattr(owner, name, after(action, getattr(owner, name)))
        patch.setattr(Stores, "spark", property(after(lambda: started_by.add("use"), Stores.spark.fget)))
        yield started_by


@pytest.fixture(autouse=True)
def no_column_before_spark(guarded_columns):
    """A test that makes no job is not held to what the last test's job did."""
    guarded_columns.add("use")
