"""What a study of the simulated shop's variants would really earn."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.stages.folds import load_fold
from recsys_pipeline.pipeline.stages.recommenders import load_lists, recommendations
from recsys_pipeline.pipeline.stages.verdict import verdict
from recsys_pipeline.simulation.ab_tests import ab_test, true_conversion
from recsys_pipeline.simulation.files import numbers_of
from recsys_pipeline.simulation.shop import Shop
from recsys_pipeline.simulation.traffic import FIRST_MONDAY

SHOWN = 10
VISITORS = 50_000


def true_conversions(project: Project, shop: Shop, variants: Sequence[str]) -> pd.Series:
    """By variant, for the top ten of its lists in the last fold."""
    context = Context(project)
    fold = load_fold(context, context.folds_with(recommendations)[-1])
    assert fold.window.start
    lists, week = load_lists(context, fold), (fold.window.start - FIRST_MONDAY).days // 7
    users = numbers_of(fold.queries["catalogue"].ids.to_pylist())
    items = np.append(numbers_of(fold.train.item_ids.to_pylist()), -1)
    rates = [true_conversion(shop, users, items[lists.read(name, "logged")[:, :SHOWN]], week) for name in variants]
    return pd.Series(rates, variants)


def run_planned_test(project: Project, shop: Shop, path: Path, number: int) -> None:
    """Run the shortlist as a simulated experiment, and add its results to the file."""
    arms = Context(project).read(verdict).facts.shortlist
    rng = np.random.default_rng([shop.settings.seed, number])
    results = ab_test(true_conversions(project, shop, arms).to_dict(), VISITORS, rng).assign(experiment=number)
    results.to_csv(path, index=False, mode="a", header=not path.exists())
