"""What a study's experiments show of its variants."""

from typing import NamedTuple

from recsys_pipeline.experiments.readout import Readout, read_out
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.experiments import every_variant, load_experiments
from recsys_pipeline.pipeline.results.launches import load_launch
from recsys_pipeline.pipeline.results.leaderboard import leaderboard, lifts
from recsys_pipeline.pipeline.results.online import online_results
from recsys_pipeline.pipeline.results.scorers import leading_scorer
from recsys_pipeline.pipeline.results.tested import marked, versions_of, with_changes
from recsys_pipeline.verdict.leaderboard import SeedGroups


class StudyReadout(NamedTuple):
    readout: Readout
    versions: dict[str, str]  # of each arm's variant, as it is now
    notes: list[str]  # on how experiments were read from the log
    warnings: list[str]


def load_readout(context: Context) -> StudyReadout | None:
    """None until there are results. Variants that differ in their seed alone go by one name, as in the leaderboard."""
    scorer, facts = leading_scorer(context), context.read(leaderboard).facts
    (live, notes), counted = load_experiments(context), online_results(context, scorer.all_variants)
    if not (live or counted):
        return None
    warnings, names_in_use = counted.notes if counted else [], {experiment.name for experiment in live}
    experiments = [experiment for experiment in counted.experiments if experiment.periods] if counted else []
    if twice := [experiment.name for experiment in experiments if experiment.name in names_in_use]:
        warnings.append(f"Experiment {twice[0]} is read from the log, so its rows in [online] are left out.")
        experiments = [experiment for experiment in experiments if experiment.name not in twice]
    arms = {arm for experiment in experiments for arm in experiment.users}
    arms |= {arm for experiment in live for arm in experiment.split or ()}
    known = every_variant(context)
    versions = versions_of(context, [variant for variant in known if variant.id in arms])
    experiments = with_changes(context, experiments, versions) if experiments else []
    for experiment in live:
        launch = load_launch(context, context.study.experiment(experiment.name))
        experiments.append(marked(context, experiment, launch.versions, versions))
    variants = scorer.variants(scorer.folds("validation", facts.objective.test or "logged"))
    groups = SeedGroups.of(variants)
    names = {variants[row].id: name for name, rows in zip(groups.names, groups.seeds, strict=True) for row in rows}
    if any(names.get(arm, arm) != arm for arm in arms):
        experiments = [experiment.renamed({arm: names.get(arm, arm) for arm in arms}) for experiment in experiments]
        versions = {names.get(arm, arm): version for arm, version in versions.items()}
    return StudyReadout(read_out(experiments, context.read(lifts).facts.baseline), versions, notes, warnings)
