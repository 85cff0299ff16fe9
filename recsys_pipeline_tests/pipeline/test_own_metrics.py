"""Users' own metrics in a study, from the example in the docs."""

import importlib
import re
import sys

import pandas as pd
import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.engine.watching import watched_versions
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.pipeline.results.own_metrics import own_metrics
from recsys_pipeline.pipeline.results.seal import freeze_holdout
from recsys_pipeline.pipeline.results.trials import trial_counts
from recsys_pipeline_tests.support import ONE_FOLD, ROOT, build, frame, models, planted_log, select, write_study

SECTION = (ROOT / "docs" / "metrics.md").read_text(encoding="utf-8").split("## Your own metric")[1]
EXAMPLE, KEYS = (re.search(rf"```{language}\n(.*?)```", SECTION, re.DOTALL)[1] for language in ("python", "toml"))
OBJECTIVE = 'objective = { metric = "margin", k = 5 }'
TWO_MODELS = models("popular", "item_knn")
ONE_WORKER = "[compute]\nworkers = 1\n"
# It puts a user's group's dear items first, and then other groups' dear items, which nobody in the group wants.
DEAR = """
import numpy as np
from recsys_pipeline import Recommender

class Dear(Recommender):
    def fit(self, train):
        self.together = (train.positives.T @ train.positives).toarray()
        self.is_dear = np.array(train.items["extra_margin"].to_pylist()) == "50"

    def score(self, queries):
        return (queries.positives @ self.together + 1) * self.is_dear
"""
LISTED = """
class Shown(Margin):
    counts, lower_is_better = "listed", True
"""


def shop(folder, keys=KEYS, split=ONE_FOLD, entries=TWO_MODELS, code=EXAMPLE):
    log = planted_log(users=240, items_per_group=30)
    ids = pd.Series(sorted(log.item_id.unique()))
    margins = pd.DataFrame({"item_id": ids, "margin": [50 if name.endswith("0") else 1 for name in ids]})
    study = write_study(folder, log, split=split, rest=keys + ONE_WORKER + entries)
    margins.to_csv(folder / "items.csv", index=False)
    (folder / "my_metrics.py").write_text(code)
    return study


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def values(project):
    return frame(project, "FROM leaderboard").set_index("variant").value


@pytest.mark.slow
def test_the_example_of_the_docs_decides_a_study(tmp_path):
    assert len(EXAMPLE.splitlines()) < 15
    (tmp_path / "dear_model.py").write_text(DEAR)
    entries = TWO_MODELS + '[[models]]\nfamily = "dear_model:Dear"\nname = "dear"\n'
    project = build(study := shop(tmp_path, entries=entries))
    by_hand = """
        SELECT variant, sum(extra_margin::DOUBLE) / (SELECT count(*) FROM queries WHERE known) AS value
        FROM recommendations JOIN targets USING (query_id, item_id) JOIN items USING (item_id) WHERE rank <= 5 GROUP BY ALL"""
    assert values(project).to_dict() == pytest.approx(dict(select(project, by_hand)))
    assert values(project).idxmax() == "dear" and project.require("lifts").details["reason"] == "ahead"
    views = "SELECT DISTINCT view FROM metrics WHERE metric = '{}' ORDER BY 1"
    assert select(project, views.format("margin")) == select(project, views.format("ndcg"))
    page = (project.store.root / "report.html").read_text("utf-8")
    assert "What we earn on the items" in page and "each counted by your metric margin" in page

    edit(study, '"margin", k', '"ndcg", k')
    assert values(build(study, "leaderboard")).idxmax() == "item_knn"

    (tmp_path / "my_metrics.py").write_text(EXAMPLE + LISTED)
    edit(study, '"my_metrics:Margin"]', '"my_metrics:Margin", "my_metrics:Shown"]')
    study.write_text(
        study.read_text()
        + '[verdict]\nguardrails = { shown = 5, margin = -0.5 }\npareto = ["ndcg", "shown"]\nconverged_share = 0'
    )
    project = build(study, "verdict")
    assert project.require("lifts").details["blocked"] == ["dear"]
    rows = frame(project, "FROM lifts WHERE variant = 'item_knn' AND metric IN ('shown', 'margin')")
    assert len(rows) == 2 and (rows.low < rows.lift).all() and (rows.lift < rows.high).all()
    assert select(project, "SELECT variant FROM pareto WHERE on_front ORDER BY 1") == [("item_knn",), ("popular",)]


