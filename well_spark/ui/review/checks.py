"""The spot checks that a run drew, and what their answers say so far."""

from collections.abc import Mapping, Sequence
from typing import Any

from scipy.special import betaincinv

from well_spark.artefacts.job import Job
from well_spark.dataframes.cluster import rows_in
from well_spark.inputs.trusted_file import Pair
from well_spark.learning.label_model.cut import FEWEST_ANSWERS
from well_spark.stages.ingest.pairs import HUMAN_LABELS
from well_spark.stages.judge.answers import Answer
from well_spark.stages.score.spot_checks import Draw, stored_checks
from well_spark.storage.tables import read_whole
from well_spark.text.concepts import name_key


class SpotChecks:
    def __init__(self, job: Job) -> None:
        self._draw = Draw.of(job)
        self.drawn = {one.pair: one.rank for one in self._draw.checks}
        self.asked = {one.pair for one in stored_checks(job)}
        if self.asked and job.has(HUMAN_LABELS):
            rows = rows_in(read_whole(job.folder(HUMAN_LABELS), ["id", "concept", "is_check"]))
            self.asked |= {(row["id"], name_key(row["concept"])) for row in rows if row["is_check"]}

    def for_training(self, human_labels: Mapping[Pair, bool]) -> dict[Pair, bool]:
        return {pair: label for pair, label in human_labels.items() if pair not in self.asked}

    def tally(self, human_labels: Mapping[Pair, bool], judged: Mapping[Pair, Answer]) -> dict[str, Any]:
        """Measures the precision by people's answers alone and, if a judge has answered others, with those."""
        (own, gaps), both = self._draw.by_people(human_labels), self._draw.with_judge(human_labels, judged)
        known = [human_labels[pair] if pair in human_labels else bool(judged[pair].label) for pair in both]
        by_judge = sum(pair not in human_labels for pair in both)
        return {
            "drawn": len(self.drawn),
            "answered": sum(pair in human_labels for pair in self.drawn),
            "first_open": next((rank for pair, rank in self.drawn.items() if pair not in human_labels), None),
            "fewest": FEWEST_ANSWERS,
            "gaps": gaps if self.drawn else [],
            "people": _precision([human_labels[pair] for pair in own]) if own else None,
            "with_judge": _precision(known) | {"judged": by_judge} if by_judge else None,
        }


def _precision(answers: Sequence[bool]) -> dict[str, Any]:
    """Returns the share of right tags, with Jeffreys' 80% interval."""
    right, count = sum(answers), len(answers)
    low, high = betaincinv(right + 0.5, count - right + 0.5, [0.1, 0.9]).tolist()
    return {"right": right, "answers": count, "interval": (low * (right > 0), right / count, max(high, right / count))}
