"""sync: sends MLflow what earlier runs could not."""

from well_spark.config.schema import Config
from well_spark.core.errors import RunError
from well_spark.pipeline.session import lazy_session
from well_spark.storage.lock import Lock
from well_spark.storage.output import Output
from well_spark.tracking.outbox import Outbox
from well_spark.tracking.sender import Sender


def sync(config: Config) -> str:
    with lazy_session(config) as session, Lock(root := session.at(config.output)) as lock:
        outbox = Outbox(Output(root, lock.check))
        count = len(outbox.waiting())
        if fault := Sender(outbox, config.mlflow).close():
            raise RunError(
                f"MLflow did not take everything ({fault}). It is kept: check `mlflow.tracking_uri`, "
                "or raise `mlflow.wait_seconds`, and try again."
            )
    return f"Sent {count} batches to MLflow." if count else "Nothing was waiting to be sent."
