"""Brings artefacts up to date. Their declared sources decide the order, what is stale, and why each was built."""

from collections.abc import Collection, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from pydantic import BaseModel

from well_spark.artefacts.job import Artefact, Build, Input, Job, Source
from well_spark.artefacts.updates import checkpoints_of
from well_spark.core.errors import InputError
from well_spark.core.formats import fingerprint
from well_spark.pipeline.reasons import describe_change
from well_spark.stages.incremental.changes import record
from well_spark.storage.manifest import Manifest


class Outcome(NamedTuple):
    stage: str
    manifest: Manifest
    why: list[str] | None  # None if it was current; empty if it is new


class Runner:
    def __init__(self, job: Job, artefacts: Sequence[Artefact[Any]], stages: Collection[str]) -> None:
        """It builds the `artefacts` that belong to the given `stages`, and takes the others as they are."""
        self.job, self._artefacts, self._stages = job, artefacts, stages
        self._outcomes: dict[str, Outcome] = {}
        self._removed: dict[str, Manifest | None] = {}  # of the reports on what this command has replaced
        # Cached, because the added concepts can no longer be told once the labels have been rebuilt.
        self._describe = cache(partial(describe_change, job))

    def run(self, stage: str) -> list[Outcome]:
        for artefact in (one for one in self._artefacts if one.stage == stage):
            if artefact.when(self.job):
                self.refresh(artefact, stage)
            elif self._is_stale(artefact.name) and not artefact.is_kept:  # it would be taken for current
                self.job.output.remove(artefact.name)
        return [outcome for outcome in self._outcomes.values() if outcome.stage == stage]

    def refresh(self, artefact: Artefact[Any], stage: str) -> None:
        if artefact.name in self._outcomes:
            return
        stage, output = artefact.stage or stage, self.job.output.home(artefact.name)
        needs = {}
        for source in artefact.sources:
            if isinstance(source, Artefact):
                is_optional = source in artefact.optional or source.may_lack
                if key := self._provide(source, stage, is_optional):
                    needs[source.name] = key
        stored, made_from = output.manifest(artefact.name), self._fingerprints(artefact)
        assert not made_from.keys() & needs, "an input has the name of an artefact"
        last = stored or self._removed.get(artefact.name)
        then, now = last.made_from | last.needs if last else {}, made_from | needs
        changed = sorted(name for name in then.keys() | now.keys() if then.get(name) != now.get(name))
        why = self._why(last, changed) or (None if stored else [])
        if stored is None or why is not None:
            stored = self._build(artefact, stored, changed, made_from, needs)
        output.remove(checkpoints_of(artefact))
        self._outcomes[artefact.name] = Outcome(stage, stored, why)

    def _build(
        self,
        artefact: Artefact[Any],
        stored: Manifest | None,
        changed: list[str],
        made_from: dict[str, str],
        needs: dict[str, str],
    ) -> Manifest:
        """Builds and commits an artefact, incrementally if nothing but its `parts` have changed."""
        job, output = self.job, self.job.output.home(artefact.name)
        output.check_ours(artefact.name)
        parts = {one.name for one in artefact.parts if isinstance(one, Artefact)}
        parts |= {name for one in artefact.parts for name in self._stamps(one)}
        is_incremental = not job.config.redo and parts.issuperset(changed)
        keys = [key.split(".") for key in (*artefact.sources, *artefact.tuning) if isinstance(key, str)]
        build = Build(job, artefact, _only(job.config, keys), stored if is_incremental else None, {*changed})
        made = Manifest(details=artefact.make(build).model_dump(mode="json"), made_from=made_from, needs=needs)
        made.key = build.key or fingerprint(made_from | needs)
        made.retry, made.facts, made.notes = build.retry, build.facts, build.notes
        if stored is None or stored.key != made.key:
            if stored and artefact.tracked and "version" not in changed:
                record(job, build, stored.key, made.key)
            for figure in (one for one in self._artefacts if artefact.name in one.describes):
                self._removed.setdefault(figure.name, job.output.manifest(figure.name))
                job.output.remove(figure.name)
        output.commit(build.draft, artefact.name, made, build.replaces)
        return made

    def _fingerprints(self, artefact: Artefact[Any]) -> dict[str, str]:
        """The fingerprint of each input and config key that the artefact is made from."""
        made_from = {"version": str(artefact.version)}
        for source in artefact.sources:
            for name, stamp in self._stamps(source).items():
                if isinstance(source, Input) or name not in artefact.tuning:
                    made_from[name] = fingerprint(made_from.get(name), stamp)
        return made_from

    def _provide(self, need: Artefact[Any], stage: str, is_optional: bool) -> str | None:
        """Brings a source up to date if this command may, and returns its key, or None if the job does not use it."""
        if not need.when(self.job):
            return None
        if need.stage is None or need.stage in self._stages:
            self.refresh(need, stage)
        elif is_optional and not self.job.has(need):
            return None
        elif self._is_stale(need.name, need.stage == "train"):
            # Yesterday's detectors may score today's items. Yesterday's scores must not pass for today's.
            if need.stage != "train":
                raise InputError(f"{self.job.folder(need)} is out of date. Run `well-spark {need.stage}` first.")
            self.job.notes.append("The detectors are older than the items or labels. `well-spark train` updates them.")
        return self.job.manifest(need).key

    def _is_stale(self, name: str, deeply: bool = False) -> bool:
        """Whether something that it was made from has been replaced since."""
        manifest = self.job.output.manifest(name)
        return any(
            stored.key != key or (deeply and self._is_stale(need, deeply))
            for need, key in (manifest.needs.items() if manifest else ())
            if (stored := self.job.output.manifest(need))
        )

    def _stamps(self, source: Source) -> dict[str, object]:
        """The stamp of an input, or the value of each config key in a section. An artefact has none."""
        if not isinstance(source, str):
            return {source.name: source.stamp(self.job.read(source))} if isinstance(source, Input) else {}
        value = _setting(self.job.config, source.split("."))
        return {f"{source}.{key}": one for key, one in value} if isinstance(value, BaseModel) else {source: value}

    def _why(self, stored: Manifest | None, changed: list[str]) -> list[str] | None:
        """The reasons to build an artefact, as in `Outcome.why`."""
        if stored is None:
            return []
        if self.job.config.redo:
            return ["`redo` is set"]
        if "version" in changed or (changed and stored.format_version != Manifest().format_version):
            return ["the stored results are from an earlier release"]
        reasons = []
        for name in changed:
            # A source that this command has rebuilt passes its own reasons on: they name what the user changed.
            source = self._outcomes.get(name)
            reasons += source.why if source and source.why else [self._describe(name)]
        if stored.retry:
            reasons.append(stored.retry)
        return [*dict.fromkeys(reasons)] or None


def _setting(section: Any, key: list[str]) -> Any:
    if isinstance(section, list):
        return [_setting(one, key) for one in section]
    return _setting(getattr(section, key[0]), key[1:]) if key and section is not None else section


def _only(section: Any, keys: list[list[str]]) -> Any:
    """A copy of the config with only these keys, so that reading an undeclared key fails."""
    if isinstance(section, list):
        return [_only(one, keys) for one in section]
    if section is None or [] in keys:
        return section
    view = section.model_copy()
    for name, value in section:
        if below := [key[1:] for key in keys if key[0] == name]:
            vars(view)[name] = _only(value, below)
        else:
            del vars(view)[name]
    return view
