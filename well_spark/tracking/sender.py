"""Empties the outbox in the background."""

import threading
from contextlib import nullcontext

from well_spark.config.schema import MlflowConfig
from well_spark.tracking.outbox import Outbox, discard, open_message
from well_spark.tracking.store import Refusal, Store, in_brief

_RETRY_SECONDS = 30


class Sender:
    def __init__(self, outbox: Outbox, config: MlflowConfig) -> None:
        self.outbox, self._config = outbox, config
        self.store: Store | None = None
        self.last_run_id: str | None = None
        self._changed = threading.Condition()
        self._asked, self._answered = 1, 0  # requests to send, and how many of them a finished try covers
        self._hurry = self._closed = False
        self._fault: str | None = None
        self._patience = config.wait_seconds
        threading.Thread(target=self._work, daemon=True).start()

    def wake(self) -> None:
        with self._changed:
            self._asked += 1
            self._changed.notify_all()

    def drain(self) -> str | None:
        """Waits a bounded time for one more try. Returns why something is left, if it is."""
        with self._changed:
            self._hurry = True
            self.wake()
            if self._changed.wait_for(lambda: self._answered == self._asked, self._patience):
                return self._fault
            self._patience = 0  # a server that is this slow is not waited for twice
            return f"not done within {self._config.wait_seconds:g} seconds"

    def close(self) -> str | None:
        fault = self.drain()
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        return fault

    def _work(self) -> None:
        while True:
            with self._changed:
                if self._fault:
                    self._changed.wait_for(lambda: self._hurry or self._closed, _RETRY_SECONDS)
                else:
                    self._changed.wait_for(lambda: self._asked > self._answered or self._closed)
                if self._closed:
                    return
                asked, self._hurry = self._asked, False
            try:
                fault = self._send()
            except Exception as error:  # whatever is wrong with MLflow, the run's results do not depend on it
                fault = in_brief(error)
            with self._changed:
                self._answered, self._fault = asked, fault
                self._changed.notify_all()

    def _send(self) -> str | None:
        """A run that MLflow refuses, as for a deleted experiment, does not hold up the others."""
        refused: dict[str, str] = {}
        for path in self.outbox.waiting():
            self.store = self.store or Store(self._config)
            if (message := open_message(path)).run.token in refused:
                continue
            with (path / "artifacts").locally() if (path / "artifacts").exists() else nullcontext() as artifacts:
                try:
                    self.last_run_id = self.store.deliver(message, artifacts)
                except Refusal as error:
                    refused[message.run.token] = in_brief(error)
                    continue
            if self._closed:  # the output is no longer ours to change
                break
            discard(path)
        return next(iter(refused.values()), None)
