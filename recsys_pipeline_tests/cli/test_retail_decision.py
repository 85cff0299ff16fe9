"""`init` and `run` on Online Retail with a buy-it-again list as production, against a plain pandas script."""

import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from recsys_pipeline.cli.main import app
from recsys_pipeline.cli.summary import decision_summary
from recsys_pipeline_tests.support import DATA, build, frame, models, real_study

pytestmark = pytest.mark.slow

WEEKS = pd.date_range("2011-11-07", periods=4, freq="7D")  # three validation weeks, and the holdout
PRODUCTION = '[verdict]\nbaseline = "production"\n' + models("lists", name="production", path="again.csv")


def precisions(log, lists, week):
    """For each user who buys in the week."""
    bought = log.loc[
        log.time.between(week, week + pd.Timedelta(weeks=1), "left"), ["user_id", "item_id"]
    ].drop_duplicates()
    return lists.merge(bought).groupby("user_id").size().reindex(bought.user_id.unique(), fill_value=0) / 10


def test_production_is_kept_with_the_lift_that_pandas_gives(tmp_path):
    real_study("retail-quick")
    log = pd.read_csv(DATA / "online-retail" / "online_retail.csv.gz", dtype=str).dropna(subset="CustomerID")
    log = pd.DataFrame({"user_id": log.CustomerID, "item_id": log.StockCode, "time": pd.to_datetime(log.InvoiceDate)})
    log = log[log.time >= "2011-09-05"]
    log.to_csv(tmp_path / "log.csv", index=False)
    again, ours, theirs = [], [], []
    for week in WEEKS:
        past = log[log.time < week]
        counts = past.groupby(["user_id", "item_id"]).size().rename("score").reset_index()
        top = counts.sort_values(["score", "item_id"], ascending=[False, True]).groupby("user_id").head(10)
        again.append(top.assign(fold=str(week.date())))
        popular = counts.groupby("item_id").size().sort_values(ascending=False, kind="stable").index[:10]
        everyone = pd.MultiIndex.from_product([log.user_id.unique(), popular], names=["user_id", "item_id"])
        ours.append(precisions(log, top, week))
        theirs.append(precisions(log, everyone.to_frame(index=False), week))
    pd.concat(again).to_csv(tmp_path / "again.csv", index=False)

    study = tmp_path / "study.toml"
    assert CliRunner().invoke(app, ["init", str(tmp_path / "log.csv"), "--output", str(study)]).exit_code == 0
    text = study.read_text()
    assert "targets are items that the user had on an earlier day" in text and "repeats = true" in text
    text = re.sub(r"sweep = .*", 'family = "popular"', text)
    study.write_text(
        text.replace('# objective = { metric = "recall"', 'objective = { metric = "precision"') + PRODUCTION
    )
    project = build(study, "verdict")

    gaps = pd.concat(theirs[:3]).groupby(level=0).sum() - pd.concat(ours[:3]).groupby(level=0).sum()
    assert gaps.mean() < -2 * gaps.sem() and decision_summary(project)["decision"] == "keep"
    lift = frame(project, "FROM lifts WHERE variant = 'popular' AND segment = 'all'").lift.item()
    assert lift == pytest.approx(np.concatenate(theirs[:3]).mean() / np.concatenate(ours[:3]).mean() - 1)
    quoted = project.require("verdict").details["decision"]["quoted"]["lift"]
    assert quoted == pytest.approx(theirs[3].mean() / ours[3].mean() - 1)
