"""Turns what went wrong into one message and an exit status."""

import re
import traceback
from typing import NamedTuple

from well_spark.core.errors import DECODER_ENDED, GPU_ENDED, GPU_FULL, InputError, RunError, raised_in_task
from well_spark.core.redaction import redact

DISK_FULL = "A disk is full. Free some space and run again: finished work is kept."
_REMEDIES = {
    "No space left on device": DISK_FULL,
    **{message: message for message in (GPU_FULL, GPU_ENDED, DECODER_ENDED)},
    "OutOfMemoryError": "Spark ran out of memory. Raise spark.driver.memory or spark.executor.memory.",
    "No module named 'well_spark'": "The executors lack well-spark. Ship it with --py-files or --archives.",
}

# How Arrow, Amazon's client and Hadoop report a store that is busy or out of reach.
_OUTAGE = re.compile(
    r"(?:AWS Error (?!ACCESS_DENIED|NO_SUCH|RESOURCE_NOT_FOUND)|Status Code: (?:429|5\d\d)|"
    r"\b(?:AWSServiceThrottled|BlockMissing|Connect|ConnectTimeout|NoRouteToHost|SocketTimeout)Exception).{0,300}"
)


class Failure(NamedTuple):
    status: int
    message: str


def explain(error: BaseException) -> Failure:
    if isinstance(error, KeyboardInterrupt):
        return Failure(1, "Stopped by a signal. Run the same command to go on from the finished work.")
    if isinstance(error, InputError) and (outage := _outage(error.__context__)):
        return outage
    if isinstance(error, InputError | RunError):
        return Failure(2 if isinstance(error, InputError) else 1, redact(str(error)))
    trace = "".join(traceback.format_exception(error))
    if in_task := raised_in_task(trace):
        return Failure(2, redact(str(in_task)))
    for sign, remedy in _REMEDIES.items():
        if sign in trace:
            return Failure(1, remedy)
    if outage := _outage(error):
        return outage
    unreadable = re.search(r"FAILED_READ_FILE.*?while reading file (\S+?)\.\s", trace)
    if unreadable and "/_work/" not in unreadable[1]:
        cause = re.findall(r"Caused by: (.*)", trace)[-1:] or ["no cause given"]
        message = f"{unreadable[1]}: Spark cannot read it ({cause[0][:300]}). Write or copy the file again."
        return Failure(2, redact(message))
    if refusal := re.search(r"^: (?:java\.(?:io|net|nio\.file)|org\.apache\.hadoop)\.\S+Exception: (.*)", trace, re.M):
        return Failure(1, redact(f"The file system failed: {refusal[1]}. Check that it is reachable and writable."))
    if isinstance(error, OSError):
        return Failure(1, redact(f"The file system failed: {error}. Check that it is reachable and writable."))
    # Java's frames bury the cause.
    return Failure(1, redact(re.sub(r"\n\s+(at |\.\.\. \d+ more).*", "", trace)))


def _outage(error: BaseException | None) -> Failure | None:
    """Recognises a store's outage, which makes a file look unreadable although the input is good."""
    found = None if isinstance(error, ValueError) or raised_in_task(str(error)) else _OUTAGE.search(str(error))
    return found and Failure(1, redact(f"A store or a host failed ({found[0]}). Run again once it answers."))
