import numpy as np
import pytest

from recsys_pipeline.cli.summary import decision_summary
from recsys_pipeline_tests.support import ONE_FOLD, build, day, models, select, write_study

RULES = '[[models]]\nsweep = "rules"\n'


def verdict_of(folder, log, rest, repeats):
    project = build(write_study(folder, log, split=f"{ONE_FOLD}repeats = {repeats}", rest=rest), "verdict")
    said = " ".join(text for (text,) in select(project, "SELECT sentence FROM verdict"))
    return decision_summary(project), said


@pytest.mark.slow
def test_listing_again_what_users_had_is_no_lift(tmp_path):
    rng = np.random.default_rng(0)
    own = rng.integers(200, size=(100, 2))
    log = [(f"u{user}", f"i{item}", day(at)) for user, items in enumerate(own) for item in items for at in (0, 13)]
    decision, said = verdict_of(tmp_path, log, models("popular", "tifu_knn"), "true")
    assert decision["baseline"] == "popular" and decision["lift"] > 5
    assert "does not try recent bestsellers and what each user has had before" in said
    decision, said = verdict_of(tmp_path, log, models("tifu_knn") + RULES, "true")
    assert decision["baseline"] in ("habit", "recent_items") and decision["lift"] == 0 and "does not try" not in said


@pytest.mark.slow
def test_recent_bestsellers_are_the_baseline_where_they_do_better(tmp_path):
    log = [(f"u{user}", f"old{item}", day(0)) for user in range(30) for item in range(12)]
    log += [(f"v{user}", f"own{user}", day(0)) for user in range(50)]
    log += [(f"v{user}", "new", day(at)) for user, at in enumerate([48] * 20 + [55] * 30)]
    assert verdict_of(tmp_path, log, RULES, "false")[0]["baseline"] == "popular-half_life_days=7"
    assert verdict_of(tmp_path, log, f'[verdict]\nbaseline = "popular"\n{RULES}', "false")[0]["baseline"] == "popular"
