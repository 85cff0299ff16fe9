"""The built-in sweeps, and how `init` chooses among them."""

import tomllib

import numpy as np
import pandas as pd
import pytest

from recsys_pipeline.api.drafting import draft_study
from recsys_pipeline.errors import UserError
from recsys_pipeline.store.store import Store
from recsys_pipeline.study.study import load_study
from recsys_pipeline.sweep.grids import study_variants
from recsys_pipeline.sweep.named import SWEEPS, sweep_warnings
from recsys_pipeline.sweep.simple_rules import untried_rules
from recsys_pipeline_tests.support import day, write_study

UNTIMED = {"split": 'protocol = "untimed"', "columns": {"user": "user_id", "item": "item_id"}}


def study_of(folder, sweep, **options):
    return load_study(write_study(folder, [], rest=f'[[models]]\nsweep = "{sweep}"', **options))


@pytest.mark.parametrize("repeats", ["true", "false"])
@pytest.mark.parametrize("sweep", SWEEPS)
def test_a_sweep_has_its_size_and_fits_nothing_unseen(tmp_path, sweep, repeats):
    split = 'protocol = "item-page"' if sweep == "item-page" else f"repeats = {repeats}"
    study = study_of(tmp_path, sweep, split=split)
    variants = study_variants(study)
    fewest, most = {"rules": (2, 4), "quick": (15, 25), "item-page": (90, 110)}.get(sweep, (100, 175))
    assert fewest <= len(variants) <= most
    assert sweep in ("classic", "untimed-ratings") or not untried_rules(variants, study)
    assert all(member in variants for variant in variants for member in variant.members)
    assert all(variant.model() for variant in variants)
    assert repeats == "true" or "habit" not in {variant.family for variant in variants}
    assert bool(sweep_warnings(study)) == ((sweep, repeats) == ("repeat-purchases", "false"))


def test_a_log_without_times_gets_what_suits_it_or_a_cure(tmp_path):
    for sweep in ("quick", "untimed-ratings", "rules"):
        assert study_variants(study_of(tmp_path, sweep, **UNTIMED))
    with pytest.raises(UserError, match='write sweep = "untimed-ratings"'):
        study_variants(study_of(tmp_path, "media", **UNTIMED))


@pytest.mark.parametrize(
    ("users", "items_each", "columns", "sweep", "repeats"),
    [
        (300, 3, ["time"], "repeat-purchases", True),
        (300, 500, ["time"], "media", False),
        (300, 500, ["time", "rating"], "media", False),
        (300, 500, ["time", "event"], "sessions", False),
        (300, 500, ["rating"], "untimed-ratings", False),
        (50, 3, ["time"], "quick", True),
    ],
)
def test_init_picks_a_sweep_and_says_why(tmp_path, users, items_each, columns, sweep, repeats):
    rng, user = np.random.default_rng(0), np.arange(10 * users) % users
    log = pd.DataFrame({"user_id": user, "item_id": user + rng.integers(items_each, size=len(user))})
    log["time"] = [day(days).replace(microsecond=0) for days in 42 * rng.random(len(log))]
    log = log.assign(rating=rng.integers(1, 6, len(log)), event=rng.choice(["view", "purchase"], len(log)))
    log[["user_id", "item_id", *columns]].to_csv(tmp_path / "log.csv", index=False)
    draft = draft_study(str(tmp_path / "log.csv"), tmp_path / "study.toml", {}, Store(tmp_path / "scratch"))
    written = tomllib.loads(draft.text())
    assert (written["models"], written["split"]["repeats"]) == ([{"sweep": sweep}], repeats)
    assert f'so the sweep is "{sweep}"' in draft.text()
