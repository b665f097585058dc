"""Brings artefacts up to date. From what each declares follow its key, the order, what may be kept, and why it ran."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel

from well_spark.artefacts.job import Artefact, Build, Input, Job, Source
from well_spark.artefacts.updates import checkpoints_of
from well_spark.core.errors import InputError
from well_spark.core.formats import fingerprint
from well_spark.stages.incremental.changes import record
from well_spark.storage.manifest import Manifest


class Outcome(NamedTuple):
    stage: str
    manifest: Manifest
    why: list[str] | None  # None if it was current; empty if it is new


class Runner:
    def __init__(self, job: Job, artefacts: Sequence[Artefact[Any]], stages: Collection[str]) -> None:
        """Of all `artefacts`, it makes those of the given stages, and takes the others as they are."""
        self.job, self._artefacts, self._stages = job, artefacts, stages
        self._outcomes: dict[str, Outcome] = {}

    def run(self, stage: str) -> list[Outcome]:
        for artefact in (one for one in self._artefacts if one.stage == stage):
            if artefact.when(self.job):
                self.refresh(artefact, stage)
            elif self._is_behind(artefact.name) and not artefact.is_kept:  # it would be taken for current
                self.job.output.remove(artefact.name)
        return [outcome for outcome in self._outcomes.values() if outcome.stage == stage]

    def refresh(self, artefact: Artefact[Any], stage: str) -> None:
        if artefact.name in self._outcomes:
            return
        job, stage, output = self.job, artefact.stage or stage, self.job.output.home(artefact.name)
        needs = {
            one.name: key
            for one in artefact.sources
            if isinstance(one, Artefact)
            and (key := self._provide(one, stage, one in artefact.optional or one.may_lack))
        }
        stored, made_from = output.manifest(artefact.name), {"version": str(artefact.version)}
        for one in artefact.sources:
            for name, stamp in self._stamps(one).items():
                if isinstance(one, Input) or name not in artefact.tuning:
                    made_from[name] = fingerprint(made_from.get(name), stamp)
        assert not made_from.keys() & needs, "an input has the name of an artefact"
        then, now = stored.made_from | stored.needs if stored else {}, made_from | needs
        changed = sorted(name for name in then.keys() | now.keys() if then.get(name) != now.get(name))
        why = self._why(stored, changed, stage)
        if stored is None or why is not None:
            parts = {
                name
                for one in artefact.parts
                for name in ([one.name] if isinstance(one, Artefact) else self._stamps(one))
            }
            may_keep = not job.config.redo and parts.issuperset(changed)
            output.check_ours(artefact.name)
            keys = [key.split(".") for key in (*artefact.sources, *artefact.tuning) if isinstance(key, str)]
            build = Build(job, artefact, _only(job.config, keys), stored if may_keep else None, {*changed})
            made = Manifest(details=artefact.make(build).model_dump(mode="json"), made_from=made_from, needs=needs)
            made.key, made.retry, made.facts, made.notes = (
                build.key or fingerprint(now),
                build.retry,
                build.facts,
                build.notes,
            )
            if stored and stored.key != made.key and artefact.tracked and "version" not in changed:
                record(job, build, stored.key, made.key)
            if stored is None or stored.key != made.key:
                for figure in (one for one in self._artefacts if artefact.name in one.describes):
                    job.output.remove(figure.name)
            output.commit(build.draft, artefact.name, stored := made, build.replaces)
        output.remove(checkpoints_of(artefact))
        self._outcomes[artefact.name] = Outcome(stage, stored, why)

    def _provide(self, need: Artefact[Any], stage: str, is_optional: bool) -> str | None:
        """Its key, if it has a part in this job."""
        if not need.when(self.job):
            return None
        if need.stage is None or need.stage in self._stages:
            self.refresh(need, stage)
        elif is_optional and not self.job.has(need):
            return None
        elif self._is_behind(need.name, need.stage == "train"):
            # Yesterday's detectors may score today's items. Yesterday's scores must not pass for today's.
            if need.stage != "train":
                place = self.job.folder(need)
                raise InputError(f"{place} is out of date. Run `well-spark {need.stage}` first.")
            self.job.notes.append("The detectors are older than the items or labels. `well-spark train` renews them.")
        return self.job.manifest(need).key

    def _is_behind(self, name: str, deeply: bool = False) -> bool:
        """Whether something that it was made from has been replaced since."""
        manifest = self.job.output.manifest(name)
        return any(
            stored.key != key or (deeply and self._is_behind(need, deeply))
            for need, key in (manifest.needs.items() if manifest else ())
            if (stored := self.job.output.manifest(need))
        )

    def _stamps(self, source: Source) -> dict[str, object]:
        """Of an input, or of each key of a section."""
        if not isinstance(source, str):
            return {source.name: source.stamp(self.job.read(source))} if isinstance(source, Input) else {}
        value = _setting(self.job.config, source.split("."))
        return {f"{source}.{key}": one for key, one in value} if isinstance(value, BaseModel) else {source: value}

    def _why(self, stored: Manifest | None, changed: list[str], stage: str) -> list[str] | None:
        if stored is None:
            return []
        if self.job.config.redo:
            return ["`redo` is set"]
        if "version" in changed or (changed and stored.format_version != Manifest().format_version):
            return ["an earlier release made it"]
        # What this stage has made itself on the way has given its own reason.
        own = {name for name, outcome in self._outcomes.items() if outcome.stage == stage and outcome.why is not None}
        reasons = [f"`{name.removeprefix('_work/')}` changed" for name in changed if name not in own]
        return [*reasons, stored.retry] if stored.retry else reasons if changed else None


def _setting(section: Any, key: list[str]) -> Any:
    if isinstance(section, list):
        return [_setting(one, key) for one in section]
    return _setting(getattr(section, key[0]), key[1:]) if key and section is not None else section


def _only(section: Any, keys: list[list[str]]) -> Any:
    """A copy that lacks all other keys, so that reading one fails."""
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
