"""Whatever the data, the verdict agrees with its own tables. Each seed makes another small study."""

import re

import numpy as np
import pandas as pd
import pytest

from recsys_pipeline.cli.summary import decision_summary
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.study.compute import Compute
from recsys_pipeline.sweep.pool import LocalPool
from recsys_pipeline_tests.support import day, frame, models, write_study

FAMILIES = ["popular", "random", "item_knn", "ease", "recent_items", "user_knn"]
LIFT = r"([-+][\d.]+)%"


@pytest.fixture(scope="module")
def pool():
    workers = LocalPool(Compute(workers=1))
    yield workers
    workers.close()


def any_study(folder, rng):
    """From no signal to a strong one, from flat to very popular items, and with or without A/B results."""
    users, taste, skew = rng.choice([30, 120, 400]), rng.choice([0, 0.5, 0.9]), rng.choice([0, 1.2])
    user, chances = np.repeat(np.arange(users), 9), np.arange(1, 61) ** -float(skew)
    item = rng.choice(60, len(user), p=chances / chances.sum())
    item = np.where(rng.random(len(user)) < taste, item // 4 * 4 + user % 4, item)
    log = pd.DataFrame({"user_id": user, "item_id": item, "time": [day(at) for at in 21 * rng.random(len(user))]})
    families = ["popular", "random", *map(str, rng.choice(FAMILIES[2:], rng.integers(1, 5), replace=False))]
    baseline = str(rng.choice([name for name in families if name != "random"]))
    rest = f'[evaluation]\nk = 10\niqr_coefs = [0, 1.5]\n[verdict]\nbaseline = "{baseline}"\nsampling_seeds = 1\n'
    rest += f"visitors_per_week = {rng.choice([500, 20_000, 5_000_000])}\narms = {rng.integers(2, 6)}\n"
    if rng.random() < 0.5:
        size, arms = (
            rng.choice([100, 5000, 100_000]),
            [baseline, *rng.permutation([name for name in families if name != baseline])[:2]],
        )
        counts = rng.binomial(size, 0.02 * rng.lognormal(0, 0.3, len(arms)))
        pd.DataFrame({"variant": arms, "users": size, "conversions": counts}).to_csv(folder / "ab.csv", index=False)
        rest += '[online]\npath = "ab.csv"\n'
    split = f"folds = 1\nholdout = {rng.choice(['true', 'false'])}\nmin_known_queries = 1\n"
    return write_study(folder, log, split=split, rest=rest + models(*families))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 40))])
def test_the_verdict_agrees_with_its_tables(tmp_path, pool, seed):
    project = Project(any_study(tmp_path, np.random.default_rng(seed)))
    project._pool = pool
    assert not Planner(project, GRAPH, skip=["report"]).update()
    decided, said = decision_summary(project), frame(project, "FROM verdict ORDER BY place")
    baseline, arms, text = decided["baseline"], decided["shortlist"], " ".join(said.sentence)
    lifts = frame(project, "FROM lifts WHERE segment = 'all'").drop_duplicates("variant").set_index("variant")
    views = frame(
        project,
        "FROM metrics JOIN folds USING (fold) WHERE role = 'validation' AND metric = 'ndcg' AND view IN ('full', 'iqr')",
    )
    views = views.pivot(index="iqr_coef", columns="variant", values="value")
    online = frame(project, "FROM experiments").set_index("variant") if "experiments" in project.table_files() else None

    assert arms[0] == baseline and "random" not in arms
    for arm in arms[1:]:
        did_well_online = online is not None and arm in online.index and online.value[arm] > online.control_value[arm]
        assert lifts.finding[arm] != "behind" or (views[arm] > views[baseline]).any() or did_well_online
    assert frame(project, "FROM forecast").low.min() >= 0
    assert all(float(lift) >= -100 for lift in re.findall(LIFT, text)) and "nan" not in text.split()

    choice = said.sentence[said.topic == "choice"].iloc[0]
    if decided["decision"] == "test":
        assert len(arms) > 1 and all(arm in choice for arm in arms)
    if decided["decision"] == "ship":
        assert online.low[decided["leader"]] > 0 or online.control_value[decided["leader"]] == 0
    for name in re.findall(r"(\w+) is ahead of \w+ by more than chance", text):
        assert lifts.finding[name] == "ahead"
    assert not re.search(r"chance explains \([^)]*\)\. Its lift is -", text)
    for name, lift in re.findall(rf"(\w+) won the A/B test: it has a lift of {LIFT}", text):
        assert online.finding[name] == "ahead" and float(lift) == pytest.approx(100 * online.lift[name], abs=0.06)
    board = frame(project, "FROM leaderboard ORDER BY rank")
    for name in re.findall(r"(\w+) leads by", " ".join(said.sentence[said.topic == "objective"])):
        assert name == board.variant[0] and board.value.max() > board.value.min()
    for name in re.findall(r"without debiasing, picks another winner: (\w+)", text):
        assert board.set_index("variant").full_value[name] == pytest.approx(board.full_value.max())
    assert not (
        "clearly ahead of" in " ".join(said.sentence[said.topic == "holdout"]) and "users with targets, and" in text
    )
