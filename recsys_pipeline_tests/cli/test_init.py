import numpy as np
import pandas as pd
import pytest

from recsys_pipeline.api.drafting import draft_study
from recsys_pipeline.errors import UserError
from recsys_pipeline.store.store import Store
from recsys_pipeline_tests.support import DATA, build, planted_log, real_study, recsys, select


def drafted(folder, path, **given):
    draft = draft_study(str(path), folder / "study.toml", given, Store(folder / "scratch"))
    (folder / "study.toml").write_text(draft.text())
    return draft, build(folder / "study.toml", until="folds")


@pytest.mark.slow
def test_the_command_writes_a_study_that_runs_and_names_other_candidates(tmp_path):
    log = planted_log(weeks=5).set_axis(["Customer ID", "SKU", "Ordered At"], axis=1).assign(visitor_id=1)
    log.to_csv(tmp_path / "orders.csv", sep=";", index=False)
    result = recsys("init", tmp_path / "orders.csv", "--output", tmp_path / "study.toml")
    assert "user is Customer ID, item is SKU, time is Ordered At" in result.stderr
    assert "might instead be visitor_id" in result.stderr
    assert select(build(tmp_path / "study.toml", until="folds"), "SELECT count(*) FROM folds") == [(4,)]
    again = recsys("init", tmp_path / "orders.csv", "--output", tmp_path / "study.toml")
    assert again.returncode == 2 and "left as it is" in again.stderr


def test_day_and_month_are_taken_only_where_one_order_fits(tmp_path):
    log = planted_log()
    log.to_csv(tmp_path / "log.csv", index=False, date_format="%d/%m/%Y %H:%M")
    assert drafted(tmp_path, tmp_path / "log.csv")[0].sections["log"]["time_format"] == "%d/%m/%Y %H:%M"
    log[log.time.dt.day <= 12].to_csv(tmp_path / "log.csv", index=False, date_format="%d/%m/%Y")
    with pytest.raises(UserError, match="day first or month first"):
        drafted(tmp_path, tmp_path / "log.csv")


def test_an_unknown_column_lists_what_there_is(tmp_path):
    pd.DataFrame({"who": np.arange(50) % 9, "what": range(50)}).to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(UserError, match="The columns are: who, what"):
        drafted(tmp_path, tmp_path / "log.csv")
    draft, _ = drafted(tmp_path, tmp_path / "log.csv", columns={"user": "who", "item": "what"})
    assert draft.sections["split"]["protocol"] == "untimed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "given", "protocol"),
    [
        ("online-retail/online_retail.csv.gz", {}, "window"),
        ("movielens-small/ratings.csv", {}, "leave-last-out"),
        ("movielens-small", {"preset": "movielens"}, "leave-last-out"),
        ("coat/self_selected.csv", {}, "untimed"),
        ("taobao/UserBehavior.csv.gz", {"header": ["user", "product", "kind", "behaviour", "timestamp"]}, "window"),
    ],
)
def test_real_logs_get_a_study_whose_folds_pass(tmp_path, path, given, protocol):
    real_study("coat")
    assert drafted(tmp_path, DATA / path, **given)[1].study.split.protocol == protocol
