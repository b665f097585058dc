"""Tables that grow by one batch for each set of new input files, so that a daily run does only its own."""

from collections.abc import Callable, Sequence

from well_spark.formats import fingerprint
from well_spark.storage.filesystem import InputFile, Place
from well_spark.storage.manifest import MANIFEST, Manifest, Origin
from well_spark.storage.output import Output

Summarise = Callable[[list[Place], list[Manifest]], Manifest]


class BatchedTable:
    """A table of `batch=KEY` folders. Each batch records the files that it was made from."""

    def __init__(self, output: Output, name: str, settings: str, files: Sequence[InputFile]) -> None:
        self._output, self._name, self._settings = output, name, settings
        self._files = {fingerprint(file.stamp): file for file in files}
        self.key = fingerprint(settings, sorted(self._files))
        output.check_ours(name)
        self.kept = {} if output.redo and not output.current(name, self.key) else self._current_batches()

    def _current_batches(self) -> dict[str, Manifest]:
        names = [path.name for path in (self._output.root / self._name).children() if path.has_files()]
        batches = {name: self._output.require(f"{self._name}/{name}") for name in names if "=" in name}
        unchanged = all(
            batch.details["settings"] == self._settings and set(batch.details["files"]) <= set(self._files)
            for batch in batches.values()
        )
        return batches if unchanged else {}

    @property
    def new_files(self) -> list[InputFile]:
        done = {stamp for batch in self.kept.values() for stamp in batch.details["files"]}
        return [file for stamp, file in self._files.items() if stamp not in done]

    def start_over(self) -> None:
        self.kept = {}

    def extend(
        self,
        make: Callable[[list[InputFile], Place], Manifest],
        summarise: Summarise,
    ) -> Manifest:
        """Makes a batch of the new files. `summarise` sees all batches first, and may refuse them."""
        output, files = self._output, self.new_files
        paths = [output.root / self._name / name for name in self.kept]
        manifests = list(self.kept.values())
        draft = output.scratch()
        stamps = [fingerprint(file.stamp) for file in files]
        # The letter keeps readers from taking the value for a number.
        batch = f"batch=b{fingerprint(stamps)}"
        if files:
            made = make(files, draft / batch)
            made.details |= {"settings": self._settings, "files": stamps}
            (draft / batch / MANIFEST).write(made.model_dump_json().encode())
            paths.append(draft / batch)
            manifests.append(made)
        manifest = summarise(paths, manifests).model_copy(update={"key": self.key, "fresh": True})
        manifest.facts["files_read"] = len(files)
        manifest.origins = {self._name: Origin(settings=self._settings, parts=[path.name for path in paths])}
        if not self.kept:
            output.publish(draft, self._name, manifest)
            return manifest
        if files:
            output.publish(draft / batch, f"{self._name}/{batch}", manifests[-1])
        output.write_manifest(self._name, manifest)
        return manifest

    def current(self) -> Manifest | None:
        return self._output.current(self._name, self.key) if self.kept else None
