"""Generated files in the shapes that teams export. Each folder of exports/ stands for one kind of fault."""

from pathlib import Path

import pandas as pd
import pytest

from recsys_pipeline import UserError, evaluate
from recsys_pipeline.study.study import load_study
from recsys_pipeline_tests.logs.cases import command, counts, init, read
from recsys_pipeline_tests.support import needs_extra, select


def one(project, sql):
    return select(project, sql)[0][0]


def values(result, metric="recall"):
    return list(result.metrics.query("metric == @metric and view == 'full'").value)


def printed(result, metric):
    rows = [line.split(",") for line in result.stdout.splitlines()]
    return (
        pd.DataFrame(rows[1:], columns=rows[0]).query("metric == @metric and view == 'full'").value.astype(float).item()
    )


def test_open_quote(case):
    case("open-quote")
    assert counts(read()) == (320, 0, 0)


def test_backslash_quote(case):
    case("backslash-quote")
    project = read(log="max_rejected_share = 1")
    assert sum(counts(project)) == 320 and "set `escape`" in project.warnings()[0]
    project = read(log="escape = '\\'\nextra = 'title'")
    assert counts(project) == (320, 0, 0)
    assert ('Pan 12"',) in select(project, "SELECT extra_title FROM raw_events")


def test_latin_1(case):
    case("latin-1")
    project = read(items="escape = '\\'")
    assert (counts(project), counts(project, "items")) == ((320, 0, 0), (30, 0, 0))
    assert ('The "Small" Café',) in select(project, "SELECT title FROM items")
    assert counts(init("ratings.csv", "--encoding", "latin-1")[0]) == (320, 0, 0)


def test_date_folders(case):
    case("date-folders")
    project, _ = init("events", until="folds")
    assert project.study.split.protocol == "window" and one(project, "SELECT max(fold) FROM folds") == "2024-01-22"


def test_delta_table(case):
    needs_extra("delta")
    case("delta-table")
    assert values(evaluate("recs", "test.csv", k=2)) == [1]
    with pytest.raises(UserError, match="parts of a Delta table"):
        evaluate("recs/*.parquet", "test.csv", k=2)


def test_empty_part(case):
    case("empty-part")
    assert counts(read()) == (3, 0, 0)


def test_no_extension(case):
    case("no-extension")
    with pytest.raises(UserError, match="`format`, such as parquet"):
        read()
    assert counts(read(log='format = "parquet"'))[0] == len(pd.read_parquet("d"))


def test_user_na(case):
    case("user-na")
    assert "The user 'NA' has 37.5%" in read().warnings()[0]
    users = "SELECT count(DISTINCT user_id) FROM events"
    declared = read("sessions", log='missing = ["NA"]')
    assert one(declared, users) == 145 and not declared.warnings()
    assert one(init("views.csv", until="sessions")[0], users) == 145


def test_float_ids(case):
    case("float-ids")
    assert "spelled as '1.0' and '1'" in read().warnings()[0]
    assert "spelled as '10' and '10.0'" in evaluate("lists.csv", "test.csv", "train.csv").warnings[0]
    assert "spelled as '10.0' and '10'" in evaluate("lists.csv", "test_float.csv").warnings[0]


def test_unjoined_items(case):
    case("unjoined-items")
    project = read()
    assert any("0% of the item ids of the log are in [items]" in warning for warning in project.warnings())
    assert one(project, "SELECT categories FROM items ORDER BY item_id") == ["Clothing, Shoes & Jewelry", "Women"]
    assert "The item might instead be parent_asin" in init("reviews.jsonl")[1]


def test_mostly_blank_user(case):
    case("mostly-blank-user")
    project, said = init("events.csv")
    assert counts(project) == (320, 0, 0) and "user is user_pseudo_id" in said and "instead be user_id" in said
    assert project.study.log.missing == {"item": ("(not set)",)}


@pytest.mark.parametrize("name", ["events.json", "train.jsonl"])
def test_nested(case, name):
    case("nested")
    assert select(init(name)[0], "SELECT count(*), count(DISTINCT item_id) FROM raw_events") == [(320, 30)]


def test_a_nested_cell_is_quoted_with_its_cure(case):
    case("nested")
    Path("study.toml").write_text(
        '[log]\npath = "train.jsonl"\ncolumns = { session = "session", item = "events" }\n[split]\nprotocol = "untimed"'
    )
    with pytest.raises(UserError, match=r'\[\{"aid":18.*Set `unnest` to "events"'):
        read()


@pytest.mark.parametrize(
    ("lists", "test", "expected"),
    [("recs.parquet", "test.csv", 1), ("recs2.parquet", "test.csv", 1), ("recs.csv", "test_lists.parquet", 1)],
)
def test_list_columns(case, lists, test, expected):
    case("list-columns")
    assert values(evaluate(lists, test, k=2)) == [expected]
    frames = [pd.read_csv(name) if name.endswith("csv") else pd.read_parquet(name) for name in (lists, test)]
    assert values(evaluate(*frames, k=2)) == [expected]
    assert values(evaluate(lists, "test.csv", k=1)) == [1]


def test_wide_lists(case):
    case("wide-lists")
    flags = ["--column", "user=customer_id", "--column", "item=prediction", "--separator", "recommendations: "]
    result = command("evaluate", "--recommendations", "submission.csv", "--test", "test.csv", "--k", "2", *flags)
    assert printed(result, "recall") == 1


def test_trec(case):
    case("trec")
    assert "a relevance or value of 0" in evaluate("run.csv", "qrels.csv", k=1).warnings[0]
    flags = ["--header", "recommendations:query_id,q0,item_id,rank,score,variant", "--where", "test:relevance != '0'"]
    flags += ["--header", "test:query_id,round,item_id,relevance"]
    assert (
        printed(command("evaluate", "--recommendations", "run.txt", "--test", "qrels.txt", "--k=1", *flags), "mrr") == 0
    )


def test_rank_bases(case):
    case("rank-bases")
    assert values(evaluate("lists.csv", "test.csv", k=1)) == [1, 1]


def test_spaced_offset(case):
    case("spaced-offset")
    project, _ = init("orders_export.csv")
    expected = sorted(pd.to_datetime(pd.read_csv("orders_export.csv")["Created at"], utc=True))
    assert len(expected) == 400
    assert [time for (time,) in select(project, "SELECT epoch(time) FROM raw_events ORDER BY 1")] == [
        time.timestamp() for time in expected
    ]


def test_named_zones(case):
    case("named-zones")
    assert dict(select(read(), "SELECT user_id, strftime(timezone('UTC', time), '%d %H') FROM raw_events")) == {
        **dict.fromkeys("ace", "04 07"),
        "b": "04 02",
        "d": "03 17",
    }


def test_int96_times(case):
    case("int96-times")
    assert one(read(), "SELECT strftime(timezone('UTC', time), '%H:%M') FROM raw_events") == "02:00"


def test_typed_headers(case):
    case("typed-headers")
    init("shop.inter")
    assert {role for role, name in load_study(Path("study.toml")).log.roles.items() if name} == {
        *("user", "item", "time", "value")
    }


def test_windows_1252(case):
    case("windows-1252")
    Path("study.toml").write_text(Path("study.toml").read_text().replace("latin-1", "cp1252"))
    assert one(read(log='extra = "title"'), "SELECT extra_title FROM raw_events") == "Men’s mug €5"


def test_cut_json_line(case):
    case("cut-json-line")
    project, _ = init("r.jsonl")
    assert counts(project) == (317, 3, 0) and one(project, "SELECT max(line) FROM rejected") == 320
