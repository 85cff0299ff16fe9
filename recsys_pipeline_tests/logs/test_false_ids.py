"""Cells that are no single id: rounded numbers, several ids, and padding."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from recsys_pipeline import UserError, evaluate
from recsys_pipeline.logs.packed import packed_ids
from recsys_pipeline.pipeline.engine.planner import CheckError
from recsys_pipeline_tests.logs.cases import init, read
from recsys_pipeline_tests.support import COLUMNS, build, planted_log, select, write_study

LOWEST = float(np.finfo(np.float32).min)


def test_ids_that_a_spreadsheet_rounded_are_named(case):
    case("excel-ids")
    said = r"orders.csv line 2: 4.00700E\+12 is an id that a spreadsheet has rounded"
    with pytest.raises((UserError, CheckError), match=said):
        read()
    with pytest.raises(UserError, match=said):
        init("orders.csv")
    frame = pd.read_csv("orders.csv", dtype=str).set_axis(["user_id", "item_id", "time"], axis=1)
    with pytest.raises(UserError, match="a spreadsheet has rounded"):
        evaluate(frame.assign(rank=1), frame)


def packed_log(separator, ending=""):
    """One row for each user and week, and the events that it stands for."""
    log = planted_log()
    log = log.assign(item_id=log.item_id.str.replace("-", ""), time=log.time.dt.to_period("W").dt.start_time)
    log["clicked"] = log.index % 2
    cells = log.assign(item_id=log.item_id + [ending.format(clicked) for clicked in log.clicked])
    return cells.groupby(["user_id", "time"], as_index=False).item_id.agg(separator.join), log


@pytest.mark.parametrize("separator", [" ", ",", "|"])
def test_a_run_refuses_several_ids_in_a_cell_and_its_cure_works(tmp_path, separator):
    packed, log = packed_log(separator)
    with pytest.raises(UserError, match="looks like several ids") as refusal:
        build(write_study(tmp_path, packed), "raw_events")
    cure = ['unnest = "item_id"', f'separator = "{separator}"']
    assert " and ".join(cure) in str(refusal.value)
    project = build(write_study(tmp_path, packed, log_keys="\n".join(cure)), "raw_events")
    assert sorted(select(project, "SELECT user_id, item_id FROM raw_events")) == sorted(
        zip(log.user_id, log.item_id, strict=True)
    )


def test_init_parts_news_impressions_into_ids_and_clicks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    packed, log = packed_log(" ", "-{}")
    packed.rename(columns={"item_id": "impressions"}).to_csv("shown.tsv", sep="\t", index=False)
    events = select(
        init("shown.tsv", "--column", "item=impressions")[0], "SELECT user_id, item_id, value FROM raw_events"
    )
    assert sorted(events) == sorted(zip(log.user_id, log.item_id, log.clicked, strict=True))


@pytest.mark.parametrize(
    "ids",
    [
        ["Toy Story", "Toy Story 2", "Story of a Toy", "2 Days", "Matrix, The", "Good, the Bad and the Ugly, The"],
        [f"SKU {number}" for number in range(50)],
        [f"0 986 {number} {999 - number}" for number in range(100, 400)],
        [f"{shop}|{item}" for shop in range(20) for item in range(20)],
    ],
)
def test_titles_part_numbers_and_compound_keys_are_single_ids(ids):
    assert packed_ids(pa.array(ids)) is None


def test_evaluate_refuses_a_test_with_several_ids_in_a_cell():
    packed, log = packed_log(" ")
    with pytest.raises(UserError, match=r"test: '.*' looks like several ids.*--separator ' '"):
        evaluate(log.assign(rank=log.index + 1), packed)


SHORT = [[3, 4], [5], [4, 3, 6]]
TEST = pd.DataFrame({"user_id": [0, 1, 2], "item_id": [[4], [6, 3], [6]]})
TRAIN = pd.DataFrame({"user_id": 9, "item_id": range(8)})


def metrics(lists, test=TEST):
    result = evaluate(lists, test, TRAIN, k=3, views=["full"])
    return result.metrics.set_index("metric").value.to_dict(), " ".join(result.warnings)


def lists_of(cells):
    return pd.DataFrame({"user_id": range(3), "item_id": cells})


@pytest.mark.parametrize("filler", [-1, 0, None, "[PAD]"])
def test_padding_changes_no_metric(filler):
    cells = [[*(map(str, items) if filler == "[PAD]" else items), filler, filler][:3] for items in SHORT]
    values, said = metrics(lists_of(cells))
    assert values == pytest.approx(metrics(lists_of(SHORT))[0], nan_ok=True)
    assert filler is None or "3 of 9 rows are padding" in said


def test_the_padding_of_a_test_is_no_target():
    padded = TEST.assign(item_id=[[4, -1], [6, 3], [6, -1]])
    assert metrics(lists_of(SHORT), padded)[0]["recall"] == pytest.approx(2 / 3)


@pytest.mark.parametrize("kind", ["int64", "category", "string"])
def test_an_item_with_the_lowest_float_as_its_score_is_padding(kind):
    rows = (
        lists_of([[3, 4, 1], [5, 6, -1], [4, 3, 6]])
        .explode("item_id")
        .astype({"item_id": int})
        .astype({"item_id": kind})
    )
    assert metrics(rows.assign(score=[2, 1, LOWEST, 2, LOWEST, 0, 3, 2, 1]))[0] == pytest.approx(
        metrics(lists_of(SHORT))[0], nan_ok=True
    )


def test_a_real_item_0_stays():
    values, said = metrics(lists_of([[0, 4], [5, 0, 0], [0]]), TEST.assign(item_id=0))
    assert values["recall"] == 1 and "padding" not in said


@pytest.mark.parametrize("filler", ["0", "-1", "[PAD]"])
def test_init_takes_the_filler_of_padded_histories_for_no_item(tmp_path, monkeypatch, filler):
    monkeypatch.chdir(tmp_path)
    histories = planted_log().groupby("user_id").item_id.agg(lambda items: [*items, filler, filler, filler])
    Path("log.jsonl").write_text(histories.reset_index().to_json(orient="records", lines=True))
    assert select(init("log.jsonl")[0], "SELECT count(item_id) FROM raw_events") == [(1200,)]


@pytest.mark.parametrize("other", ["BUY", "buy.", "ｂｕｙ"])
def test_a_word_that_is_spelled_in_two_ways_is_named(tmp_path, other):
    log = planted_log().assign(event=["buy", "buy", "view", other] * 300)
    columns, cure = COLUMNS | {"event": "event"}, f'events = {{ "{other}" = "buy" }}'
    assert cure in " ".join(build(write_study(tmp_path, log, columns=columns), "id_joins").warnings())
    assert not build(write_study(tmp_path, log, columns=columns, log_keys=cure), "id_joins").warnings()
    log.rename(columns={"event": "variant"}).assign(score=1).to_csv(tmp_path / "lists.csv", index=False)
    with pytest.raises(UserError, match=f"the variants 'buy' and '{other}' differ only in spelling"):
        evaluate(tmp_path / "lists.csv", log)
