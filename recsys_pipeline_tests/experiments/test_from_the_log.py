"""Experiments that are read from the log, with figures that can be worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from recsys_pipeline import UserError, open_study
from recsys_pipeline.api.experiments import experiment_service, export_experiment
from recsys_pipeline.cli.summary import print_summary
from recsys_pipeline.experiments.outcomes import Activity, Cohort, split_readings
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.pipeline.results.experiments import experiment_results, load_experiments
from recsys_pipeline.pipeline.results.trials import trial_counts
from recsys_pipeline.serving.app import build_app
from recsys_pipeline_tests.support import COLUMNS, ONE_FOLD, build, day, frame, models, planted_log, write_study

TWO = models("popular", "item_knn")
SPRING = '[[experiments]]\nname = "spring"\narms = { popular = 0.5, item_knn = 0.5 }\nstart = 2024-01-15\n'
EXPOSURES = 'exposures = { path = "shown.csv", columns = { user = "uid", time = "ts", variant = "arm" } }\n'
SOLD = COLUMNS | {"event": "event", "revenue": "paid"}
PURCHASES = '[relevance]\ntargets = ["purchase"]\n'


def read(study):
    """Each arm's users and plain means, without a fit."""
    with Project(study) as project:
        Planner(project, GRAPH).update([experiment_results])
    (experiment, *_), notes = load_experiments(Context(project))
    arms = {
        name: (arm["events"].users, *(round(one.mean - one.adjustment, 6) for one in arm.values()))
        for period in experiment.periods
        for name, arm in period.items()
    }
    return arms, " ".join([*notes, *project.warnings()])


def shop(folder, rows, keys="", shown=None):
    if shown:
        pd.DataFrame(shown, columns=["uid", "arm", "ts"]).to_csv(folder / "shown.csv", index=False)
    return write_study(folder, rows, columns=SOLD, rest=PURCHASES + TWO + SPRING + keys)


def test_without_exposures_all_who_were_known_count_whether_or_not_they_return(tmp_path):
    rows = [(f"u{user}", "a", day(0), "view", None) for user in range(20)]
    rows += [("u1", "a", day(14), "purchase", 5), ("u1", "a", day(15), "purchase", 7), ("u1", "a", day(16), "view", 9)]
    rows += [("u1", "a", day(21), "purchase", 100), *((f"new{at}", "a", day(15), "purchase", 50) for at in range(2))]
    study = shop(tmp_path, rows, "end = 2024-01-22\n")
    assigned = open_study(study).assign("spring", [f"u{user}" for user in range(20)]).set_index("user_id").variant
    (arms, said), sizes, buyer = read(study), assigned.value_counts(), assigned["u1"]
    for arm, users in sizes.items():
        assert arms[arm] == pytest.approx((users, *(np.array([1, 2, 12]) * (arm == buyer) / users)), abs=1e-5)
    assert "leaves out 2 of the 3 users who converted" in said


def test_exposed_users_count_from_their_first_exposure_and_once_their_horizon_has_passed(tmp_path):
    shown = [("a", "A", day(15)), ("a", "A", day(17)), ("b", "item_knn", day(14)), ("late", "item_knn", day(20))]
    shown += [
        ("both", "A", day(14)),
        ("both", "item_knn", day(15)),
        ("early", "A", day(13)),
        ("stranger", "A", day(14)),
    ]
    rows = [(user, "x", day(at), "purchase", paid) for user, at, paid in [("a", 14, 1), ("a", 16, 2), ("a", 19, 4)]]
    rows += [(user, "x", day(at), "purchase", 8) for user, at in [("b", 16), ("both", 16), ("late", 21), ("early", 16)]]
    keys = EXPOSURES.replace("} }", '}, arms = { A = "popular" } }')
    arms, said = read(shop(tmp_path, rows, keys, shown))
    assert arms == {"popular": (2, 0.5, 1, 3), "item_knn": (2, 1, 1, 8)} and "1 users were seen in two arms" in said
    arms, said = read(shop(tmp_path, rows, keys + "horizon_days = 3\n", shown))
    assert (
        arms == {"popular": (2, 0.5, 0.5, 1), "item_knn": (1, 1, 1, 8)} and "Another 1 count once their 3 days" in said
    )
    assert "name 'A', which are none of its arms" in read(shop(tmp_path, rows, EXPOSURES, shown))[1]


