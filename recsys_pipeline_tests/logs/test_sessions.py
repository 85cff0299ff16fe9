from recsys_pipeline_tests.support import build, day, select, write_study


def sessions(folder, rows, **options):
    project = build(write_study(folder, rows, **options), until="sessions")
    return select(project, "SELECT session_id, user_id FROM events ORDER BY time")


def test_only_a_gap_of_more_than_30_minutes_starts_a_session(tmp_path):
    times = [day(0), day(0, minutes=30), day(0, minutes=60, seconds=1)]
    first, second, third = sessions(tmp_path, [("u", "a", time) for time in times])
    assert first == second != third


def test_an_event_without_an_item_extends_a_session(tmp_path):
    rows = [("u", "a", day(0)), ("u", None, day(0, minutes=25)), ("u", "b", day(0, minutes=50))]
    assert len(found := sessions(tmp_path, rows)) == 3 and len(set(found)) == 1


def test_a_session_keeps_its_id_across_a_week_boundary(tmp_path):
    assert len(set(sessions(tmp_path, [("u", "a", day(7, minutes=at)) for at in (-50, -25, 0, 25)]))) == 1


def test_a_supplied_id_is_kept_until_a_gap_and_stands_in_for_the_user(tmp_path):
    rows = [("s", "a", time) for time in (day(7, minutes=-5), day(7, minutes=5), day(8), day(15), day(30))]
    found = sessions(tmp_path, rows, columns={"session": "visit", "item": "item", "time": "time"})
    assert found[:2] == [("s", "s")] * 2
    assert len(set(found)) == 4 and all(session == user for session, user in found)


def test_an_id_that_only_some_files_supply_is_a_new_session_when_it_returns_weeks_later(tmp_path):
    (tmp_path / "web.csv").write_text("user,item,time\n" + "".join(f"u,a,{day(7 * week)}\n" for week in range(5)))
    (tmp_path / "app.csv").write_text(f"visit,item,time\ns,b,{day(1)}\ns,b,{day(29)}\n")
    (tmp_path / "study.toml").write_text("""[log]
path = "*.csv"
columns = { user = "user", item = "item", time = "time" }
by_file = { "app.csv" = { columns = { session = "visit", item = "item", time = "time" } } }""")
    project = build(tmp_path / "study.toml", until="sessions")
    first, second = select(project, "SELECT session_id FROM events WHERE item_id = 'b' ORDER BY time")
    assert first == ("s",) != second
