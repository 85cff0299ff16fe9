"""No list breaks a rule: in folds, the export, Python or the server."""

import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from recsys_pipeline import open_study
from recsys_pipeline.api.experiments import export_experiment
from recsys_pipeline.api.launch import export, fit_on_whole_log
from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.results.serving import load_service
from recsys_pipeline.serving.messages import Request
from recsys_pipeline.serving.service import Service
from recsys_pipeline.study.study import load_study
from recsys_pipeline.sweep.grids import study_variants
from recsys_pipeline_tests.support import ONE_FOLD, POPULAR, build, day, frame, models, select, write_study

ITEMS = '[items]\npath = "items.csv"\ncolumns = { categories = "kinds" }\n'
MODELS = models("popular", "item_knn", "ease", "als") + models("blend") + models("item_knn", popularity_penalty=0.5)


def shop(folder, seed, rest, split=ONE_FOLD):
    """Users mostly keep to one category, so models break a cap unless they are stopped. Gives each item's facts."""
    rng = np.random.default_rng(seed)
    items = pd.DataFrame({"kinds": rng.integers(rng.choice([3, 9]), size=90), "launch": rng.uniform(-30, 26, 90)})
    rows = []
    for user in range(150):
        for when in rng.uniform(0, 28, rng.integers(1, 9)):
            is_wanted = (items.kinds == items.kinds[user % 90]) | (rng.random() < 0.2)
            on_sale = items.index[(items.launch < when) & is_wanted]
            rows += [(f"u{user}", f"i{item}", day(when)) for item in rng.permutation(on_sale)[:1]]
    log = pd.DataFrame(rows, columns=["user_id", "item_id", "time"])
    items.index = "i" + items.index.astype(str)
    study = write_study(folder, log, split=split, rest=rest + ITEMS)
    items.to_csv(folder / "items.csv", index_label="item_id")
    return study, items.assign(first=log.groupby("item_id").time.min())


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_no_list_breaks_a_rule(tmp_path, seed):
    cap, places, k = 1 + (seed + 1) % 3, 1 + seed % 2, 10
    rules = f"[rules]\nmax_per_category = {cap}\nnew_items = {places}\nnew_for_days = 9\n"
    study, items = shop(tmp_path, seed, rules + MODELS, ONE_FOLD + f"repeats = {str(seed == 3).lower()}\n")
    project = build(study, until="leaderboard")

    def check(lists, cutoff, is_full=True):
        assert len(lists) > 20
        for listed in lists:
            assert len(set(listed)) == len(listed) and max(Counter(items.kinds[listed]).values()) <= cap
            is_new = (cutoff - items["first"][listed] <= pd.Timedelta(days=9)).to_numpy()
            assert not is_full or (is_new[k - places :].all() and (len(listed) < k or is_new[-places:].all()))

    def lists_of(rows, owner="user_id", column="item_id"):
        return rows.sort_values("rank").groupby(["variant", owner])[column].agg(list)

    in_fold = frame(project, f"FROM recommendations WHERE rank <= {k}").astype({"item_id": str, "variant": str})
    assert in_fold.fallback.any() and in_fold.variant.nunique() == 6
    check(fold_lists := lists_of(in_fold.astype({"query_id": str}), "query_id"), day(21))
    names = list(in_fold.variant.unique())
    with Project(study) as project:
        end = export(project, str(tmp_path / "lists.csv"), names, k, False).end.replace(tzinfo=None)
        export(project, str(tmp_path / "similar.csv"), names, k, True)
    check(exported := lists_of(pd.read_csv(tmp_path / "lists.csv")), end)
    check(lists_of(pd.read_csv(tmp_path / "similar.csv"), "item_id", "similar_item_id"), end, is_full=False)
    for name in names:
        with warnings.catch_warnings(action="ignore"), Project(study) as project:
            in_python = lists_of(open_study(study).model(name).recommend(exported[name].index, k))
            latest = Service(fit_on_whole_log(project, name), project.study)
        assert in_python[name].equals(exported[name])
        for service, expected in ((load_service(Context(project), name), fold_lists), (latest, exported)):
            batch = expected[name][:25]
            served = [[item.item_id for item in service.answer(Request(user_id=u, k=k)).items] for u in batch.index]
            check(served, end if service is latest else day(21))
            # A single query's scores are rounded in another way, which may decide a near tie.
            assert sum(map(list.__eq__, served, batch)) >= 23, name
        asked = [Request(events=[{"item_id": item}], exclude=list(items.index[::3]), k=k) for item in items.index[:25]]
        check([[item.item_id for item in latest.answer(request).items] for request in asked], end)


