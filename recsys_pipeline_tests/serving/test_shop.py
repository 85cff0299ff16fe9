"""Simulated sessions in Coveo's format, from the files to the HTTP API."""

from datetime import timedelta

import duckdb
import pyarrow as pa
import pytest
from fastapi.testclient import TestClient

from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.folds import load_fold
from recsys_pipeline.pipeline.results.serving import load_service
from recsys_pipeline.pipeline.stages.diagnostics import check_periods
from recsys_pipeline.serving.app import build_app
from recsys_pipeline.serving.messages import Request
from recsys_pipeline.simulation.formats import write_coveo
from recsys_pipeline.simulation.shop import Shop, ShopSettings
from recsys_pipeline_tests.support import build, build_fold, fit, frame, models, planted_log, select, write_study

STUDY = """[log]
preset = "coveo"
path = "coveo"
[split]
folds = 1
holdout = false
[evaluation]
k = [20]
objective = { metric = "hit_rate", k = 20 }
[serving]
variant = "two_stage"
max_queries = 300
clients = 8
max_p99_ms = 60000
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    write_coveo(Shop(ShopSettings(users=8000, items=1500, weeks=6)), folder / "coveo")
    more = models("sasrec", epochs=1, factors=16, blocks=1)
    (folder / "study.toml").write_text(STUDY + models("recent_items", "item_graph", "two_stage", "als") + more)
    return build(folder / "study.toml")


@pytest.fixture(scope="module")
def client(shop):
    return TestClient(build_app(load_service(Context(shop), "item_graph")))


@pytest.mark.slow
def test_two_stage_leads_its_sources(shop):
    """A shop this small cannot show its lead over item_graph clear of zero; benchmarks/sessions.py has a larger one."""
    board = frame(shop, "FROM leaderboard").set_index("variant")
    assert len(board) == 5 and board.index[0] == "two_stage"
    assert board.gap_low["recent_items"] > 0 and board.gap["item_graph"] > 0


@pytest.mark.slow
def test_every_target_is_a_hit_or_is_lost_at_one_stage(shop):
    stages = dict(select(shop, "SELECT stage, targets FROM misses"))
    hits = "SELECT count(*) FROM recommendations JOIN targets USING (query_id, item_id) WHERE variant = 'two_stage' AND rank <= 20"
    assert [(sum(stages.values()),)] == select(shop, "SELECT targets FROM folds")
    assert [(stages["hit"],)] == select(shop, hits)
    assert select(shop, "SELECT round(sum(share_of_gain), 6) FROM feature_importances") == [(1,)]
    assert select(shop, "SELECT targets FROM candidate_recall WHERE source = 'all'")[0][0] > stages["hit"]


@pytest.mark.slow
def test_the_check_notices_history_that_reaches_the_rankers_period(shop):
    periods = shop.table("diagnostics", "training_periods", shop.windows()[0].fold)
    (row,) = periods.to_pylist()
    late = pa.Table.from_pylist([row | {"history_last_event": row["ranker_start"] + timedelta(seconds=1)}])
    assert check_periods([periods]).passed and not check_periods([late]).passed


def test_with_too_few_known_queries_two_stage_says_so(tmp_path):
    with pytest.raises(ValueError, match="too few known queries to train on"):
        fit(build_fold(tmp_path, planted_log(users=12)), "two_stage")


@pytest.mark.slow
def test_a_replay_by_eight_clients_gives_the_batch_lists(shop):
    rows = frame(shop, "FROM replay").set_index("kind")
    assert set(rows.index) == {"all", "known", "unknown", "no event after the query"}
    assert rows.queries["all"] == 300 == rows.queries.sum() / 2
    assert not rows[["failure_share", "empty_share", "mismatch_share"]].any(axis=None)
    assert all(check.passed for check in shop.require("replay").checks)


@pytest.mark.slow
def test_unknown_items_and_users_get_the_fallback_marked(shop, client):
    answer = client.post("/recommend", json={"user_id": "nobody", "events": [{"item_id": "nothing"}], "k": 3}).json()
    train = load_fold(Context(shop), shop.windows()[0].fold).train
    assert [item["item_id"] for item in answer["items"]] == train.item_ids.take(train.most_popular[:3]).to_pylist()
    assert (answer["fallback"], answer["unknown_user"], answer["unknown_items"]) == (True, True, ["nothing"])
    known = client.post("/recommend", json={"events": [{"item_id": answer["items"][0]["item_id"]}]}).json()
    assert not known["fallback"] and len(known["items"]) == 20
    assert (
        client.get("/health").json()["status"] == "ok" and "/recommend" in client.get("/openapi.json").json()["paths"]
    )


@pytest.mark.slow
def test_the_values_of_a_request_cost_no_sql(client, monkeypatch):
    monkeypatch.delattr(duckdb, "connect")
    monkeypatch.delattr(duckdb.DuckDBPyConnection, "execute")
    events = [{"item_id": "nothing", "value": value} for value in range(200)]
    assert client.post("/recommend", json={"events": events}).status_code == 200


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{}", 422),
        (b"not json", 422),
        (b'{"user_id": "u", "k": 0}', 422),
        (b'{"user": "u"}', 422),
        (b'{"user_id": "\\ud800"}', 422),
        (b'{"events": [{"value": NaN}]}', 422),
        (b'{"events": [{"time": "yesterday"}]}', 422),
        (b'{"user_id": "' + b"x" * 2_000_000 + b'"}', 413),
    ],
    ids=range(8),
)
def test_bad_requests_get_a_4xx(client, body, status):
    response = client.post("/recommend", content=body, headers={"content-type": "application/json"})
    assert response.status_code == status and 0 < len(str(response.json()["detail"])) < 1000


def test_a_user_id_gets_the_batch_list_from_any_family(tmp_path):
    families = ("random", "popular", "item_knn", "ease", "als", "bpr", "item_graph", "two_stage")
    project = build(write_study(tmp_path, planted_log(), rest=models(*families)), "recommendations")
    for family in families:
        served = [
            item.item_id for item in load_service(Context(project), family).answer(Request(user_id="u7", k=5)).items
        ]
        batch = (
            f"SELECT item_id FROM recommendations WHERE variant = '{family}' AND query_id = 'u7' ORDER BY rank LIMIT 5"
        )
        assert [(item,) for item in served] == select(project, batch)
