"""Which parameters and code an online result belongs to. No run can work that out afterwards, so it is recorded."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from recsys_pipeline.experiments.arms import Experiment
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.sweep.variants import Variant

EXPORTED, TESTED = "_exported", "_tested"
VERSION_LENGTH = 12


def version_of(variant: Variant) -> str:
    """A hash of its parameters, code and rules."""
    return variant.version[:VERSION_LENGTH]


def versions_of(context: Context, variants: Iterable[Variant]) -> dict[str, str]:
    context.model_versions()  # so that the asking stage is stale after a change
    return {variant.id: version_of(variant) for variant in variants}


def note_export(context: Context, variants: Iterable[Variant]) -> None:
    """Results that arrive from now on belong to these versions."""
    versions = versions_of(context, variants)
    context.update_record(EXPORTED, ALL, lambda earlier: earlier | versions)


def with_changes(context: Context, experiments: Sequence[Experiment], now: Mapping[str, str]) -> list[Experiment]:
    """With the arms marked whose version is not the tested one. A new arm is taken to have tested its last export."""
    exported = context.update_record(EXPORTED, ALL, lambda earlier: earlier)
    names = {name for experiment in experiments for name in (experiment.name, *experiment.earlier_names)}

    def record(earlier: dict[str, Any]) -> dict[str, Any]:
        # An experiment that was only renamed keeps its figures.
        gone = {entry["figures"]: entry for name, entry in earlier.items() if name not in names}
        updated = dict(earlier)
        for experiment in experiments:
            figures = repr([summary[:2] for arm in experiment.periods[0].values() for summary in arm.values()])
            entries = (earlier.get(name) for name in (experiment.name, *experiment.earlier_names))
            known = next(filter(None, entries), None) or gone.get(figures, {"versions": {}})
            versions = {arm: exported.get(arm, now[arm]) for arm in experiment.users} | known["versions"]
            updated[experiment.name] = {"figures": figures, "versions": versions}
        return updated

    tested = context.update_record(TESTED, ALL, record)
    by_name = {name: {arm: [one] for arm, one in entry["versions"].items()} for name, entry in tested.items()}
    return [marked(context, experiment, by_name[experiment.name], now) for experiment in experiments]


def marked(
    context: Context, experiment: Experiment, tested: Mapping[str, list[str]], now: Mapping[str, str]
) -> Experiment:
    differing = [arm for arm in experiment.users if tested[arm] != [now[arm]]]
    changed = frozenset(arm for arm in differing if now[arm] not in context.study.verdict.unchanged)
    return replace(experiment, changed=changed) if changed else experiment
