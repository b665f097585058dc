"""Empties the outbox in the background."""

import threading
from concurrent.futures import Future
from contextlib import nullcontext

from well_spark.config.schema import MlflowConfig
from well_spark.tracking.outbox import Outbox, discard, open_message
from well_spark.tracking.store import Refusal, Store, one_line

_RETRY_SECONDS = 30


class Sender:
    def __init__(self, outbox: Outbox, config: MlflowConfig) -> None:
        self.outbox, self._config = outbox, config
        self.store: Store | None = None
        self.last_run_id: str | None = None
        self._wanted, self._closed = threading.Event(), False
        self._next_try: Future[str | None] = Future()
        self._fault: str | None = None
        self._timeout = config.wait_seconds
        threading.Thread(target=self._work, daemon=True).start()

    def wake(self) -> None:
        if not self._fault:  # else the next retry is soon enough
            self._wanted.set()

    def drain(self) -> str | None:
        """Waits a bounded time for one more try. Returns the reason if any message is still unsent."""
        outcome = self._next_try
        self._wanted.set()
        try:
            return outcome.result(self._timeout)
        except TimeoutError:
            self._timeout = 0  # a server that is this slow is not waited for twice
            return f"not done within {self._config.wait_seconds:g} seconds"

    def close(self) -> str | None:
        fault, self._closed = self.drain(), True
        self._wanted.set()
        return fault

    def _work(self) -> None:
        while not self._closed:
            self._wanted.clear()
            outcome, self._next_try = self._next_try, Future()
            try:
                self._fault = self._send()
            except Exception as error:  # whatever is wrong with MLflow, the run's results do not depend on it
                self._fault = one_line(error)
            outcome.set_result(self._fault)
            self._wanted.wait(_RETRY_SECONDS if self._fault else None)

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
                    refused[message.run.token] = one_line(error)
                    continue
            if self._closed:  # the output is no longer ours to change
                break
            discard(path)
        return next(iter(refused.values()), None)
