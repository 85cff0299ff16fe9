"""Checking the objective against online results."""

import pandas as pd

from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.online import align_study
from recsys_pipeline.pipeline.stage import Output, stage
from recsys_pipeline.pipeline.stages.folds import with_test
from recsys_pipeline.pipeline.stages.metrics import offline_values
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.verdict.alignment import StudyAlignment


@stage("study", "verdict", applies=lambda study: study.online is not None)
def alignment(context: Context, key: str) -> Output[StudyAlignment]:
    """How well each metric, k and coefficient agrees with online results, and whether the best could be luck."""
    if not (found := align_study(context, lambda test: offline_values(context, test))):
        assert context.study.online
        return Output(warnings=[f"There are no online results at {context.study.online.path[0]} yet."])
    summary, configurations = found
    row = {name: value for name, value in summary.model_dump().items() if not isinstance(value, list)}
    output = Output({"alignment": pd.DataFrame([row]), "alignment_configurations": configurations}, summary)
    if noisy := summary.within_noise:
        example = " and ".join(noisy[0])
        output.warnings.append(f"Online, {len(noisy)} pairs of arms differ within noise, such as {example}.")
    if summary.unconverged:
        output.warnings.append(f"Alignment leaves out {len(summary.unconverged)} variants that did not converge.")
    return output


def load_alignment(context: Context) -> StudyAlignment | None:
    """None without online results."""
    stored = context.find(alignment)
    return stored.facts if stored and stored.files("alignment") else None


def chosen_objective(context: Context) -> Objective:
    """The study's objective, after any alignment, with its test named."""
    objective = context.study.evaluation.objective
    return context.read(alignment).facts.objective if objective == "aligned" else with_test(context, objective)
