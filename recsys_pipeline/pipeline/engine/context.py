"""All that a stage can read. A result's cache key is what its stage read.

Each read is a question, such as "what does [split] say?" or "which files hold this fold's targets?". The context
records a hash of every answer, and the result's manifest keeps them. The result is fresh for as long as the same
questions get the same answers. So nobody lists a stage's inputs by hand, and nobody can forget one.
"""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast

import pyarrow as pa
from pydantic import BaseModel

from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.code import source_version
from recsys_pipeline.hashing.fingerprint import file_digest, fingerprint
from recsys_pipeline.hashing.opened import Opened, digest_of
from recsys_pipeline.locations import matching_files
from recsys_pipeline.pipeline.engine.asset import Asset
from recsys_pipeline.pipeline.engine.local_files import local_files
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.splits.calendar import ALL, Window
from recsys_pipeline.store.manifest import Manifest, OpenedFiles, StoredFile
from recsys_pipeline.store.tables import read_table
from recsys_pipeline.study.sources import OutsideQuery, Source
from recsys_pipeline.study.study import Study
from recsys_pipeline.sweep.search import model_versions
from recsys_pipeline.sweep.tasks import Task
from recsys_pipeline.sweep.trials import TRIALS, Trial, run_trials
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.user_code import code_version

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=BaseModel, covariant=True)

# With what they import, all the code that builds a result. Models have their own versions.
BUILDERS = [f"recsys_pipeline.{module}" for module in ("pipeline.graph", "pipeline.engine.planner", "serving.app")]
STORED_PART, OPENED_FILE = "stored_part", "opened_file"
CHANGES: dict[str, str] = {}  # by question, how to say that its answer has changed


def question(change: str) -> Callable[[Callable[Concatenate["Context", P], T]], Callable[Concatenate["Context", P], T]]:
    """Record a method's answer. Its arguments must be positional and JSON, so that it can be asked again."""

    def decorate(method: Callable[Concatenate["Context", P], T]) -> Callable[Concatenate["Context", P], T]:
        CHANGES[method.__name__] = change

        @wraps(method)
        def ask(context: "Context", /, *arguments: P.args, **named: P.kwargs) -> T:
            assert not named, "a question takes positional arguments"
            answer, asked = method(context, *arguments, **named), json.dumps([method.__name__, *arguments])
            # The first answer stands, so that what changes during a build is stale afterwards.
            if asked not in context.reads:
                context.reads[asked] = fingerprint(answer)
            return answer

        return ask

    return decorate