def test_cuped_and_the_cap_remove_noise_and_not_the_lift():
    rng, users = np.random.default_rng(0), 20_000
    wealth, arm = rng.lognormal(0, 1, users), np.arange(users, dtype=np.int32) % 2
    spent, before = (wealth * rng.lognormal(0, 0.3, users) * factor for factor in (1 + 0.1 * arm, 1))
    activity = Activity(np.arange(users), np.zeros(users, int), spent)
    cohort = Cohort(arm, np.zeros(users, int), {"events": np.ones(users), "revenue": before}, activity)
    (reading,) = split_readings(cohort, 2, [0], "revenue")
    control, other = (found["revenue"] for found in reading.arms)
    assert other.mean / control.mean == pytest.approx(1.1, abs=0.02) and control.variance < 0.25 * spent.var()
    assert control.mean - control.adjustment == pytest.approx(spent[arm == 0].mean()) and reading.capped == 200


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("item_knn = 0.5", "item_nkk = 0.5", "experiment 'spring': there is no variant 'item_nkk'. Did you mean"),
        ("item_knn = 0.5", "item_knn = 0.6", "shares add up to 1.1"),
        ("start =", "end = 2024-01-10\nstart =", "not after its start"),
        ("start =", 'design = "interleaved"\nstart =', None),
        ("0.5 }", '0.4 }\ndesign = "interleaved"', "uneven shares have no effect"),
        ("start =", EXPOSURES + "start =", "none of its 12 exposed users is in the log: they look like 'x0'"),
        ("start =", f"start = 2024-01-01\n{SPRING}#", "have one name"),
    ],
)
def test_bad_input_gets_a_clear_error(tmp_path, old, new, words):
    rows = [("u", "a", day(at), "purchase", 1) for at in (0, 20)]
    study = shop(tmp_path, rows, shown=[(f"x{at}", "popular", day(15)) for at in range(12)])
    study.write_text(study.read_text().replace(old, new))
    if words is None:
        assert "no record of which arm added which item" in read(study)[1]
    else:
        with pytest.raises(UserError, match=words):
            read(study)


def test_experiments_that_overlap_or_lack_their_exposures_so_far_are_no_mistake(tmp_path):
    rows = [("u", "a", day(at), "purchase", 1) for at in (0, 20)]
    _, said = read(shop(tmp_path, rows, EXPOSURES + SPRING.replace("spring", "other")))
    assert "spring and other overlap in time" in said and "no exposures at" in said


@pytest.fixture
def planned(tmp_path):
    """Its log ends on the day before the experiment."""
    rest = TWO + SPRING.replace("01-15", "01-29")
    return write_study(tmp_path, planted_log(), split=ONE_FOLD + "last_window = 2024-01-22", rest=rest)


def exported(study, k=4):
    with Project(study) as project:
        warnings = export_experiment(project, str(study.with_name("lists.parquet")), "spring", k).warnings
    return pd.read_parquet(study.with_name("lists.parquet")), warnings


def served(study, users, k=4):
    with Project(study) as project:
        client = TestClient(build_app(experiment_service(project, "spring")[0]))
    return {user: client.post("/recommend", json={"user_id": user, "k": k}).json() for user in users}


def add_to_log(study, rows):
    rows.assign(time=day(30))[["user_id", "item_id", "time"]].to_csv(
        study.with_name("log.csv"), mode="a", header=False, index=False
    )


@pytest.mark.slow
def test_the_first_screen_tells_of_a_test_that_moves_no_decision(tmp_path, capsys):
    rest = '[verdict]\nbaseline = "item_knn"\n' + TWO + SPRING + "end = 2024-01-22\n"
    print_summary(build(write_study(tmp_path, planted_log(), rest=rest), "verdict"), None)
    said = capsys.readouterr().out
    assert said.startswith("Keep item_knn") and "Next: Experiment spring, after 7 days: stop" in said


