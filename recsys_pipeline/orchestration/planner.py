"""What is out of date, and bringing one partition up to date. The CLI, the assets and the sensors all ask here.

Dagster's own staleness ignores settings and wide dependencies, so manifests carry fingerprints instead.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from recsys_pipeline.errors import UserError
from recsys_pipeline.orchestration.ordering import ordered_stages
from recsys_pipeline.orchestration.stage import Stage
from recsys_pipeline.project.project import Project
from recsys_pipeline.store.fingerprint import code_version, fingerprint
from recsys_pipeline.store.manifest import Check, Manifest

FAILURES = "_failures"  # why a partition was withdrawn


class CheckError(UserError):
    """A partition failed a blocking check, and has been withdrawn."""

    def __init__(self, stage: Stage, key: str, checks: Sequence[Check]) -> None:
        self.checks = checks
        failed = [f"{check.name}: {check.message}" for check in checks if check.blocking and not check.passed]
        super().__init__(f"{stage.name} ({key}) failed {' '.join(failed)}")


class Step(NamedTuple):
    stage: Stage
    key: str
    reason: str


class Planner:
    def __init__(self, project: Project, skip: Collection[str] = (), requested: Collection[str] = ()) -> None:
        self.project, self.store, self._requested = project, project.store, requested
        self.stages = {stage.name: stage for stage in ordered_stages(project.study)}
        self._skipped = set(skip)
        for stage in self.stages.values():
            self._skipped |= {stage.name} if self._skipped & set(stage.deps) else set()

    def phases(self) -> list[list[Stage]]:
        """Consecutive stages with the same partitions, which can share a Dagster run."""
        return [list(stages) for _, stages in groupby(self.stages.values(), lambda stage: stage.scope)]

    def deps(self, stage: Stage) -> list[Stage]:
        return [self.stages[name] for name in stage.deps if name in self.stages]

    def inputs(self, stage: Stage, key: str) -> Iterator[tuple[str, str]]:
        """The partitions that this one reads, by asset and key."""
        for dep in self.deps(stage):
            if dep.scope == "week" and stage.weeks:
                keys = stage.weeks(self.project, key)
            else:
                keys = [key] if dep.scope == stage.scope else self.project.keys(dep.scope)
            yield from ((dep.name, own) for own in keys)

    def plan(self, stages: Sequence[Stage] | None = None) -> list[Step]:
        """The current partitions that are out of date or read one that is, in order."""
        steps: dict[tuple[str, str], Step] = {}
        for stage in self.stages.values() if stages is None else stages:
            for key in self.project.keys(stage.scope):
                unasked = stage.on_request(self.project.study) and stage.name not in self._requested
                if stage.name in self._skipped or self.withheld(stage, key):
                    continue
                if unasked and not self.store.manifest(stage.name, key):
                    continue
                changing = next((name for name, own in self.inputs(stage, key) if (name, own) in steps), None)
                if reason := f"{changing} may change" if changing else self.staleness(stage, key):
                    steps[stage.name, key] = Step(stage, key, reason)
        return list(steps.values())

    def withheld(self, stage: Stage, key: str) -> str | None:
        """Why a partition may not be built yet, if so."""
        upstream = (self.withheld(dep, key) for dep in self.deps(stage) if dep.scope == stage.scope)
        return stage.withheld(self.project, key) or next(filter(None, upstream), None)

    def staleness(self, stage: Stage, key: str) -> str | None:
        """Why a partition must be built, or None if it is up to date."""
        manifest = self.store.manifest(stage.name, key)
        if manifest is None or self.missing_input(stage, key):
            return "it is missing"
        if not manifest.complete:
            return "part of it failed last time"
        if not all(map(self.store.is_intact, manifest.files)):
            return "a file is damaged"
        return None if manifest.fingerprint == self._fingerprint(stage, key) else "its inputs, settings or code changed"

    def missing_input(self, stage: Stage, key: str) -> tuple[str, str] | None:
        """A study-wide asset makes do with the folds that exist, and without what nobody asked for."""
        for name, own in self.inputs(stage, key):
            optional = stage.scope == "study" and self.stages[name].scope == "fold"
            optional |= self.stages[name].on_request(self.project.study)
            if not optional and not self.store.manifest(name, own):
                return name, own
        return None

    def materialize(self, stage: Stage, key: str) -> tuple[Manifest, bool]:
        """The partition's manifest, and whether it had to be built."""
        with self.project.locked():
            return self._materialize(stage, key)

    def _materialize(self, stage: Stage, key: str) -> tuple[Manifest, bool]:
        if reason := self.withheld(stage, key):
            self.withdraw(stage, key)
            raise UserError(reason)
        if missing := self.missing_input(stage, key):
            self.withdraw(stage, key)
            self.project.require(*missing)
        if self.staleness(stage, key) is None:
            return self.project.require(stage.name, key), False
        inputs = self._fingerprint(stage, key)  # taken first: what changes during the build is stale afterwards
        manifest = stage.build(self.project, key)
        manifest.fingerprint, manifest.scope = inputs, stage.scope
        if any(check.blocking and not check.passed for check in manifest.checks):
            self.withdraw(stage, key)
            error = CheckError(stage, key, manifest.checks)
            self.store.publish(FAILURES, f"{stage.name}.{key}", Manifest(warnings=[str(error)]))
            raise error
        self.store.revoke(FAILURES, f"{stage.name}.{key}")
        self.store.publish(stage.name, key, manifest)
        return manifest, True

    def withdraw(self, stage: Stage, key: str) -> None:
        """Revoke a partition, and what was made from it for the same fold or for the whole study."""
        self.store.revoke(stage.name, key)
        for later in self.stages.values():
            if stage.name in later.deps and later.scope in (stage.scope, "study"):
                self.withdraw(later, key if later.scope == stage.scope else self.project.keys("study")[0])

    def forget_unused(self) -> None:
        """Revoke what the study no longer has or now withholds, so that it does not linger, and what is asked anew."""
        for stage in self.stages.values():
            for key in self.store.keys(stage.name):
                if stage.name in self._requested or (stage.scope == "fold" and self.withheld(stage, key)):
                    self.store.revoke(stage.name, key)
        for asset in self.store.assets():
            if not asset.startswith("_") and asset not in self.stages:
                for key in self.store.keys(asset):
                    self.store.revoke(asset, key)

    def fold_problems(self) -> list[str]:
        """Each current fold that is missing, failed or stale, at the first asset where it is."""
        problems = {}
        for stage in reversed(self.stages.values()):
            for key in self.project.keys("fold") if stage.scope == "fold" else ():
                if self.withheld(stage, key):
                    continue
                if not (manifest := self.store.manifest(stage.name, key)):
                    failure = self.store.manifest(FAILURES, f"{stage.name}.{key}")
                    problems[key] = failure.warnings[0] if failure else f"Fold {key} is missing its {stage.name}."
                elif manifest.fingerprint != self._fingerprint(stage, key):
                    problems[key] = f"Fold {key} is stale: its {stage.name} predate a change. Run the study again."
        return [problems[key] for key in sorted(problems)]

    def _fingerprint(self, stage: Stage, key: str) -> str:
        inputs = [
            (name, own, (manifest := self.store.manifest(name, own)) and manifest.digest)
            for name, own in self.inputs(stage, key)
            if name not in stage.reads_part_of
        ]
        return fingerprint(code_version(), stage.settings(self.project, key), inputs)
