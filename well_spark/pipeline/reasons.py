"""Says in a user's terms why a stage ran."""

from well_spark.artefacts.job import Job
from well_spark.core.errors import some
from well_spark.stages.match.concepts import CONCEPTS, TERMS
from well_spark.stages.match.labels import LABELS

# By the stored name of an artefact or an input. A name that is not here, such as a config key, is shown as it is.
_DESCRIPTIONS = {
    "_work/answers": "the judge's labels",
    "_work/background": "the preprocessing or the negative sample",
    "_work/best": "the best-scored items",
    "_work/exclude": "the excluded items",
    "_work/files": "the media files",
    "_work/fits": "the detectors",
    "_work/marks": "the human labels",
    "_work/meanings": "the concepts' text embeddings",
    "_work/overlap": "the number of items with both features and metadata",
    "_work/picks": "the examples for the report",
    "_work/rows": "the projected features",
    "_work/topics": "the topic model",
    "answers": "the judge's answers",
    "assignments": "the assigned labels",
    "audit": "the audit of the labels",
    "candidates.bags": "the bags",
    "candidates.links": "the links",
    "columns of filters": "the metadata columns that filters use",
    "concepts": "the concepts",
    "concepts.path": "the concepts",
    "detectors": "the detectors",
    "detectors.path": "the stored detectors",
    "evaluation.json": "the evaluation",
    "exclude": "the excluded items",
    "extract": "the encoder or its settings",
    "features": "the features",
    "features.path": "the feature files",
    "history": "the training history",
    "human labels": "the human labels",
    "images": "the images in `pictures`",
    "items": "the items' metadata or matches",
    "judge's answers": "the judge's answers",
    "keyframes": "the keyframes",
    "labels": "the training labels",
    "media": "the media files",
    "metadata": "the metadata",
    "missing": "the suggested labels",
    "pictures": "the folder of pictures",
    "questions": "the questions for review",
    "scores": "the scores",
    "subtitles": "the subtitles or transcripts",
    "timelines": "the videos' timelines",
    "trusted": "the human labels",
    "truth": "the true labels",
    "WordNet": "WordNet",
}


def describe_change(job: Job, name: str) -> str:
    """`name` is that of an artefact, an input or a config key whose fingerprint has changed."""
    if name in (CONCEPTS.name, TERMS.name) and (change := _added_and_removed_concepts(job)):
        return change
    return f"{_DESCRIPTIONS.get(name, f'`{name}`')} changed"


def _added_and_removed_concepts(job: Job) -> str:
    """Compares the listed concepts with those of the stored labels, so it finds none once those are up to date."""
    now = {concept.name for concept in job.read(CONCEPTS)}
    if not (now and job.has(LABELS)):
        return ""
    before, changes = set(job.about(LABELS).concepts), []
    for names, verb in ((sorted(now - before), "added"), (sorted(before - now), "removed")):
        if len(names) == 1:
            changes.append(f"the concept {some(names)} was {verb}")
        elif names:
            changes.append(f"the concepts {some(names, 3)} were {verb}")
    return ", ".join(changes)
