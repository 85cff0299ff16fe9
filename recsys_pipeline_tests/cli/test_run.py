import csv
import json
import tomllib

import pytest

from recsys_pipeline_tests.support import models, planted_log, real_study, recsys, write_study

RETAIL_FOLDS = [
    ["2011-11-14", "validation", "488", "433", "7146"],
    ["2011-11-21", "validation", "426", "370", "5941"],
    ["2011-11-28", "holdout", "471", "401", "5367"],
]
# By fold, for popular and then EASE.
RETAIL_METRICS = {
    "metric = 'precision' AND k = 10 AND view = 'full'": [0.03326, 0.07113, 0.02541, 0.06676, 0.02145, 0.05935],
    "metric = 'ndcg' AND k = 10 AND view = 'full'": [0.03889, 0.08727, 0.02648, 0.08720, 0.02444, 0.07850],
    "metric = 'pauc' AND k = 3 AND view = 'full'": [0.00637, 0.02014, 0.00215, 0.01941, 0.00402, 0.02363],
    "metric = 'pauc' AND k = 3 AND view = 'iqr' AND iqr_coef = -0.25": [
        *(0.00340, 0.01339, 0.00167, 0.01334, 0.00314, 0.01747)
    ],
}


@pytest.mark.slow
def test_online_retail_gives_the_reference_figures(tmp_path):
    study = real_study("retail-quick")

    def query(sql):
        return list(csv.reader(recsys("query", study, sql, "--store", tmp_path).stdout.splitlines()))[1:]

    result = recsys("run", study, "--store", tmp_path, "--json")
    assert json.loads(result.stdout)["fitted"] == 6
    assert query("SELECT fold, role, queries, known_queries, targets FROM folds ORDER BY fold") == RETAIL_FOLDS
    for where, expected in RETAIL_METRICS.items():
        values = query(f"SELECT value FROM metrics WHERE {where} ORDER BY fold, variant DESC")
        assert [float(value) for (value,) in values] == pytest.approx(expected, abs=1e-4)


def test_a_run_prints_ten_lines_at_most_and_then_a_block_with_real_ids(tmp_path):
    study = write_study(tmp_path, planted_log(), rest=models("popular") + models("item_knn", neighbours=11))
    result = recsys("run", study)
    assert result.returncode == 0
    said, block = result.stdout.split("\n\n")
    lines = said.splitlines()
    assert len(lines) <= 10 and lines[0] == "A/B test item_knn against popular." and "recsys ui" in result.stderr
    assert "recsys export" in lines[-3] and lines[-2] == "Ids: item_knn is item_knn-neighbours=11"
    assert list(tomllib.loads(block)["experiments"][0]["arms"]) == ["popular", "item_knn-neighbours=11"]
    assert (tmp_path / ".recsys" / "study" / "store.json").exists()
    mistaken = recsys("query", study, "FROM metrix")
    assert mistaken.returncode == 2 and "The tables are" in mistaken.stderr


def test_a_mistake_exits_2_without_a_traceback(tmp_path):
    study = write_study(tmp_path, planted_log(), columns={"user": "usre_id", "item": "item_id", "time": "time"})
    result = recsys("run", study)
    assert (result.returncode, result.stdout) == (2, "")
    assert (
        "log.csv" in result.stderr and "Did you mean 'user_id'?" in result.stderr and "Traceback" not in result.stderr
    )
