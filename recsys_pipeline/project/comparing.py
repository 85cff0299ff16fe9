"""Which of a project's tests can be compared, and comparing them."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from recsys_pipeline.analysis.bootstrap import by_user
from recsys_pipeline.analysis.comparison import Comparison, compare_tests
from recsys_pipeline.analysis.leaderboard import Entrants
from recsys_pipeline.project.judging import Judge
from recsys_pipeline.study.evaluation import Objective

DENSE_VIEWS = ("exposure_weighted", "borrowed_exposure")
PAIRS = (("logged", "random"), *(("dense", other) for other in (*DENSE_VIEWS, "logged")))


def comparisons(
    judge: Judge, objective: Objective, folds_of: Mapping[str, Sequence[str]]
) -> Iterator[tuple[dict[str, str], Comparison]]:
    """Each pair of tests that shares users, on the full view. `folds_of` gives each test's folds."""
    for pair in PAIRS:
        tests = [("dense", name) if name in DENSE_VIEWS else (name, None) for name in pair]
        folds = [fold for fold in folds_of[tests[0][0]] if fold in folds_of[tests[1][0]]]
        if view := tests[1][1]:
            folds = [fold for fold in folds if view in judge.test(fold, "dense")[0].weightings]
        if not (variants := judge.variants(folds)):
            continue
        own = Objective(metric="recall" if "dense" in pair else objective.metric, k=objective.k)
        first, second = ([judge.part(fold, test, variants, own, view) for fold in folds] for test, view in tests)
        users = pa.concat_arrays([part.user_ids for part in first]).unique().sort()
        seed = judge.project.study.verdict.seed
        if found := compare_tests(Entrants.of(variants), by_user(first, users), by_user(second, users), seed):
            measure = "uauc" if judge.kind == "ranker" else f"{own.metric}@{own.k}"
            yield {"kind": judge.kind, "measure": measure, "first_test": pair[0], "second_test": pair[1]}, found
