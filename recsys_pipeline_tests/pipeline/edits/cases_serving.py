"""An edit for each key of serving."""

from recsys_pipeline_tests.pipeline.edits.world import Edit

SERVING = {"serving.variant": "popular"}

EXPORT = {"export.variants": ["popular"]}

LOGGED = "it says where a run is logged, as test_manual shows"

KINDS = {"items.path": "items", "items.columns": {"categories": "kind"}}

CASES = {
    "rules.max_per_category": Edit(1, KINDS),
    "rules.new_items": Edit(1),
    "rules.new_for_days": Edit(10, {"rules.new_items": 1}),
    "mlflow.experiment": Edit("another", no_effect=LOGGED),
    "mlflow.tracking_uri": Edit("sqlite:///another.db", no_effect=LOGGED),
    "export.variants": Edit(["item_knn"], EXPORT),
    "export.k": Edit(2, EXPORT),
    "export.similar": Edit(True, EXPORT),
    "serving.variant": Edit("item_knn", SERVING),
    "serving.clients": Edit(2, SERVING),
    "serving.max_queries": Edit(5, SERVING),
    "serving.max_p99_ms": Edit(0.5, SERVING),
    "serving.max_failure_share": Edit(1.0, SERVING),
    "serving.max_empty_share": Edit(1.0, SERVING),
}
