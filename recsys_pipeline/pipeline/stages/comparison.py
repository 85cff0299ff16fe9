"""Whether the logged test misleads, and what a sealed holdout could show."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd
import pyarrow as pa

from recsys_pipeline.pipeline.engine.asset import NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.alignment import alignment, chosen_objective
from recsys_pipeline.pipeline.results.folds import folds, holdout_of
from recsys_pipeline.pipeline.results.leaderboard import power, test_comparison
from recsys_pipeline.pipeline.results.lists import recommendations
from recsys_pipeline.pipeline.results.metrics import metrics, ranker_metrics
from recsys_pipeline.pipeline.results.scorer import Scorer
from recsys_pipeline.pipeline.results.scorers import SCORERS
from recsys_pipeline.pipeline.results.trials import trained_rankers
from recsys_pipeline.splits.fold import TESTS
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.verdict.bootstrap import bootstrap, by_user
from recsys_pipeline.verdict.comparison import Comparison, compare_tests
from recsys_pipeline.verdict.leaderboard import SeedGroups, standings

DENSE_VIEWS = ("exposure_weighted", "borrowed_exposure")
PAIRS = (("logged", "random"), *(("dense", other) for other in (*DENSE_VIEWS, "logged")))


@stage(test_comparison, "verdict", inputs=[metrics, ranker_metrics, alignment])
def build_test_comparison(context: Context, key: str) -> Output[NoFacts]:
    """The same models and users under two tests: which gaps change, and which reverse."""
    tables: dict[str, list[pd.DataFrame]] = {}
    for scorer in (of_kind(context) for of_kind in SCORERS.values()):
        for role in ("validation", "holdout"):
            folds_of = {test: scorer.folds(role, test) for test in TESTS}
            for labels, found in comparisons(scorer, chosen_objective(context), folds_of):
                summary = pd.DataFrame([found.summary]).astype({"first_winner": "string", "second_winner": "string"})
                named = {"test_comparison": summary, "gap_changes": found.changes, "test_places": found.places}
                for name, rows in named.items():
                    tables.setdefault(name, []).append(rows.assign(role=role, **labels)[["role", *labels, *rows]])
    return Output({name: pd.concat(rows) for name, rows in tables.items()})


@stage(power, "verdict", inputs=[recommendations, metrics, trained_rankers, alignment])
def build_power(context: Context, key: str) -> Output[NoFacts]:
    """What the sealed holdout could detect: standard errors and smallest detectable gaps, and no value or order."""
    holdout, objective, rows = holdout_of(context), chosen_objective(context), []
    assert holdout
    for kind, of_kind in SCORERS.items():
        scorer = of_kind(context, sealed=True)
        if not context.find(scorer.fitting, holdout.fold) or not (variants := scorer.variants([holdout.fold])):
            continue
        groups = SeedGroups.of(variants)
        tests = [test for test in context.read(folds, holdout.fold).facts.tests if test in scorer.tests]
        if len(groups.names) > 1:
            for test in tests:
                per_user = by_user([scorer.values(holdout.fold, test, variants, objective)])
                values = bootstrap(*per_user, seed=context.study.verdict.seed)
                error, detectable = pd.Series(values.error).median(), standings(groups, values).detectable[1:].median()
                rows.append((kind, f"gap on the {test} test", values.users, error, detectable))
        folds_of = {test: [holdout.fold] if test in tests else [] for test in TESTS}
        for labels, found in comparisons(scorer, objective, folds_of):
            what = "change of a gap from {first_test} to {second_test}".format(**labels)
            rows.append((kind, what, found.summary["users"], found.changes.error.median(), found.summary["detectable"]))
    columns = ["kind", "quantity", "users", "standard_error", "detectable"]
    return Output({"power": pd.DataFrame(rows, columns=columns)} if rows else {})


def comparisons(
    scorer: Scorer, objective: Objective, folds_of: Mapping[str, Sequence[str]]
) -> Iterator[tuple[dict[str, str], Comparison]]:
    """Each pair of tests that shares users, on the full view. `folds_of` gives each test's folds."""
    for first_test, second_name in PAIRS:
        second_test, view = ("dense", second_name) if second_name in DENSE_VIEWS else (second_name, None)
        shared = [fold for fold in folds_of[first_test] if fold in folds_of[second_test]]
        if view:
            shared = [fold for fold in shared if view in scorer.views(fold)]
        if not (variants := scorer.variants(shared)):
            continue
        measured = Objective(metric="recall" if first_test == "dense" else objective.unhedged.metric, k=objective.k)
        first = [scorer.values(fold, first_test, variants, measured) for fold in shared]
        second = [scorer.values(fold, second_test, variants, measured, view) for fold in shared]
        users = pa.concat_arrays([values.user_ids for values in first]).unique().sort()
        seed = scorer.context.study.verdict.seed
        both = by_user(first, users), by_user(second, users)
        if found := compare_tests(SeedGroups.of(variants), *both, seed, scorer.far_behind(first_test)):
            measure = scorer.measure(measured).short
            yield {"kind": scorer.kind, "measure": measure, "first_test": first_test, "second_test": second_name}, found
