"""What a run did: `summary.json` for schedulers, and the closing lines for people."""

import shlex
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel

from well_spark.core.errors import plural
from well_spark.core.formats import FORMAT_VERSION
from well_spark.learning.label_model.verdicts import REMEDIES

FILE = "summary.json"
_MOST_LISTED, _MOST_REASONS = 10, 3


class StageSummary(BaseModel):
    ran: bool  # false where its output was current
    why: list[str]  # the reasons that it ran; empty on its first run
    seconds: float
    facts: dict[str, float]


class Registration(BaseModel):
    version: str
    alias: str
    has_alias: bool
    reason: str


class Summary(BaseModel):
    format_version: int = FORMAT_VERSION
    command: str
    output: str
    status: Literal["running", "finished", "failed"] = "running"
    exit_code: int | None = None
    error: str | None = None
    stages: dict[str, StageSummary] = {}
    skipped_concepts: dict[str, str] = {}
    notes: list[str] = []
    mlflow_uri: str | None = None
    mlflow_run_id: str | None = None
    mlflow_unsent: bool = False
    registration: Registration | None = None


def _verdicts(facts: dict[str, float]) -> str:
    counts = {verdict: facts.get(verdict.replace(" ", "_")) for verdict in REMEDIES}
    listed = ", ".join(f'{count:,.0f} "{verdict}"' for verdict, count in counts.items() if count)
    return listed and f"Verdicts: {listed}"


def _line(stage: str, facts: dict[str, float], ran: bool, is_measured: bool) -> str:
    """A stage's closing line. If the run `is_measured` against true labels, the estimated verdicts are left out."""
    count = {name: f"{value:,.0f}" for name, value in facts.items()}
    if stage == "match" and "labels" in count:
        return f"Found {count['labels']} labels" + (f" for {count['items']} items" if "items" in count else "")
    if stage == "extract":
        line = f"Took {count['keyframes']} keyframes from {count['media_rows']} files"
        return line + (f", {count['files_read']} of them new" if facts["files_read"] < facts["media_rows"] else "")
    if stage == "report":
        line = f"Wrote report.html, with {plural(facts['concepts'], 'concept')} and {count['pictures']} pictures"
        found = count.get("items_with_pictures")
        return line + (f". {found} of the {count['items']} items have a picture" if found else "")
    if stage == "pool":
        lacking = (
            f"{count[key]} have no {key.removeprefix('without_')}" for key in count if key.startswith("without_")
        )
        return "; ".join([f"Stored the features of {count['items']} items", *lacking])
    if stage == "train":
        kept = facts.get("detectors_reused", 0) if ran else 0
        parts = [f"Trained {plural(facts['detectors'] - kept, 'detector')} on {count['training_items']} items"]
        parts[0] += f", and kept {kept:,.0f} from the last run" if kept else ""
        if facts.get("from_meaning_alone"):
            parts.append(f"{count['from_meaning_alone']} had too few labels, and rest on the model alone")
        return ". ".join(filter(None, [*parts, "" if is_measured else _verdicts(facts)]))
    if stage == "score":
        scored = count.get("items_scored", count["items"])
        return f"Scored {count['items']} items" + (f", {scored} of them anew" if scored != count["items"] else "")
    if stage == "judge":
        return f"The judge gave {count['answers']} model-labelled answers, {count['calls']} of them new"
    if stage == "evaluate":
        tags = f"{facts['precision']:.0%} of the {count['tags']} tags are right, and they find {facts['recall']:.0%}"
        ranking = f"On {count['items']} items, the mean average precision (mAP) is {facts['map']:.3f}"
        if not facts["tags"]:
            return f"{ranking}. None of them gets a tag"
        return f"{ranking}. {tags} of the true ones. {_verdicts(facts)}"
    if stage == "candidates":
        return f"{count['instances']} instances in {count['bags']} bags were given one of {count['classes']} labels"
    return f"Read {count['items']} items"


def _effort(stage: StageSummary) -> str:
    if not stage.ran:
        return "up to date"
    why = ", ".join(stage.why[:_MOST_REASONS]) + (", and more" if len(stage.why) > _MOST_REASONS else "")
    return f"{stage.seconds:.0f} s: {why}" if why else f"{stage.seconds:.0f} s"


def _width(summary: Summary) -> int:
    return max(map(len, [*summary.stages, "results"])) + 2


def stage_lines(summary: Summary) -> list[str]:
    """What each stage did, and what the user should know of it."""
    width = _width(summary)
    lines = [
        f"{name:<{width}}{_line(name, stage.facts, stage.ran, 'evaluate' in summary.stages)} ({_effort(stage)})"
        for name, stage in summary.stages.items()
    ]
    skipped = list(summary.skipped_concepts.items())
    lines += [f'{"skipped":<{width}}"{name}": {reason}' for name, reason in skipped[:_MOST_LISTED]]
    if len(skipped) > _MOST_LISTED:
        lines.append(f"{'skipped':<{width}}{len(skipped) - _MOST_LISTED:,} more, listed in {FILE}")
    if model := summary.registration:
        verb = "has" if model.has_alias else "does not get"
        lines.append(f"{'model':<{width}}version {model.version} {verb} the alias {model.alias}: {model.reason}")
    return lines + [f"{'note':<{width}}{note}" for note in summary.notes]


def closing_lines(summary: Summary) -> list[str]:
    """Also says where the results are."""
    lines, width = stage_lines(summary), _width(summary)
    lines.append(f"{'results':<{width}}{summary.output}")
    if uri := summary.mlflow_uri:
        command = f"Run `mlflow ui --backend-store-uri {shlex.quote(uri)}` to see the learning curves."
        lines.append(f"{'mlflow':<{width}}{uri if uri.startswith(('http', 'databricks')) else command}")
    return lines + [f"{'next':<{width}}{advice}" for advice in _advice(summary)]


def _advice(summary: Summary) -> Iterator[str]:
    if "report" not in summary.stages:
        return
    yield f"Open {summary.output.rstrip('/')}/report.html, or write the tags with `well-spark export`."
    facts = {name: stage.facts for name, stage in summary.stages.items()}
    if facts.get("score", {}).get("spot_checks"):
        yield "Few tags may meet `export.precision` until you answer the spot checks in `well-spark review`."
    elif (verdicts := facts.get("evaluate") or facts.get("train", {})).get("needs_review") or verdicts.get("unknown"):
        yield "To improve the detectors, answer some questions in `well-spark review`."
