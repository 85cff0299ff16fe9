"""What a study of the simulated shop's variants would really earn."""

from pathlib import Path

import numpy as np
import pandas as pd

from recsys_pipeline.analysis.tradeoffs import convergence
from recsys_pipeline.project.judging import offline_values
from recsys_pipeline.project.loading import StoredLists, load_fold
from recsys_pipeline.project.project import Project
from recsys_pipeline.simulation.ab_tests import ab_test, true_conversion
from recsys_pipeline.simulation.files import numbers_of
from recsys_pipeline.simulation.shop import Shop
from recsys_pipeline.simulation.traffic import FIRST_MONDAY

SHOWN = 10
ARMS = 8
VISITORS = 50_000


def true_conversions(project: Project, shop: Shop) -> pd.Series:
    """By variant, for the top ten of its lists in the last fold."""
    fold = load_fold(project, project.ready("recommendations")[-1].fold)
    assert fold.window.start
    lists, week = StoredLists(project, fold), (fold.window.start - FIRST_MONDAY).days // 7
    users = numbers_of(fold.queries["catalogue"].ids.to_pylist())
    items = np.append(numbers_of(fold.train.item_ids.to_pylist()), -1)
    rates = [true_conversion(shop, users, items[lists.read(own, "logged")[:, :SHOWN]], week) for own in lists.variants]
    return pd.Series(rates, lists.variants)


def converged_variants(project: Project) -> list[str]:
    found = convergence(offline_values(project, "logged"), project.study.verdict.converged_share)
    return list(found.variant[found.converged])


def write_ab_test(project: Project, shop: Shop, path: Path) -> None:
    """A simulated experiment on a few converged variants, drawn at random."""
    rng = np.random.default_rng(shop.settings.seed)
    arms = rng.permutation(converged_variants(project))[:ARMS]
    ab_test(true_conversions(project, shop)[arms].to_dict(), VISITORS, rng).to_csv(path, index=False)
