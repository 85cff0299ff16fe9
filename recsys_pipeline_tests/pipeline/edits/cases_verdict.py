"""An edit for each key that says how variants are judged."""

from recsys_pipeline_tests.pipeline.edits.cases_sources import SECTIONS
from recsys_pipeline_tests.pipeline.edits.cases_splits import SESSIONS
from recsys_pipeline_tests.pipeline.edits.world import Edit

ITEMS = {"items.path": "items", "items.columns": {"categories": "kind", "vector": "vector"}}
ONLINE = {"online.path": "online.csv", "verdict.converged_share": 0}
PLANNED = {"split.repeats": True, "verdict.baseline": "random"}
OBJECTIVE = {"evaluation.objective": {"metric": "ndcg", "k": 3}}
RANKERS = {
    "relevance.min_value": 3,
    "log.extra": ["liked", "price"],
    "models": None,
    "rankers": [{"family": "logistic"}],
}
MIXING = RANKERS | {"log.columns.exposure": "shown", "rankers": [{"family": "click_rate"}]}
TWO_FURTHER_TESTS = SECTIONS["tests"] | {"tests.kind": "dense", "log.columns.exposure": "shown"}
BEAM = ITEMS | {"models": [{"family": "semantic_id", "epochs": 1, "factors": 4, "blocks": 1, "codes": 4}]}

CASES = {
    "evaluation.metrics": Edit(["recsys_pipeline_tests.pipeline.edits.own_code:Stars"]),
    "title": Edit("Another name", with_report=True),
    "evaluation.k": Edit([5, 30]),
    "evaluation.iqr_coefs": Edit([-1]),
    "evaluation.min_values": Edit([4]),
    "evaluation.strata": Edit("categories", ITEMS | {"split.repeats": True}),
    "evaluation.horizons": Edit(["45 minutes"], SESSIONS),
    "evaluation.beam_widths": Edit([2], BEAM),
    "evaluation.sample_seed": Edit(1),
    "evaluation.objective.metric": Edit("recall", OBJECTIVE),
    "evaluation.objective.k": Edit(5, OBJECTIVE),
    "evaluation.objective.iqr_coef": Edit(0, OBJECTIVE),
    "evaluation.objective.test": Edit("random", OBJECTIVE | SECTIONS["tests"]),
    "evaluation.objective.view": Edit(
        "direct", SECTIONS["impressions"] | {"evaluation.objective": {"k": 3, "view": "ips"}}
    ),
    "evaluation.intersection": Edit("popular"),
    "verdict.baseline": Edit("item_knn"),
    "verdict.segments": Edit(["kind"], SECTIONS["users"]),
    "verdict.guardrails": Edit({"coverage": 9.0}),
    "verdict.arms": Edit(2, PLANNED | {"verdict.visitors_per_week": 1_000_000}),
    "verdict.min_lift": Edit(0.5, PLANNED),
    "verdict.conversion_rate": Edit(0.5, PLANNED),
    "online.metrics": Edit(["f1"], ONLINE),
    "impressions.from_log": Edit(True, {"relevance.min_value": 3}),
    "impressions.min_propensity": Edit(0.5, SECTIONS["impressions"]),
    "impressions.time_format": Edit("%d.%m.%Y", SECTIONS["impressions"]),
    "verdict.converged_share": Edit(1.0),
    "verdict.pareto": Edit(["recall", "novelty"]),
    "verdict.sampling_seeds": Edit(2),
    "verdict.seed": Edit(1, MIXING | {"impressions.mix_random": True}),
    "online.path": Edit("online-other.csv", ONLINE),
    "online.test": Edit("dense", TWO_FURTHER_TESTS | {"online.test": "random", "verdict.converged_share": 0}),
    "online.method": Edit("predicted", ONLINE),
    "impressions.labels": Edit(["liked"], RANKERS),
    "impressions.numeric": Edit(["price"], RANKERS),
    "impressions.mix_random": Edit(True, MIXING),
}
