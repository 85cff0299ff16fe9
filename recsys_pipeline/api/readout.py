"""`readout`: what A/B results show, without a study."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.experiments.columns import Columns
from recsys_pipeline.experiments.readout import read_out, rows_table, standings_of
from recsys_pipeline.experiments.results_file import read_results_files
from recsys_pipeline.experiments.results_table import Results, read_results
from recsys_pipeline.logs.reader import find_files
from recsys_pipeline.study.online import Online
from recsys_pipeline.verdict.wording.online import fault_sentences

FIRST = ["variant", "outcome", "lift", "low", "high", "ship"]


def readout(
    results: pd.DataFrame,
    baseline: str,
    split: Mapping[str, float] | None = None,
    final: bool = False,
    *,
    outcome: str | None = None,
    running_totals: bool | None = None,
) -> pd.DataFrame:
    """Each arm against the baseline on each outcome, pooled over all days and experiments, by a study's own readout.

    The columns are `variant`, `outcome`, `lift` (0.05 is 5% better), `low` and `high` (its 95% interval) and `ship`,
    and then those of the table `experiments`. An arm ships if it wins on the chosen outcome and has lost on no other.
    Rows and columns that are left out, and faulty splits, each give a Python warning.

    Args:
        results: the columns of an `[online]` file under their usual names, such as `variant`, `users`, `conversions`.
        baseline: the control arm.
        split: each arm's planned share. Without it, the arms must be even or match a round split.
        final: whether the test ended when planned and is read once. Otherwise intervals hold however often you look.
        outcome: the one to win on: conversion, revenue, mean or value. Default: the first of those that it holds.
        running_totals: whether each date's row includes the earlier ones. Default: whether they look like it.

    Raises:
        UserError: the results cannot be read. The message names the cause and the cure.
    """
    if not isinstance(results, pd.DataFrame):
        raise UserError("results must be a pandas frame. Read a file with pandas.read_csv, or name it in a study.")
    try:
        found = read_results(Columns(results.reset_index(drop=True).rename(columns=str), {}), outcome, running_totals)
    except UserError as error:
        raise UserError(f"results: {_as_arguments(str(error))}") from None
    arms = list(dict.fromkeys(arm for experiment in found.experiments for arm in experiment.users))
    baseline, shares = str(baseline), {str(arm): share for arm, share in (split or {}).items()}
    if baseline not in arms:
        raise UserError(f"the baseline '{baseline}' is none of the arms. {suggest(baseline, arms)}")
    fits = any(set(experiment.users) <= set(shares) for experiment in found.experiments)
    if shares and not (fits and all(0 < share < math.inf for share in shares.values())):
        raise UserError(f"split needs a share above 0 for each arm: {', '.join(arms)}.")
    read = read_out([replace(one, final=final, split=shares or None) for one in found.experiments], baseline)
    for note in [*found.notes, *fault_sentences(read)]:
        warnings.warn(_as_arguments(note), stacklevel=2)
    rows = [row for standing in read.standings for row in (standing.main, *standing.others)]
    faulty = [experiment for experiment in read.experiments if experiment.name in read.faults]
    unread = [one for one in standings_of(faulty, baseline) if all(row.variant != one.main.variant for row in rows)]
    rows += [row._replace(valid=False) for standing in unread for row in (standing.main, *standing.others)]
    shipping = {standing.main.variant for standing in read.standings if standing.ships}
    table = rows_table(rows).assign(ship=np.array([row.variant in shipping for row in rows], bool))
    return table[[*FIRST, *table.columns.drop(FIRST)]]


def experiments_in_file(path: str) -> Results:
    """For `recsys align`. Its columns go by their usual names."""
    online = Online(path=(path,))
    results = read_results_files({name: name for name in find_files(online)}, online)
    return Results(results.experiments, [*results.notes, *fault_sentences(read_out(results.experiments, None))])


def _as_arguments(message: str) -> str:
    """Without a study, its keys are arguments, and a frame's columns are renamed."""
    for key, argument in {
        "online.running_totals = false": "running_totals=False",
        "online.columns": "DataFrame.rename",
    }.items():
        message = message.replace(key, argument)
    return message
