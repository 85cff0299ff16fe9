"""What is out of date, and bringing it up to date. The command, the assets and the sensors all ask here.

Dagster's own staleness ignores settings and wide dependencies, so each manifest carries what its stage read.
"""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.pipeline.engine.asset import Asset
from recsys_pipeline.pipeline.engine.context import STORED_PART, Context
from recsys_pipeline.pipeline.engine.ownership import claim_store
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.engine.stage import AnyStage
from recsys_pipeline.pipeline.engine.watching import forget_seen
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.store.manifest import Check, Manifest

FAILURES = "_failures"  # why a partition was withdrawn
INCOMPLETE = "part of it failed last time"
UNREAD = "unread"  # holds the table `rejected` of a source that failed its check, until the next run
WEEKS_AT_ONCE = 2  # parts of a query use only one core


class CheckError(UserError):
    """A partition failed a blocking check, and has been withdrawn."""

    def __init__(self, stage: AnyStage, key: str, checks: Sequence[Check]) -> None:
        self.stage, self.key, self.checks = stage, key, checks
        failed = [f"{check.name}: {check.message}" for check in checks if check.blocking and not check.passed]
        super().__init__(f"{stage.name} ({key}) failed {' '.join(failed)}")


class FoldsFailedError(UserError):
    """Some folds failed their checks. The others went on."""

    def __init__(self, failures: Sequence[CheckError]) -> None:
        super().__init__("\n".join(map(str, failures)))


class Withdrawal(NamedTuple):
    reason: str
    partitions: list[tuple[AnyStage, str]]  # the one that failed, and then those that were made from it
    checks: Sequence[Check]


class Step(NamedTuple):
    stage: AnyStage
    key: str
    reason: str


