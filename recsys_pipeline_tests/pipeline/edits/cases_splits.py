"""An edit for each key that shapes the folds."""

from datetime import date

from recsys_pipeline_tests.pipeline.edits.world import Edit

SESSIONS = {"split.protocol": "next-purchase"}
UNTIMED = {"split.protocol": "untimed"}
SEALED = {"split.holdout": True, "split.sealed": True}

CASES = {
    "relevance.events": Edit(["purchase"]),
    "relevance.targets": Edit(["purchase"]),
    "relevance.weight_by": Edit("value"),
    "relevance.min_value": Edit(3),
    "relevance.weights": Edit({"purchase": 9.0}),
    "split.protocol": Edit("leave-last-out"),
    "split.folds": Edit(2),
    "split.holdout": Edit(True),
    "split.window_weeks": Edit(2),
    "split.last_window": Edit(date(2024, 1, 8)),
    "split.repeats": Edit(True),
    "split.cold_users": Edit("drop"),
    "split.horizon": Edit("1 minute", SESSIONS),
    "split.session_share": Edit(0.5, SESSIONS),
    "split.test_share": Edit(0.5, UNTIMED),
    "split.seed": Edit(1, UNTIMED),
    "split.min_known_queries": Edit(1000),
    "split.train_on_random": Edit(True, {"log.columns.exposure": "shown"}),
    "split.sealed": Edit(True, {"split.holdout": True}),
    "hypotheses": Edit(["item_knn wins"], SEALED, no_effect="only a seal records them, as test_sealing shows"),
}
