"""Logs with returns, wrong clocks and fields inside objects, from `init` to the export."""

import json
from datetime import date, timedelta
from pathlib import Path

import pandas as pd
import pytest

from recsys_pipeline.api.launch import export
from recsys_pipeline.logs.strays import first_stray_day
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline_tests.logs.cases import counts, init, read
from recsys_pipeline_tests.support import POPULAR, planted_log, select


def leaders(variant):
    """The items that head the exported lists, the most frequent first."""
    with Project(Path("study.toml")) as project:
        export(project, "lists.csv", [variant], 2, False)
    return list(pd.read_csv("lists.csv", dtype=str).sort_values("rank", kind="stable").item_id.unique())


def test_init_leaves_returns_out(case):
    case("returns")
    project, said = init("orders.csv")
    assert "negative Quantity are returns, and are left out: 215 of 1,315 rows" in " ".join(said.split())
    assert counts(project) == (1100, 0, 215)
    best = select(project, "SELECT item_id FROM raw_events GROUP BY ALL ORDER BY count(*) DESC")
    assert best[0] == ("21016",) and ("21099",) not in best


@pytest.mark.slow
def test_an_item_that_was_only_returned_does_not_lead_the_export(case):
    case("returns")
    init("orders.csv")
    drafted = Path("study.toml").read_text()
    Path("study.toml").write_text(drafted[: drafted.index("[[models]]")] + POPULAR)
    assert leaders("popular")[0] == "21016"


def test_returns_are_left_out_beside_a_stated_filter(case):
    case("returns")
    project, _ = init("orders.csv", "--where", "StockCode = '21099' OR StockCode != '21016'")
    assert not select(project, "FROM raw_events WHERE item_id IN ('21016', '21099')")


@pytest.mark.slow
def test_wrong_clocks_do_not_move_the_end_of_the_log(case):
    case("future-row")
    assert leaders("trending") == ["1", "46"]


def test_the_run_names_the_rows_of_wrong_clocks(case):
    case("future-row")
    project = read()
    strays = select(project, "SELECT line, reason[:10] FROM rejected WHERE reason LIKE '%clock%' ORDER BY 2")
    lines = Path("events.csv").read_text().splitlines()
    assert [day for _, day in strays] == ["2026-03-02", "2031-05-06"]
    assert all(day in lines[line - 1] for line, day in strays)
    assert "a wrong clock" in " ".join(project.warnings()) and sum(counts(project)) == len(lines) - 1
    assert select(read(log="end = 2032-01-01"), "SELECT year(max(time)) FROM raw_events") == [(2031,)]


def test_init_finds_the_last_week_in_spite_of_wrong_clocks(case):
    case("future-row")
    assert init("events.csv")[0].study.split.last_window is None


@pytest.mark.parametrize(
    ("usual", "later", "expected"),
    [
        (40, {10: 1}, 10),
        (40, {1: 1, 400: 2, 3000: 1}, 400),  # the export ran just after midnight
        (100_000, dict.fromkeys(range(1, 300), 20), 2),  # a large log has some on every day
        (3, {700: 1}, 700),
        (40, {2: 1}, None),  # a quiet weekend
        (40, {400: 12}, None),  # a new season has begun
        (1, {30: 1}, None),  # a sparse log has such gaps
    ],
)
def test_a_trickle_after_the_end_is_stray_and_a_pause_is_not(usual, later, expected):
    end = date(2024, 3, 31)
    events = {end + timedelta(day): count for day, count in (dict.fromkeys(range(-59, 1), usual) | later).items()}
    assert first_stray_day(events) == (expected and end + timedelta(expected))


def test_init_finds_fields_inside_an_object(case):
    case("nested-properties")
    project, _ = init("export.jsonl")
    assert project.study.log.columns.time == "properties.time"
    assert select(project, "SELECT count(*), count(DISTINCT user_id) FROM raw_events") == [(900, 90)]


@pytest.mark.parametrize("name", ["log.jsonl", "log.parquet", "log.csv"])
def test_fields_are_found_at_any_depth_and_in_any_format(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    log = planted_log()
    rows = pd.DataFrame({"time": log.time.astype(str), "context": [{"user": {"id": user}} for user in log.user_id]})
    rows["properties"] = [{"sku": item, "colour": "red"} for item in log.item_id]
    rows.to_json("log.jsonl", orient="records", lines=True)
    rows.to_parquet("log.parquet")
    rows.assign(context=rows.context.map(json.dumps), properties=rows.properties.map(json.dumps)).to_csv("log.csv")
    pairs = select(init(name)[0], "SELECT user_id, item_id FROM raw_events")
    assert sorted(pairs) == sorted(zip(log.user_id, log.item_id, strict=True))