class Context:
    """Without `upstream`, as outside a stage, any result may be read."""

    def __init__(
        self, project: Project, upstream: Collection[str] | None = None, fold_problems: Callable[[], list[str]] = list
    ) -> None:
        self.reads: dict[str, str] = {}
        self.cached_work: dict[str, list[str]] = {}  # the keys of the trials and parsed files that were used
        self.study = cast(Study, _RecordedStudy(self))
        self.study_path, self.store_location = project.study_path, project.store.location
        self.progress, self._folder = project.progress, str(project.study_path.parent)
        # Files are named by their content, so to read or write one is no further input.
        self.path, self.write, self.write_bytes = project.store.path, project.store.write, project.store.write_bytes
        self.scratch = project.store.scratch
        self.compute = project.study.compute  # it changes no result, so to read it is no input either
        self._project, self._upstream, self._fold_problems = project, upstream, fold_problems
        self._manifests: dict[tuple[str, str], Manifest | None] = {}

    def first_change(self, reads: Mapping[str, str]) -> str | None:
        """Ask a stored result's questions again, in their order, and name the first that gets another answer."""
        if not reads:
            return "an earlier release made it"
        for asked, answer in reads.items():
            name, *arguments = json.loads(asked)
            try:
                if asked not in self.reads:
                    getattr(self, name)(*arguments)
            except UserError as error:
                return str(error)
            if self.reads[asked] != answer:
                return CHANGES[name].format(*arguments)
        return None

    @question("the code or a library changed")
    def code(self) -> str:
        """The planner asks this first, so that another release's questions are never asked."""
        return source_version(*BUILDERS)

    # The study and the user's files

    @question("the study's `{0}` changed")
    def section(self, name: str) -> Any:
        return getattr(self._project.study, name)

    @question("the study's name changed")
    def title(self) -> str:
        return self._project.study.title or self.study_path.stem

    @question("a model's code, defaults or input changed")
    def model_versions(self) -> dict[str, str]:
        try:
            return model_versions(self._project.study)
        except UserError as error:
            raise UserError(f"{self.study_path}: {error}") from None

    @question("a metric's code changed")
    def metric_versions(self) -> dict[str, str]:
        try:
            return {name: code_version(place) for name, place in self._project.study.evaluation.own_metrics.items()}
        except UserError as error:
            raise UserError(f"{self.study_path}: evaluation.metrics: {error}") from None

    @question("{0}, which a model or a metric has opened, changed")
    def opened_file(self, path: str) -> str | None:
        return digest_of(path)

    @question("the study has moved, and with it the files that its code opens")
    def folder(self) -> str:
        return self._folder

    def note_opened(self, opened: Opened) -> OpenedFiles:
        """The result rests on these files as the user's code found them, even if they have changed since."""
        for path, digest in opened.items():
            self.folder()
            if self.opened_file(path) != digest:
                self.reads[json.dumps([OPENED_FILE, path])] = fingerprint(digest)
        return OpenedFiles(digests=opened, beside=self._folder)

    @question("{0} came or went")
    def has_files(self, location: str) -> bool:
        return bool(matching_files(location, ["*"]))

    @question("the files of {0[path][0]} changed")
    def file_digests(self, source: dict[str, Any]) -> dict[str, str]:
        files = local_files(self._project.store, Source.model_validate(source))
        return {name: file_digest(path) for name, path in files.items()}

    @question("the rows of a query changed")
    def query_digests(self, source: dict[str, Any]) -> dict[str, str]:
        files = local_files(self._project.store, OutsideQuery.model_validate(source))
        return {name: file_digest(path) for name, path in files.items()}

    def content(self, source: Source) -> dict[str, str]:
        """The hash of each of a source's files. Their times do not matter."""
        if source.query:
            keys = source.model_dump(mode="json", include={"path", "query", "url_env"})
            return self.query_digests(keys | {"time": source.roles.get("time")})
        return self.file_digests(source.model_dump(mode="json", include={"path", "files"}))

    def local_files(self, source: Source) -> dict[str, str]:
        """Each of a source's files, and where to read it."""
        self.content(source)
        return local_files(self._project.store, source)

    # The calendar. A weekly or fold stage asks about its own part of it, so that a new week leaves it fresh.

    @question("the study's folds or their roles changed")
    def windows(self) -> list[Window]:
        return self._project.windows()

    @question("the window or the role of {0} changed")
    def window(self, fold: str) -> Window:
        return self._project.window(fold)

    @question("the weeks of {0} changed")
    def weeks_in(self, partition: str) -> list[str]:
        return self._project.weeks().get(partition, [])

    @question("the log has other weeks before {0}")
    def partitions_before(self, day: str | None, most: int | None) -> list[str]:
        """The latest `most` of the weekly partitions that start before a day. None sets no limit."""
        earlier = [week for week in self._project.weeks() if day is None or week < day]
        return earlier[-most:] if most else earlier

    # Results of earlier stages

    @question("{0} changed")
    def stored_part(self, asset: str, key: str, part: str, name: str | None) -> Any:
        if (asset, key) not in self._manifests:
            self._manifests[asset, key] = self._project.store.manifest(asset, key)
        manifest = self._manifests[asset, key]
        if manifest is None or part == "exists":
            return manifest is not None
        whole = getattr(manifest, part)
        return whole if name is None else whole.get(name)

    def find(self, asset: Asset[F], key: str = ALL) -> "Stored[F] | None":
        """A result, unless it is missing or the study has no such asset."""
        if not asset.applies(self.study):
            return None
        if self._upstream is not None and asset.name not in self._upstream:
            raise RuntimeError(f"{asset.name} is read, but is not upstream. Add it to the stage's inputs.")
        return Stored(self, asset, key) if self.stored_part(asset.name, key, "exists", None) else None

    def read(self, asset: Asset[F], key: str = ALL) -> "Stored[F]":
        if found := self.find(asset, key):
            return found
        raise self._project.missing(asset.name, key)

    def folds_with(self, asset: Asset[Any], role: str | None = None) -> list[str]:
        """The study's current folds that have this result, oldest first."""
        return [
            window.fold for window in self.windows() if role in (None, window.role) and self.find(asset, window.fold)
        ]

    @question("{0} has other folds")
    def stored_keys(self, asset: str) -> list[str]:
        """Every partition that the store holds, whether or not it is one of the study's now."""
        return [key for key in self._project.store.keys(asset) if self._project.store.manifest(asset, key)]

    @question("a table changed")
    def upstream_tables(self, assets: list[str]) -> dict[str, list[StoredFile]]:
        return self._project.table_files(assets=assets)

    def all_tables(self) -> dict[str, list[StoredFile]]:
        """The files of every table that lies upstream."""
        return self.upstream_tables(sorted(self._project.store.assets() if self._upstream is None else self._upstream))

    @question("a warning came or went")
    def warnings(self) -> list[str]:
        return [*self._fold_problems(), *self._project.warnings()]

    # What outlives results

    @question("the record {0} of {1} changed")
    def record(self, kind: str, key: str, field: str) -> Any:
        """One field of a record that no run can rebuild, such as a seal. None where there is none."""
        manifest = self._project.store.manifest(kind, key)
        return manifest and manifest.details.get(field)

    def update_record(
        self, kind: str, key: str, update: Callable[[dict[str, Any]], dict[str, Any]], files: Sequence[StoredFile] = ()
    ) -> dict[str, Any]:
        """`files` are those that it names from now on, which cleaning must therefore keep."""
        earlier = self._project.store.manifest(kind, key)
        details = update(earlier.details if earlier else {})
        if earlier is None or details != earlier.details:
            blobs = (earlier.blobs if earlier else {}) | {file.name: file for file in files}
            self._project.store.publish(kind, key, Manifest(details=details, blobs=blobs))
        return details

    def cached(self, kind: str, key: str, work: Callable[[], Manifest]) -> Manifest:
        """Work that is done once for each key, whichever stage asks."""
        return self.cached_together(kind, [key], lambda missing: [work()])[0]

    def cached_together(
        self, kind: str, keys: Sequence[str], work: Callable[[list[str]], list[Manifest]]
    ) -> list[Manifest]:
        """As `cached`, where one piece of work serves all the keys that are missing."""
        self.cached_work.setdefault(kind, []).extend(keys)
        store = self._project.store
        found = {key: manifest for key in keys if (manifest := store.reusable(kind, key))}
        found = {key: manifest for key, manifest in found.items() if manifest.opened.are_unchanged(self._folder)}
        if missing := [key for key in keys if key not in found]:
            for key, manifest in zip(missing, work(missing), strict=True):
                store.publish(kind, key, manifest)
                found[key] = manifest
        for manifest in found.values():
            self.note_opened(manifest.opened.digests)
        return [found[key] for key in keys]

    def is_cached(self, kind: str, key: str) -> bool:
        manifest = self._project.store.manifest(kind, key)
        return manifest is not None and manifest.opened.are_unchanged(self._folder)

    def sweep(self, task: Task, variants: Sequence[Variant], label: str) -> list[Trial]:
        """Run or reuse a trial for each variant, with progress."""
        self.model_versions()
        done: list[Trial] = []

        def on_trial(trial: Trial) -> None:
            done.append(trial)
            if trial.manifest and not trial.reused:
                self._project.fitted.add(trial.key)
            self.progress(label, len(done), len(variants))

        self.progress(label, 0, len(variants))
        trials = run_trials(task, variants, self._project.store, self._project.pool, on_trial, self._folder)
        for trial in trials:
            self.note_opened(trial.opened)
        self.cached_work.setdefault(TRIALS, []).extend(trial.key for trial in trials)
        return trials


