"""What each experiment's users were given. No run can work that out afterwards, so it is recorded at the export."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.experiments import span_of
from recsys_pipeline.pipeline.results.tested import versions_of
from recsys_pipeline.store.manifest import StoredFile
from recsys_pipeline.study.experiments import LiveExperiment
from recsys_pipeline.sweep.variants import Variant

LAUNCHES = "_launches"


class Launch(BaseModel):
    assignment: str = ""  # the design, the arms and their shares
    versions: dict[str, list[str]] = {}  # of each arm: all that users have been given
    drafts: dict[datetime, StoredFile] = {}  # the interleaved lists, by the end of the log that they were made from


def load_launch(context: Context, experiment: LiveExperiment) -> Launch:
    return Launch.model_validate(context.record(LAUNCHES, fingerprint(experiment.name), "launch") or {})


def note_launch(
    context: Context, experiment: LiveExperiment, arms: Sequence[Variant], drafts: Mapping[datetime, StoredFile] = {}
) -> None:
    """Before the start it replaces any earlier record, and from then on it adds to it."""
    has_begun, versions = span_of(context, experiment).days > 0, versions_of(context, arms)

    def update(earlier: dict[str, Any]) -> dict[str, Any]:
        launch = Launch.model_validate(earlier.get("launch", {}) if has_begun else {})
        launch.assignment = launch.assignment or _assignment(experiment, arms)
        launch.drafts |= drafts
        for arm, version in versions.items():
            launch.versions[arm] = list(dict.fromkeys([*launch.versions.get(arm, []), version]))
        return {"launch": launch.model_dump(mode="json")}

    context.update_record(LAUNCHES, fingerprint(experiment.name), update, files=list(drafts.values()))


def note_first_reading(context: Context, experiment: LiveExperiment, arms: Sequence[Variant]) -> None:
    """An arm that was never exported is taken to have been what it is now."""
    versions = {arm: [version] for arm, version in versions_of(context, arms).items()}

    def update(earlier: dict[str, Any]) -> dict[str, Any]:
        launch = Launch.model_validate(earlier.get("launch", {}))
        launch.versions = versions | launch.versions
        return {"launch": launch.model_dump(mode="json")}

    context.update_record(LAUNCHES, fingerprint(experiment.name), update)


def assignment_problem(context: Context, experiment: LiveExperiment, arms: Sequence[Variant]) -> str | None:
    """Under other shares or another order, the hash would put users in arms that they were never in."""
    exported = load_launch(context, experiment).assignment
    if exported in ("", _assignment(experiment, arms)) or experiment.logs_its_arms:
        return None
    return f"experiment '{experiment.name}' was exported as {exported}, and its users were assigned by that."


def _assignment(experiment: LiveExperiment, arms: Sequence[Variant]) -> str:
    shares = (f"{arm.id} = {share:g}" for arm, share in zip(arms, experiment.arms.values(), strict=True))
    return f"{experiment.design}, with {', '.join(shares)}"


def refuse_another_assignment(context: Context, experiment: LiveExperiment, arms: Sequence[Variant]) -> None:
    if span_of(context, experiment).days and (problem := assignment_problem(context, experiment, arms)):
        raise UserError(f"{context.study_path}: {problem} Restore that, and give a new test a new name and start.")