def test_the_verdict_shows_what_a_rule_costs(tmp_path):
    rest = '[verdict]\nbaseline = "item_knn"\nguardrails = { new_share = -0.1 }\n[rules]\nnew_for_days = 9\n'
    rest += models("item_knn") + models("item_knn", max_per_category=1) + models("item_knn") + "rules.new_items = 9\n"
    study, items = shop(tmp_path, 1, rest)
    project = build(study, until="verdict")
    lifts = frame(project, "FROM lifts WHERE segment = 'all'").set_index(["metric", "variant"])
    assert lifts.high["hedged_ndcg", "item_knn-max_per_category=1"] < 0
    assert lifts.low["new_share", "item_knn-new_items=9"] > 0
    listed = frame(project, "FROM recommendations WHERE variant = 'item_knn' AND rank <= 5").item_id.astype(str)
    age = day(21) - items["first"][listed]
    share = "SELECT value FROM metrics WHERE metric = 'new_share' AND k = 5 AND variant = 'item_knn'"
    assert select(project, share) == [(pytest.approx(age.between(pd.Timedelta(0), pd.Timedelta(days=9)).mean()),)]
    assert any("max_per_category=1: " in text and "have under 10 items" in text for text in project.warnings())


def test_an_item_is_new_from_the_day_it_goes_on_sale(tmp_path):
    items = '[items]\npath = "items.csv"\ncolumns = { available_from = "since" }\n'
    log = [("a", "old", day(0)), ("b", "restocked", day(0)), ("c", "old", day(13)), ("d", "old", day(20.5))]
    study = write_study(tmp_path, log, rest="[rules]\nnew_items = 10\nnew_for_days = 3\n" + POPULAR + items)
    dates = {"launched": day(13), "restocked": day(13), "later": day(15), "stale": day(2), "undated": None}
    pd.Series(dates, name="since").to_csv(tmp_path / "items.csv", index_label="item_id")
    assert select(build(study, until="recommendations"), "SELECT item_id FROM recommendations") == [("launched",)]


def test_an_entry_lifts_the_studys_rule_and_a_rule_makes_another_version(tmp_path):
    def variants(rules):
        study = write_study(tmp_path, [], rest=rules + POPULAR + models("popular", max_per_category=0) + ITEMS)
        return {variant.id: variant for variant in study_variants(load_study(study))}

    plain, ruled = variants(""), variants("[rules]\nmax_per_category = 2\n")
    assert [bool(variant.rules) for variant in ruled.values()] == [True, False]
    assert [plain[name].version == ruled[name].version for name in ruled] == [False, True]


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("[rules]\nmax_per_category = 2\n", r"\[rules\]: max_per_category needs categories"),
        (models("ease", new_for_days=3), "new_for_days has no effect without new_items"),
        (models("ease", new_items=-1), "new_items: Input should be greater than or equal to 0"),
    ],
)
def test_a_rule_that_cannot_apply_is_refused(tmp_path, rest, message):
    with pytest.raises(UserError, match=message):
        study_variants(load_study(write_study(tmp_path, [], rest=rest)))


def test_lists_with_rules_are_not_interleaved(tmp_path):
    experiment = '[[experiments]]\nname = "a"\narms = { popular = 0.5, ease = 0.5 }\nstart = 2024-02-05\n'
    rest = f'[rules]\nmax_per_category = 2\n{models("popular", "ease")}{experiment}design = "interleaved"\n'
    with Project(shop(tmp_path, 0, rest)[0]) as project, pytest.raises(UserError, match="would break its rules"):
        export_experiment(project, str(tmp_path / "lists.csv"), "a", None)
