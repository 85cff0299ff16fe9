"""The study's `[[experiments]]`, as they were read from its log."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel

from recsys_pipeline.errors import UserError
from recsys_pipeline.experiments.arms import Experiment, Period, Progress, periods_of
from recsys_pipeline.experiments.cohort import DAY, Span
from recsys_pipeline.pipeline.engine.asset import Asset
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.sources import log_files
from recsys_pipeline.pipeline.results.variants import load_variants
from recsys_pipeline.study.experiments import LiveExperiment
from recsys_pipeline.study.sources import Log
from recsys_pipeline.sweep.simple_rules import is_simple_rule
from recsys_pipeline.sweep.variants import Variant, ids_by_name, variant_id


class ExperimentFacts(BaseModel):
    outcome: str
    split: dict[str, float]  # by variant id
    control: str
    progress: Progress
    unclaimed: float = 0.0
    notes: list[str] = []  # on how it was read


class AllExperimentFacts(BaseModel):
    experiments: dict[str, ExperimentFacts] = {}  # by their start


experiment_results = Asset(
    "experiment_results", "study", AllExperimentFacts, applies=lambda study: bool(study.experiments)
)


def arms_of(context: Context, experiment: LiveExperiment, known: Sequence[Variant]) -> list[Variant]:
    """In the order in which they are written."""
    by_id = {variant.id: variant for variant in known}
    try:
        arms = [by_id[variant_id(name, known)] for name in experiment.arms]
    except UserError as error:
        raise UserError(f"{context.study_path}: experiment '{experiment.name}': {error}") from None
    if len({arm.id for arm in arms}) < len(arms):
        raise UserError(f"{context.study_path}: experiment '{experiment.name}' names one variant twice. Remove one.")
    return arms


def control_of(context: Context, arms: Sequence[Variant]) -> Variant:
    """The baseline. Where the study names none, a simple rule stands in for it. Otherwise the first."""
    named = context.study.verdict.baseline
    wanted = (arm for arm in arms if (arm.id == ids_by_name(arms).get(named) if named else is_simple_rule(arm)))
    return next(wanted, arms[0])


def latest_control(context: Context) -> str | None:
    """The default baseline of a study with experiments. The best simple rule may change while a test runs."""
    study = context.study
    latest = max(study.experiments, key=lambda experiment: study.log.moment(experiment.start), default=None)
    return control_of(context, arms_of(context, latest, every_variant(context))).id if latest else None


def every_variant(context: Context) -> list[Variant]:
    return load_variants(context, "recommender") + load_variants(context, "ranker")


def span_of(context: Context, experiment: LiveExperiment) -> Span:
    """As far as the log has come, whose last day counts as whole."""
    log, last_day = context.study.log, context.read(log_files).facts.last_day
    assert last_day
    now, start = log.moment(last_day + DAY), log.moment(experiment.start)
    if not experiment.end:
        return Span(start, now, now)
    end = log.moment(experiment.end)
    return Span(start, min(end, now), min(closing_time(experiment, log) or end, now))


def closing_time(experiment: LiveExperiment, log: Log) -> datetime | None:
    """When the last user's outcome is complete. Without exposures, all users enter at the start."""
    if not experiment.end:
        return None
    last_entry = log.moment(experiment.end if experiment.exposures else experiment.start)
    return max(log.moment(experiment.end), last_entry + DAY * (experiment.horizon_days or 0))


def load_experiments(context: Context) -> tuple[list[Experiment], list[str]]:
    """With the notes on how they were read."""
    if not (stored := context.find(experiment_results)):
        return [], []
    periods, facts = periods_of(stored.table("_arms")), stored.facts.experiments
    experiments = [as_experiment(name, found, periods.get(name, [])) for name, found in facts.items()]
    return experiments, [note for found in facts.values() for note in found.notes]


def as_experiment(name: str, facts: ExperimentFacts, periods: list[Period]) -> Experiment:
    settings = {key: value for key, value in facts if key != "notes"}
    return Experiment(name, periods, **settings)


def why_not_interleaved(context: Context, variant: Variant) -> str | None:
    if variant.family == "lists":
        return "it is a file of lists"
    if context.study.split.is_item_page:
        return "its lists belong to items, and a merged list to a user"
    return "a list that is merged with others would break its rules" if variant.rules else None