@pytest.mark.slow
def test_an_edit_is_seen_and_computed_again_without_a_fit(tmp_path):
    study = shop(tmp_path, code=EXAMPLE.replace("return ", "from metric_helper import RATE\n        return RATE * "))
    (tmp_path / "metric_helper.py").write_text("RATE = 1")
    first = build(study, "decisions")
    before, token = values(first), watched_versions(first)
    assert not Planner(first, GRAPH).staleness(Planner(first, GRAPH).stages[own_metrics.name], first.keys("fold")[0])

    (tmp_path / "metric_helper.py").write_text("RATE = 2")
    assert watched_versions(Project(study)) != token
    second = build(study, "decisions")
    assert values(second).to_dict() == pytest.approx((2 * before).to_dict()) and trial_counts(second)["fitted"] == 0

    edit(tmp_path / "my_metrics.py", ".fillna(0)", ".clip(0, 3)")
    causes = select(build(study, "decisions"), "SELECT cause FROM decisions")
    assert causes == [("the first run",), ("a metric's code",)]


def test_a_module_that_a_notebook_imported_before_its_edit_is_loaded_again(tmp_path, monkeypatch):
    study = shop(tmp_path, KEYS.replace("my_metrics", "early_metrics"))
    (tmp_path / "early_metrics.py").write_text(EXAMPLE)
    Project(study)  # which puts its folder on the path
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    importlib.import_module("early_metrics")
    edit(tmp_path / "early_metrics.py", '"margin"', '"cost"')
    assert "no column 'cost'" in str(build(study, "own_metrics").warnings())


@pytest.mark.slow
def test_a_failure_spares_the_other_metrics_but_no_verdict_that_needs_it(tmp_path):
    study = shop(tmp_path)
    assert build(study, "verdict").store.manifest("verdict", "all")
    edit(study, 'extra = ["margin"]', "")
    reason = r"margin failed: gain\(\) finds no column 'margin' among item_id, popularity\. Name it in items\.extra"
    for keys in (OBJECTIVE, "[verdict]\nguardrails = { margin = -0.1 }"):
        edit(study, OBJECTIVE, keys)
        with pytest.raises(UserError, match=reason):
            build(study, "verdict")
        assert not Project(study).store.manifest("verdict", "all")
    edit(study, "guardrails = { margin = -0.1 }", 'pareto = ["margin", "ndcg"]')
    project = build(study)
    assert sum(bool(re.search(reason, warning)) for warning in project.warnings()) == 1
    (check,) = project.require("own_metrics", project.keys("fold")[0]).checks
    assert not check.passed and not check.blocking and values(project).idxmax() == "item_knn"


@pytest.mark.slow
def test_an_edit_after_freezing_makes_the_holdout_exploratory(tmp_path):
    study = shop(tmp_path, split="folds = 1\nsealed = true")
    freeze_holdout(sealed := build(study, "power"))
    assert len(frame(sealed, "FROM power"))
    assert select(build(study, "metrics"), "SELECT DISTINCT exploratory FROM seal") == [(False,)]
    edit(tmp_path / "my_metrics.py", ".fillna(0)", ".clip(0, 3)")
    reasons = select(build(study, "metrics"), "SELECT DISTINCT reason FROM seal")
    assert reasons == [("the own metrics changed after freezing",)]


@pytest.mark.slow
def test_a_search_goes_by_it_and_history_leaves_out_what_older_code_measured(tmp_path):
    ranged = '[search]\ntrials = 2\ndrop_losers = true\n[[models]]\nfamily = "ease"\nregularization = { low = 1, high = 99 }\n'
    study = shop(tmp_path, split="folds = 2\nholdout = false", entries=models("popular") + ranged)
    project = build(study, "history")
    searched = dict(select(project, "SELECT variant, value FROM search"))
    assert len(searched) == 2 and searched == pytest.approx(values(project)[list(searched)].to_dict())
    edit(study, "folds = 2", "folds = 1")
    assert select(build(study, "history"), "SELECT count(DISTINCT fold) FROM history") == [(2,)]
    edit(tmp_path / "my_metrics.py", ".fillna(0)", ".clip(0, 3)")
    project = build(study, "history")
    assert select(project, "SELECT count(DISTINCT fold) FROM history") == [(1,)]
    assert "that margin has not measured as it is now" in str(project.warnings())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (":Margin", ":Revenue", "a built-in metric is named 'revenue' already"),
        (":Margin", ".Margin", "is no module:Class"),
        ('"margin", k', '"Margin", k', "Did you mean 'margin'"),
        ("my_metrics:", "absent:", "cannot import 'absent:Margin'"),
        ("my_metrics:", "__main__:", "in a module of its own"),
        ('Margin"]\nobjective = { metric = "margin"', 'Shown"]\nobjective = { metric = "shown"', "Make it a guardrail"),
    ],
)
def test_mistakes_are_named_before_anything_is_fitted(tmp_path, old, new, message):
    with pytest.raises(UserError, match=rf"study\.toml: evaluation\..*{message}"):
        build(shop(tmp_path, KEYS.replace(old, new), code=EXAMPLE + LISTED))
    assert not list(tmp_path.rglob("_trials"))
