"""An edit for each key that says what is fitted, where and when."""

from datetime import date

from recsys_pipeline_tests.pipeline.edits.cases_verdict import RANKERS
from recsys_pipeline_tests.pipeline.edits.world import Edit

SEARCH = {"models": [{"family": "ease", "regularization": {"low": 1.0, "high": 99.0}}], "search.trials": 2}
NO_RESULT = "it decides where or when work runs, and never its result"

CASES = {
    "models": Edit([{"family": ["popular", "ease"]}]),
    "rankers": Edit([{"family": "click_rate"}], RANKERS),
    "search.method": Edit("random", SEARCH | {"search.trials": 13}),  # TPE's first ten draws are random ones
    "search.trials": Edit(3, SEARCH),
    "search.seed": Edit(1, SEARCH),
    "search.drop_losers": Edit(True, {"models": [{"family": ["popular", "ease", "random"]}], "split.folds": 2}),
    "compute.workers": Edit(1, no_effect=NO_RESULT),
    "compute.memory_gb": Edit(4, no_effect=NO_RESULT),
    "compute.time_limit": Edit("1 hour", no_effect=NO_RESULT),
    "compute.dask": Edit("tcp://127.0.0.1:8786", no_effect=NO_RESULT),
    "automation.watch": Edit(False, no_effect=NO_RESULT),
    "automation.backfill_from": Edit(date(2024, 1, 1), no_effect="it offers folds, and only a backfill builds them"),
    "automation.settle": Edit("5 seconds", no_effect=NO_RESULT),
}