class _RecordedStudy:
    """Stands in for the study, and records each section that is used."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        if name in Study.model_fields:
            return self._context.section(name)
        derived = getattr(Study, name)
        if isinstance(derived, property):
            return derived.__get__(self)
        return getattr(Study.model_construct(**{key: getattr(self, key) for key in Study.model_fields}), name)


class Stored(Generic[F]):
    """One stored result. Only the parts that are used count as read."""

    def __init__(self, context: Context, asset: Asset[F], key: str) -> None:
        self._context, self._asset, self.key = context, asset, key

    @property
    def facts(self) -> F:
        return self._asset.facts.model_validate(self._part("details"))

    @property
    def blobs(self) -> dict[str, StoredFile]:
        return self._part("blobs")

    @property
    def tables(self) -> dict[str, list[StoredFile]]:
        return self._part("tables")

    def files(self, table: str) -> list[StoredFile]:
        """Empty where it has no such table."""
        return self._part("tables", table) or []

    def paths(self, table: str) -> list[str]:
        return [self._context.path(file) for file in self.files(table)]

    def rows(self, table: str) -> int:
        return sum(file.rows for file in self.files(table))

    def table(self, table: str) -> pa.Table:
        return read_table(self.paths(table))

    def _part(self, part: str, name: str | None = None) -> Any:
        return self._context.stored_part(self._asset.name, self.key, part, name)
