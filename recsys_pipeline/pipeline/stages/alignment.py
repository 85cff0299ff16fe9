"""Checking the objective against online results."""

from functools import partial

import numpy as np
import pandas as pd

from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.alignment import CannotAlignError, align_study, alignment
from recsys_pipeline.pipeline.results.metrics import metrics, offline_values
from recsys_pipeline.pipeline.results.scorers import ListScorer
from recsys_pipeline.pipeline.results.variants import load_variants
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.verdict.alignment import StudyAlignment
from recsys_pipeline.verdict.bootstrap import bootstrap, by_user
from recsys_pipeline.verdict.wording.phrases import listing
from recsys_pipeline.verdict.wording.sentences import noise_sentence


@stage(alignment, "verdict", inputs=[metrics])
def build_alignment(context: Context, key: str) -> Output[StudyAlignment]:
    """How well each metric, k and coefficient agrees with online results, and whether the best could be luck."""
    assert context.study.online
    if not (variants := load_variants(context, "recommender")) and context.study.evaluation.objective != "aligned":
        return Output()
    try:
        found = align_study(context, variants, partial(offline_values, context), partial(_noise, context))
    except CannotAlignError as error:
        if context.study.evaluation.objective == "aligned" or context.study.online.test:
            raise
        return Output(warnings=[f"The objective was not checked against {error}"])
    if not found:
        return Output(warnings=[f"There are no online results at {context.study.online.label} yet."])
    summary, configurations = found
    row = {name: value for name, value in summary.model_dump().items() if not isinstance(value, list)}
    output = Output({"alignment": pd.DataFrame([row]), "alignment_configurations": configurations}, summary)
    if summary.within_noise:
        output.warnings.append(noise_sentence(summary.within_noise))
    if summary.unconverged:
        output.warnings.append(
            f"Alignment leaves out {listing(summary.unconverged, 3)}, as far below the best offline."
        )
    return output


def _noise(context: Context, objective: Objective) -> pd.DataFrame:
    """Variants by resamples of a test's users: how far each value strays."""
    scorer, test = ListScorer(context), objective.test or "logged"
    keys = scorer.folds("validation", test)
    variants = scorer.variants(keys)
    per_user = by_user(scorer.values(fold, test, variants, objective) for fold in keys)
    values = bootstrap(*per_user, seed=context.study.verdict.seed)
    return pd.DataFrame(np.nan_to_num(values.draws - values.value[:, None]), [variant.id for variant in variants])
