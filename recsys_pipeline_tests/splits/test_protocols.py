import random

import pytest

from recsys_pipeline_tests.support import (
    COLUMNS,
    ONE_FOLD,
    POPULAR,
    build,
    day,
    models,
    planted_log,
    select,
    write_study,
)

SHOP = {"session": "session", "item": "item", "time": "time", "event": "event"}
NEXT_PURCHASE = f'{ONE_FOLD}protocol = "next-purchase"\nlast_window = 2024-01-08\n'
ALWAYS = [("old", "a", day(0), "view"), ("sure", "a", day(9), "view"), ("sure", "a", day(9, seconds=1), "purchase")]
TARGETS = "SELECT query_id, item_id FROM targets WHERE query_id != 'sure' ORDER BY ALL"


def shop(folder, rows, split="", until="folds", **options):
    rows = random.Random(0).sample(ALWAYS + rows, len(ALWAYS + rows))
    return build(write_study(folder, rows, columns=SHOP, split=NEXT_PURCHASE + split, **options), until)


def test_every_kind_of_session_is_counted(tmp_path):
    at, later = day(8), day(8, minutes=1)
    rows = [
        *[("no view", None, at, "view"), ("no view", "a", later, "purchase")],
        *[("before", "a", at, "purchase"), ("before", "b", later, "view")],
        *[("same block", "a", at, "view"), ("same block", "b", at, "purchase")],
        ("silent", "a", at, "view"),
        *[("unknown", "a", at, "view"), ("unknown", "b", later, "view")],
        *[("known", None, day(8, seconds=-9), "search"), ("known", "new", at, "view"), ("known", "a", at, "view")],
        *[("known", item, later, "purchase") for item in ("a", "a", "c")],
    ]
    project = shop(tmp_path, rows)
    kinds = "sessions, no_view_sessions, already_purchased_sessions, silent_queries, unknown_queries, known_queries"
    assert select(project, f"SELECT {kinds} FROM folds") == [(7, 1, 2, 1, 2, 2)]
    assert select(project, TARGETS) == [("known", "a"), ("known", "c")]
    context = project.table("folds", "_context", "2024-01-08").to_pandas().query("query_id == 'known'")
    assert list(context.event) == ["search", "view", "view"]


@pytest.mark.parametrize(("seconds", "expected"), [(0, [("s", "b")]), (1, [])])
def test_the_edge_of_the_gap(tmp_path, seconds, expected):
    rows = [("s", "a", day(8), "view"), ("s", "b", day(8, minutes=30, seconds=seconds), "purchase")]
    assert select(shop(tmp_path, rows), TARGETS) == expected


def test_the_edge_of_the_horizon_and_shorter_ones(tmp_path):
    rows = [("s", "x", day(8, minutes=30 * step), "view") for step in range(48)]
    rows += [("s", "edge", day(9), "purchase"), ("s", "late", day(9, seconds=1), "purchase")]
    project = shop(tmp_path, rows, until="metrics", rest='[evaluation]\nhorizons = ["1 hour", "24 hours"]\n' + POPULAR)
    assert select(project, TARGETS) == [("s", "edge")]
    assert select(project, "SELECT DISTINCT level, queries FROM metrics WHERE view = 'horizon' ORDER BY 1") == [
        (1, 1),
        (24, 2),
    ]


def test_sessions_across_the_cutoff_a_week_boundary_and_the_end(tmp_path):
    rows = [
        row
        for name, moment in (("cutoff", 7), ("boundary", 14), ("end", 21))
        for row in ((name, "a", day(moment, minutes=-1), "view"), (name, "b", day(moment), "purchase"))
    ]
    project = shop(tmp_path, rows, "window_weeks = 2")
    assert select(project, TARGETS) == [("boundary", "b")]
    assert select(project, "SELECT train_events, queries FROM folds") == [(2, 3)]


def test_sessions_are_sampled_by_id_and_not_by_outcome(tmp_path):
    def sampled(folder, event):
        rows = [
            (f"s{n}", "a", day(8, minutes=at), kind)
            for n in range(80)
            for at, kind in enumerate(["view", "purchase" if n < 9 else event])
        ]
        return select(shop(folder, rows, "session_share = 0.5"), "SELECT query_id FROM queries")

    first = sampled(tmp_path / "a", "view")
    assert first == sampled(tmp_path / "b", "purchase") and 25 < len(first) < 55


def test_leave_last_out_takes_the_greatest_id_of_the_last_block(tmp_path):
    rows = [
        ("u", "a", day(0), 5),
        ("u", "10", day(1), 5),
        ("u", "9", day(1), 5),
        ("u", "z", day(2), 1),
        ("v", "a", day(3), 1),
    ]
    options = {"columns": COLUMNS | {"value": "value"}, "rest": "[relevance]\nmin_value = 4\n" + POPULAR}
    project = build(write_study(tmp_path, rows, split=ONE_FOLD + 'protocol = "leave-last-out"', **options), "folds")
    assert select(project, TARGETS) == [("u", "9")]
    assert select(project, "SELECT train_events, unknown_queries FROM folds") == [(2, 1)]
    assert "1 training events are no earlier" in project.warnings()[0]


def test_untimed_holds_out_a_seeded_share_whatever_the_row_order(tmp_path):
    log, columns = planted_log().drop(columns="time"), {"user": "user_id", "item": "item_id"}
    first, second = (
        select(
            build(write_study(tmp_path / name, rows, split='protocol = "untimed"', columns=columns), "folds"), TARGETS
        )
        for name, rows in (("a", log), ("b", log[::-1]))
    )
    assert first == second and 200 < len(first) < 280
    with pytest.raises(ValueError, match="sasrec learns from the order of events"):
        build(write_study(tmp_path, log, split='protocol = "untimed"', columns=columns, rest=models("sasrec")))


def test_random_rows_test_and_stay_out_of_training_unless_asked(tmp_path):
    rows = [
        ("u", item, day(at), kind) for item, at, kind in (("a", 0, "logged"), ("b", 1, "random"), ("c", 13, "random"))
    ]
    for split, trained in (("", 1), ("train_on_random = true", 2)):
        project = build(
            write_study(tmp_path, rows, columns=COLUMNS | {"exposure": "e"}, split=ONE_FOLD + split), "folds"
        )
        assert select(project, "SELECT train_events, test FROM folds, targets") == [(trained, "random")]