class Planner:
    """One run's view of a study. It looks at each partition once, so a variant that fails is tried once in a run.

    `skip` names stages to leave, with all that reads them, and `requested` those to build in any case.
    """

    def __init__(
        self, project: Project, graph: Sequence[AnyStage], skip: Collection[str] = (), requested: Collection[str] = ()
    ) -> None:
        self.project, self.store, self._requested = project, project.store, requested
        self.stages = {stage.name: stage for stage in graph if stage.asset.applies(project.study)}
        self.upstream: dict[str, set[str]] = {}
        for stage in self.stages.values():
            inputs = [source.name for source in self.inputs(stage)]
            self.upstream[stage.name] = set(inputs).union(*(self.upstream[name] for name in inputs))
        self._skipped = {name for name, upstream in self.upstream.items() if {name, *upstream} & set(skip)}
        self.settled: dict[tuple[AnyStage, str], str | None] = {}  # what is up to date, and why it had to be built
        self.failures: list[CheckError] = []  # of folds
        self.withdrawals: list[Withdrawal] = []
        self.on_settled: Callable[[AnyStage, str, str | None], None] = lambda stage, key, reason: None
        self._has_forgotten = False
        self._ahead: dict[tuple[AnyStage, str], Future[Manifest]] = {}

    def inputs(self, stage: AnyStage) -> list[AnyStage]:
        return [self.stages[source.name] for source in stage.inputs if source.name in self.stages]

    def phases(self) -> list[list[AnyStage]]:
        """Consecutive stages with the same partitions."""
        return [list(stages) for _, stages in groupby(self.stages.values(), lambda stage: stage.scope)]

    @property
    def fold_asset(self) -> Asset[Any]:
        """The first that is made for each fold, on which all the others rest."""
        return next(stage.asset for stage in self.stages.values() if stage.scope == "fold")

    def update(
        self, targets: Sequence[Asset[Any]] | None = None, keys: Callable[[], list[str]] | None = None
    ) -> list[CheckError]:
        """Bring these assets, or all, up to date, with all that they read. Gives the folds that failed their checks.

        `keys` gives the targets' partitions, once the log has been read. Default: the study's current ones.
        """
        named = {asset.name for asset in targets or ()}
        wanted = named.union(*(self.upstream[name] for name in named)) if targets else set(self.stages)
        with self.project.locked():
            self.forget_unused()
            try:
                for phase in self.phases():
                    stages = [stage for stage in phase if stage.name in wanted - self._skipped]
                    chosen = keys() if keys and targets and targets[0].scope == phase[0].scope else None
                    self._update_phase(stages, named, chosen)
                    is_doubtful = phase[0].scope == "fold" and self.failures
                    if is_doubtful and not Context(self.project).folds_with(self.fold_asset, "validation"):
                        break
            finally:
                self._show()
        return self.failures

    def _show(self) -> None:
        for stage in self.stages.values():
            stage.show(self.project)

    def _update_phase(self, stages: Sequence[AnyStage], named: Collection[str], chosen: list[str] | None) -> None:
        if not stages:
            return
        current = self.project.keys(stages[0].scope)
        if stages[0].scope == "fold":
            # A fold needs no other, unless a search lies between these stages and the targets.
            has_targets = any(stage.name in named for stage in stages)
            for key in chosen if chosen is not None and has_targets else sorted({*current, *(chosen or ())}):
                self._update_fold(stages, key)
            return
        for stage in stages:
            if stage.name not in named and self._is_unasked(stage, ALL):
                continue
            keys = chosen if chosen is not None and stage.name in named else current
            with self._making_ahead(stage, keys[1:]):  # the first may be long, and Ctrl-C stops only this thread
                for done, key in enumerate(keys, 1):
                    if self._settle(stage, key) and len(keys) > 1:
                        self.project.progress(f"Building {stage.name}", done, len(keys))

    @contextmanager
    def _making_ahead(self, stage: AnyStage, keys: Sequence[str]) -> Iterator[None]:
        """Make these weeks in other threads, since none reads another of its stage. Each is published in its turn."""
        threads = ThreadPoolExecutor(WEEKS_AT_ONCE)
        try:
            for key in keys:
                is_ready = (stage, key) not in self.settled and not self.missing_input(stage, key)
                if is_ready and self.staleness(stage, key):
                    self._ahead[stage, key] = threads.submit(self._make, stage, key)
            yield
        finally:
            self._ahead.clear()
            threads.shutdown(cancel_futures=True)

    def _update_fold(self, stages: Sequence[AnyStage], key: str) -> None:
        if any(failure.key == key for failure in self.failures):
            return
        try:
            for stage in stages:
                if not self.withheld(stage, key):
                    self._settle(stage, key)
        except CheckError as error:
            self.failures.append(error)

    def _settle(self, stage: AnyStage, key: str) -> bool:
        """Whether it had to be built now."""
        if (stage, key) in self.settled:
            return False
        reason = self.settled[stage, key] = self.materialize(stage, key)[1]
        self.on_settled(stage, key, reason)
        return reason is not None

    def _is_unasked(self, stage: AnyStage, key: str) -> bool:
        is_optional = stage.on_request(self.project.study) and stage.name not in self._requested
        return is_optional and not self.store.manifest(stage.name, key)

    def plan(self, stages: Sequence[AnyStage] | None = None) -> list[Step]:
        """The current partitions that are out of date or read one that is, in order."""
        steps: list[Step] = []
        context = self._context()
        for stage in self.stages.values() if stages is None else stages:
            if stage.name in self._skipped:
                continue
            for key in self.project.keys(stage.scope):
                manifest = self.store.manifest(stage.name, key)
                if self.withheld(stage, key) or self._is_unasked(stage, key):
                    continue
                changing = self._changing_input(stage, key, manifest, steps)
                if reason := f"{changing} may change" if changing else self.staleness(stage, key, context):
                    steps.append(Step(stage, key, reason))
        return steps

    def withheld(self, stage: AnyStage, key: str) -> str | None:
        """Why a partition may not be built yet, if so."""
        gates = [stage, *(self.stages[name] for name in self.upstream[stage.name])]
        reasons = (gate.withheld(self._context(), key) for gate in gates if gate.scope == stage.scope)
        return next(filter(None, reasons), None)

    def staleness(self, stage: AnyStage, key: str, context: Context | None = None) -> str | None:
        """Why a partition must be built, or None if it is up to date. A shared context spares repeated questions."""
        manifest = self.store.manifest(stage.name, key)
        if manifest is None or self.missing_input(stage, key):
            return "it is missing"
        if not all(map(self.store.is_intact, manifest.files)):
            return "a file is damaged"
        # A change goes first, since a reader is warned of that and not of a failure that would only recur.
        return (context or self._context()).first_change(manifest.reads) or (None if manifest.complete else INCOMPLETE)

    def missing_input(self, stage: AnyStage, key: str) -> tuple[str, str] | None:
        """A study-wide stage makes do with the folds that exist, and without what nobody asked for."""
        for source in self.inputs(stage):
            source_key = ALL if source.scope == "study" else key
            is_needed = source.scope in ("study", stage.scope) and not source.on_request(self.project.study)
            if is_needed and not self.store.manifest(source.name, source_key):
                return source.name, source_key
        return None

    def materialize(self, stage: AnyStage, key: str) -> tuple[Manifest, str | None]:
        """The partition's manifest, and why it had to be built, if it had to."""
        with self.project.locked():
            if refusal := self.withheld(stage, key):
                self._withdraw(stage, key, refusal)
                raise UserError(refusal)
            if missing := self.missing_input(stage, key):
                error = self.project.missing(*missing)
                self._withdraw(stage, key, str(error))
                raise error
            if reason := self.staleness(stage, key):
                self._build(stage, key)
            return self.project.require(stage.name, key), reason

    def _withdraw(self, stage: AnyStage, key: str, reason: str, checks: Sequence[Check] = ()) -> None:
        """Revoke a partition, and what was made from it."""
        partitions = []
        for revoked, revoked_key in [(stage, key), *self._made_from(stage, key)]:
            if (stage.scope, revoked.scope) == ("fold", "study") and not self.staleness(revoked, revoked_key):
                continue  # it was made without this fold, as after an earlier failure
            partitions.append((revoked, revoked_key))
            self._revoke(revoked.name, revoked_key)
            self.settled.pop((revoked, revoked_key), None)
        self.withdrawals.append(Withdrawal(reason, partitions, checks))
        self._show()

    def _revoke(self, asset: str, key: str) -> None:
        forget_seen(self.project)
        self.store.revoke(asset, key)

    def _made_from(self, stage: AnyStage, key: str) -> Iterator[tuple[AnyStage, str]]:
        """For the same partition, and for the whole study unless it is a fold that no verdict counts."""
        is_current = stage.scope != "fold" or key in self.project.keys("fold")
        for later in self.stages.values():
            if stage.name in self.upstream[later.name]:
                if later.scope == stage.scope:
                    yield later, key
                elif later.scope == "study" and is_current:
                    yield later, ALL

    def forget_unused(self) -> None:
        """Revoke what the study no longer has or now withholds, so that it does not linger, and what is asked anew."""
        if self._has_forgotten:
            return
        self._has_forgotten = True
        claim_store(self.project)
        for stage in self.stages.values():
            for key in self.store.keys(stage.name):
                if stage.name in self._requested or (stage.scope == "fold" and self.withheld(stage, key)):
                    self._revoke(stage.name, key)
        for asset in self.store.assets():
            if not asset.startswith("_") and asset not in self.stages:
                for key in self.store.keys(asset):
                    self._revoke(asset, key)

    def fold_problems(self) -> list[str]:
        """Each current fold that is missing, failed or stale, at the first asset where it is."""
        context = self._context()
        problems = (self._problem(key, context) for key in self.project.keys("fold"))
        return list(filter(None, problems))

    def _problem(self, fold: str, context: Context) -> str | None:
        for stage in self.stages.values():
            if stage.scope != "fold" or self.withheld(stage, fold):
                continue
            if not (manifest := self.store.manifest(stage.name, fold)):
                failure = self.store.manifest(FAILURES, f"{stage.name}.{fold}")
                return failure.warnings[0] if failure else f"Fold {fold} is missing its {stage.name}."
            if context.first_change(manifest.reads):
                return f"Fold {fold} is stale: its {stage.name} predate a change. Run the study again."
        return None

    def _context(self, stage: AnyStage | None = None) -> Context:
        return Context(self.project, self.upstream[stage.name] if stage else None, self.fold_problems)

    def _changing_input(self, stage: AnyStage, key: str, stored: Manifest | None, steps: Sequence[Step]) -> str | None:
        """The latest planned stage whose result this partition may read."""
        if stage.scope == "week":  # of the many weeks, it reads the few that it read last time
            questions = map(json.loads, stored.reads if stored else ())
            read = {(asked[1], asked[2]) for asked in questions if asked[0] == STORED_PART}
            sources = [step for step in steps if (step.stage.name, step.key) in read]
        else:
            upstream = [step for step in steps if step.stage.name in self.upstream[stage.name]]
            sources = [step for step in upstream if self._reaches(step, stage, key)]
        return sources[-1].stage.name if sources else None

    def _reaches(self, step: Step, stage: AnyStage, key: str) -> bool:
        if step.stage.scope == stage.scope:
            return step.key == key
        if step.stage.scope == "week" and stage.scope == "fold" and (end := self.project.window(key).end):
            return step.key < end.date().isoformat()
        return True

    def _build(self, stage: AnyStage, key: str) -> None:
        forget_seen(self.project)  # or else undoing an edit would pass these results off as those from before it
        try:
            ahead = self._ahead.pop((stage, key), None)
            manifest = ahead.result() if ahead else self._make(stage, key)
        except UserError as mistake:
            if stage.scope == "study" and self.inputs(stage):  # an outdated verdict must not stand in for this one
                self._withdraw(stage, key, str(mistake))
            raise
        if any(check.blocking and not check.passed for check in manifest.checks):
            error = CheckError(stage, key, manifest.checks)
            self._withdraw(stage, key, str(error), manifest.checks)
            self.store.publish(FAILURES, f"{stage.name}.{key}", Manifest(warnings=[str(error)]))
            if "rejected" in manifest.tables:
                self.store.publish(UNREAD, ALL, Manifest(tables={"rejected": manifest.tables["rejected"]}))
            raise error
        self.store.revoke(FAILURES, f"{stage.name}.{key}")
        earlier = self.store.manifest(stage.name, key)
        if (
            stage.scope == "fold"
            and key not in self.project.keys("fold")
            and earlier
            and earlier.digest != manifest.digest
        ):
            # No run looks at an earlier fold again, so its other results would go on describing the old one.
            for later, _ in self._made_from(stage, key):
                self.store.revoke(later.name, key)
        self.store.publish(stage.name, key, manifest)

    def _make(self, stage: AnyStage, key: str) -> Manifest:
        """Run the stage and store its tables. Nothing sees them until the manifest is published."""
        context = self._context(stage)
        context.code()
        output = stage.build(context, key)
        manifest = Manifest(
            fingerprint=fingerprint(context.reads),
            reads=context.reads,
            cached_work=context.cached_work,
            scope=stage.scope,
            blobs=output.blobs,
            details=output.facts.model_dump(mode="json") if output.facts else {},
            notes=output.notes,
            checks=output.checks,
            warnings=output.warnings,
            complete=output.complete,
        )
        for name, table in output.tables.items():
            rows = pa.Table.from_pandas(table, preserve_index=False) if isinstance(table, pd.DataFrame) else table
            if isinstance(rows, list):
                manifest.add(name, *rows)
            elif rows.num_columns:  # no rows at all give a table without columns
                manifest.add(name, self.store.write(name, rows))
        return manifest
