import numpy as np
import pandas as pd
import pytest

from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.pipeline.results.metrics import metrics
from recsys_pipeline.verdict.history import breaks
from recsys_pipeline_tests.support import build, frame, models, planted_log, write_study


def weeks_of(values):
    return pd.DataFrame(
        {
            "fold": [f"w{week:02}" for week in range(len(values))],
            "value": values,
            "variant": "a",
            "standard_error": 0.01,
            "outdated": False,
        }
    )


def test_a_week_that_breaks_is_named_and_noise_seldom_is():
    rng, watched = np.random.default_rng(0), {"a": "the leader"}
    alarms = [len(list(breaks(weeks_of(rng.normal(0.3, 0.02, 8)), watched))) for _ in range(300)]
    assert np.mean(alarms) <= 0.02
    (sentence,) = breaks(weeks_of([0.30, 0.31, 0.29, 0.30, 0.15]), watched)
    assert "w04 breaks from the past: the leader, a, has 0.15, against 0.29 to 0.31" in sentence


@pytest.mark.slow
def test_history_holds_backfilled_folds_until_the_rules_change(tmp_path):
    study = write_study(tmp_path, planted_log(), rest=models("popular", "item_knn"))
    with Project(study) as project:
        Planner(project, GRAPH).update([metrics], lambda: ["2024-01-15"])
    project = build(study, "history")
    rows = frame(project, "FROM history").set_index(["fold", "variant"])
    assert rows.role.groupby("fold").first().to_dict() == {"2024-01-15": "backfill", "2024-01-22": "validation"}
    board, latest = frame(project, "FROM leaderboard").set_index("variant"), rows.loc["2024-01-22"]
    for column in ("value", "low", "high"):
        assert latest[column].to_dict() == pytest.approx(board[column].to_dict())
    assert latest.lift["item_knn"] == pytest.approx(board.value["item_knn"] / board.value["popular"] - 1)

    study.write_text(study.read_text().replace("[split]", "[split]\nrepeats = true"))
    project = build(study, "history")
    assert set(frame(project, "FROM history").fold) == {"2024-01-22"}
    assert any("leaves out 1 earlier folds" in warning for warning in project.warnings())