@pytest.mark.slow
def test_the_export_the_server_and_python_give_each_user_one_arm(planned):
    project = build(planned, "verdict")
    assert "Experiment spring has not begun" in " ".join(frame(project, "FROM verdict").sentence)
    lists, _ = exported(planned)
    arms = open_study(planned).assign("spring", lists.user_id.unique())
    assert lists.groupby("user_id").size().eq(4).all() and len(lists.merge(arms)) == 4 * 120
    for user, answer in served(planned, arms.user_id[::10]).items():
        own = lists[lists.user_id == user]
        assert (answer["variant"], answer["in_experiment"]) == (own.variant.iloc[0], True)
        assert [item["item_id"] for item in answer["items"]] == list(own.item_id) and "variant" not in answer["items"][
            0
        ]

    add_to_log(planned, lists[(lists.variant == "item_knn") | (lists.index < 8)])
    project = build(planned, "verdict")
    assert (
        frame(project, "FROM verdict").sentence[0].startswith("Ship item_knn") and not trial_counts(project)["fitted"]
    )
    text = planned.read_text()
    planned.write_text(text.replace("popular = 0.5, item_knn = 0.5", "item_knn = 0.5, popular = 0.5"))
    with pytest.raises(UserError, match=r"was exported as split, with popular = 0\.5, item_knn = 0\.5"):
        build(planned, "verdict")
    planned.write_text(text.replace(TWO, models("popular") + models("item_knn", name="item_knn", neighbours=7)))
    assert "it has changed since" in frame(build(planned, "verdict"), "FROM verdict").sentence[0]
    assert "will mix two versions" in exported(planned)[1][0]


@pytest.mark.slow
def test_an_interleaved_test_credits_the_arm_that_added_the_item(planned):
    planned.write_text(planned.read_text() + 'design = "interleaved"\noutcome = "events"\n')
    lists, _ = exported(planned)
    for user, answer in served(planned, lists.user_id.unique()[::10]).items():
        own = lists[lists.user_id == user].astype(object).where(lists.notna(), None)
        assert [(item["item_id"], item["variant"]) for item in answer["items"]] == list(
            zip(own.item_id, own.variant, strict=True)
        )
    taken = lists[(lists.variant != "popular") | (lists.index % 7 == 0)]
    add_to_log(planned, pd.concat([taken, taken[:9].assign(item_id="unlisted")]))
    project = build(planned, "verdict")
    (row,) = frame(project, "FROM experiments").itertuples()
    credits = taken.variant.value_counts() / 120
    assert (row.value, row.control_value) == pytest.approx((credits["item_knn"], credits["popular"]))
    assert frame(project, "FROM verdict").sentence[0].startswith("Confirm item_knn in a split test")

    # The same test, from a log of what was shown
    lists.assign(time=day(29)).to_csv(planned.with_name("shown.csv"), index=False)
    columns = '{ user = "user_id", time = "time", item = "item_id", variant = "variant" }'
    planned.write_text(planned.read_text() + f'exposures = {{ path = "shown.csv", columns = {columns} }}\n')
    assert frame(build(planned, "verdict"), "FROM experiments").lift[0] == pytest.approx(row.lift)


@pytest.mark.slow
def test_exposures_that_name_their_items_are_impressions(tmp_path):
    log, rng = planted_log(), np.random.default_rng(0)
    ignored = log.assign(item_id=rng.permutation(log.item_id), time=log.time + pd.Timedelta(hours=5))
    pd.concat([log, ignored]).to_csv(tmp_path / "shown.csv", index=False)
    keys = 'exposures = { path = "shown.csv", columns = { user = "user_id", time = "time", item = "item_id" } }\n'
    project = build(write_study(tmp_path, log, rest=TWO + SPRING + keys), "verdict")
    direct = frame(project, "FROM metrics WHERE view = 'direct' AND k = 3").set_index("variant").value
    assert direct["item_knn"] > direct["popular"] and "rests on impressions" in " ".join(
        frame(project, "FROM verdict").sentence
    )
