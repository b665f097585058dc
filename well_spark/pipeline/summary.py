"""What a run did: `summary.json` for schedulers, and the closing lines for people."""

import shlex
from typing import Literal

from pydantic import BaseModel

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
    return ", ".join(f"{verdict}: {count:,.0f}" for verdict, count in counts.items() if count)


def _line(stage: str, facts: dict[str, float], is_measured: bool) -> str:
    """A stage's closing line. If the run `is_measured` against true labels, the estimated verdicts are left out."""
    count = {name: f"{value:,.0f}" for name, value in facts.items()}
    if stage == "match" and "labels" in count:
        return f"{count['labels']} labels" + (f" for {count['items']} items" if "items" in count else "")
    if stage == "extract":
        line = f"{count['keyframes']} keyframes from {count['media_rows']} files"
        return line + (f", {count['files_read']} of them new" if facts["files_read"] < facts["media_rows"] else "")
    if stage == "report":
        line = f"report.html, with {count['concepts']} concepts and {count['pictures']} pictures"
        found = count.get("items_with_pictures")
        return line + (f"; `pictures` has {found} of the {count['items']} items" if found else "")
    if stage == "pool":
        return f"{count['items']} items from {count['keyframes']} keyframes"
    if stage == "train":
        parts = [f"{count['detectors']} detectors from {count['training_items']} items"]
        if facts.get("from_meaning_alone"):
            parts.append(f"{count['from_meaning_alone']} are zero-shot, from their text embeddings alone")
        return "; ".join(filter(None, [*parts, "" if is_measured else _verdicts(facts)]))
    if stage == "score":
        line = f"{count['scores']} scores for {count['items']} items"
        if count.get("items_scored", count["items"]) != count["items"]:
            line += f", {count['items_scored']} of them scored anew"
        return line + (f", and {count['segments']} for their segments" if "segments" in count else "")
    if stage == "judge":
        return f"{count['answers']} model-labelled answers, {count['calls']} of them new"
    if stage == "evaluate":
        precisions = ", ".join(f"P@{k} {facts[f'p_at_{k}']:.3f}" for k in (3, 5, 10))
        ranking = f"mAP {facts['map']:.3f}, {precisions}, over {count['concepts']} concepts and {count['items']} items"
        tags = f"precision {facts['precision']:.3f}, recall {facts['recall']:.3f}, F1 {facts['f1']:.3f}"
        return f"{ranking}; their {count['tags']} tags have {tags}; {_verdicts(facts)}"
    if stage == "candidates":
        return f"{count['instances']} instances in {count['bags']} bags were given one of {count['classes']} labels"
    return f"{count['items']} items"


def _effort(stage: StageSummary) -> str:
    if not stage.ran:
        return "current"
    why = ", ".join(stage.why[:_MOST_REASONS]) + (", and more" if len(stage.why) > _MOST_REASONS else "")
    return f"{stage.seconds:.0f} s: {why}" if why else f"{stage.seconds:.0f} s"


def closing_lines(summary: Summary) -> list[str]:
    width = max(map(len, [*summary.stages, "results"])) + 2
    lines = [
        f"{name:<{width}}{_line(name, stage.facts, 'evaluate' in summary.stages)} ({_effort(stage)})"
        for name, stage in summary.stages.items()
    ]
    skipped = list(summary.skipped_concepts.items())
    lines += [f'{"skipped":<{width}}"{name}": {reason}' for name, reason in skipped[:_MOST_LISTED]]
    if len(skipped) > _MOST_LISTED:
        lines.append(f"{'skipped':<{width}}{len(skipped) - _MOST_LISTED:,} more, listed in {FILE}")
    if model := summary.registration:
        verb = "has" if model.has_alias else "does not get"
        lines.append(f"{'model':<{width}}version {model.version} {verb} the alias {model.alias}: {model.reason}")
    lines += [f"{'note':<{width}}{note}" for note in summary.notes]
    lines.append(f"{'results':<{width}}{summary.output}")
    if uri := summary.mlflow_uri:
        where = uri if uri.startswith(("http", "databricks")) else f"mlflow ui --backend-store-uri {shlex.quote(uri)}"
        lines.append(f"{'curves':<{width}}{where}")
    return lines
