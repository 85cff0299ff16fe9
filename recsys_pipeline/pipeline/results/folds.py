"""Folds that have passed their checks."""

from pydantic import BaseModel

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.engine.asset import Asset
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.splits.fold import TESTS, Fold
from recsys_pipeline.store.tables import ParquetTables
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.study.split import Relevance, Split

CHOOSE_FOLDS = {"folds", "holdout", "last_window", "sealed"}  # the keys of [split] that shape no single fold


class FoldFacts(BaseModel):
    split: Split
    relevance: Relevance | None = None
    tests: list[str]  # those that have targets
    new_for_days: float | None = None  # of the metric `new_share`, which a log without times lacks


folds = Asset("folds", "fold", FoldFacts)


def load_fold(context: Context, key: str) -> Fold:
    """The one way to a fold. One that failed its checks has no manifest, and is refused here."""
    stored = context.read(folds, key)
    paths = {name: context.path(files[0]) for name, files in stored.tables.items()}
    return Fold(context.window(key), stored.facts.split, ParquetTables(paths), stored.facts.new_for_days)


def with_test(context: Context, objective: Objective) -> Objective:
    """The objective with its test named: by default, the first that the validation folds have."""
    if not (keys := context.folds_with(folds, "validation")):
        raise UserError("no validation fold has passed its checks yet. Materialize one first.")
    present = {test for key in keys for test in context.read(folds, key).facts.tests}
    tests = [test for test in TESTS if test in present]
    if objective.test and objective.test not in tests:
        raise UserError(f"the objective's {objective.test} test has no targets. The folds have: {', '.join(tests)}.")
    test = objective.test or tests[0]
    return (objective if test == "logged" else objective.unhedged).model_copy(update={"test": test})


def holdout_of(context: Context) -> Window | None:
    return next((window for window in context.windows() if window.role == "holdout"), None)
