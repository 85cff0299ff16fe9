"""How many users interleaving saves over a split test, and how often it finds a winner where there is none.

The lists are those of the built-in 150 variants in simulated shops. A place is seen 1 / log2(rank + 1) of the time.
"""

import argparse
import tempfile
from collections.abc import Iterator
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from harness import DATA, print_table
from worlds import REPORTED, SHOWN, fitted_world, shop_of

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.experiments.arms import CREDIT, Experiment
from recsys_pipeline.experiments.interleaving import interleave
from recsys_pipeline.experiments.outcomes import EVENTS, Activity, Cohort, interleaved_readings
from recsys_pipeline.experiments.readout import read_out
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.results.folds import load_fold
from recsys_pipeline.pipeline.results.lists import load_lists
from recsys_pipeline.simulation.files import numbers_of

SEEN = 1 / np.log2(np.arange(SHOWN) + 2)
LEVELS = {"clicks": 2.0, "purchases": 0.02}  # for each user, under the average variant
PAIRS, DRAFTS = 100, 5  # in each shop, and for each pair
DAYS, VISITORS = 14, 3000


def clicks_of_real_users() -> Ints:
    log = pd.read_csv(DATA / "taobao" / "UserBehavior.csv.gz", names=["user", "event"], usecols=[0, 3])
    return log.user[log.event == "pv"].value_counts().to_numpy()


class World:
    def __init__(self, cache: Path, seed: int) -> None:
        project, shop = Project(fitted_world(cache, "shops", seed) / "study.toml"), shop_of(seed)
        fold = load_fold(Context(project), project.windows()[-1].fold)
        lists, self.ids = load_lists(Context(project), fold), fold.queries["catalogue"].ids
        self.lists = np.stack([lists.read(name, "logged")[:, :SHOWN] for name in lists.variants]).astype(np.int32)
        users, items = numbers_of(self.ids.to_pylist())[:, None], numbers_of(fold.train.item_ids.to_pylist())
        expected = shop.settings.sessions_per_week * DAYS / 7 * shop.activity[users[:, 0]]
        self.seed, rng = seed, np.random.default_rng(seed)
        self.visits = {
            "all alike": np.ones(len(users)),
            "the simulated shop's, in two weeks": np.maximum(1, rng.poisson(expected)),
            "Taobao's real clicks, in nine days": rng.choice(clicks_of_real_users(), len(users)),
        }
        clicks = shop.click_probability(users, items)
        self.chances = {"clicks": clicks, "purchases": clicks * shop.buy_probability(users, items)}
        for name, level in LEVELS.items():
            usual = np.mean([self.by_place(name, rows).sum(axis=1).mean() for rows in self.lists])
            self.chances[name] = np.minimum(1, self.chances[name] * level / usual)

    def by_place(self, outcome: str, lists: Ints) -> Floats:
        return np.take_along_axis(self.chances[outcome], lists, axis=1) * SEEN * (lists >= 0)

    def savings(self, outcome: str, visits: Floats) -> Iterator[float]:
        """For pairs that are 3 to 15% apart: the users that a split test needs, over those that interleaving needs.

        Both follow from the exact means and variances. Where interleaving prefers the worse arm, it saves nothing: 0.
        """
        moments = np.array([_moments(self.by_place(outcome, rows), visits) for rows in self.lists])
        order = np.argsort(moments[:, 0])
        pairs = [pair for pair in combinations(order, 2) if 1.03 <= moments[pair[1], 0] / moments[pair[0], 0] <= 1.15]
        for worse, better in np.random.default_rng(self.seed).permutation(pairs)[:PAIRS]:
            split = 2 * (moments[worse, 1] + moments[better, 1]) / (moments[better, 0] - moments[worse, 0]) ** 2
            drafts = [interleave(str(seed), self.ids, self.lists[[worse, better]]) for seed in range(DRAFTS)]
            chances = np.vstack([self.by_place(outcome, draft.items) for draft in drafts])
            signs = np.vstack([(draft.team == 1) * 1 - (draft.team == 0) for draft in drafts])
            mean, variance = _moments(chances, np.tile(visits, DRAFTS), signs)
            yield split / (variance / mean**2) if mean > 0 else 0.0

    def finds_a_winner(self, arms: int, at_random: bool, rng: np.random.Generator) -> bool:
        """Read daily. Equal arms are unlike variants, which are dealt out to the arms anew for each user."""
        users, lists = rng.integers(0, len(self.ids), VISITORS), rng.choice(len(self.lists), arms, replace=False)
        dealt = np.tile(lists[:, None], VISITORS)
        own = self.lists[dealt if at_random else rng.permuted(dealt, axis=0), users]
        draft = interleave(str(rng.random()), pa.array(map(str, range(VISITORS))), own)
        chances = 0.3 if at_random else np.take_along_axis(self.chances["clicks"][users], draft.items, axis=1)
        user, place = np.nonzero(rng.random(draft.items.shape) < chances * SEEN * (draft.items >= 0))
        day = rng.integers(0, DAYS, VISITORS)
        cohort = Cohort(np.zeros(VISITORS, int), day, {}, Activity(user, day[user], None, draft.team[user, place]))
        for reading in interleaved_readings(cohort, arms, range(DAYS), EVENTS, 0):
            period = {str(arm): found for arm, found in enumerate(reading.arms) if found}
            experiment = Experiment("test", [period], CREDIT, control="0")
            if any(row.finding != "none" for row in read_out([experiment], "0").rows(experiment)):
                return True
        return False


def _moments(chances: Floats, visits: Floats, signs: Ints | int = 1) -> tuple[float, float]:
    """The mean and variance over users of a signed sum of independent clicks. `chances` are spread over the visits."""
    chances = chances / visits.mean()
    means = visits * (signs * chances).sum(axis=1)
    return means.mean(), means.var() + (visits * (np.abs(signs) * chances * (1 - chances)).sum(axis=1)).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--worlds", type=int, default=5)
    parser.add_argument("--runs", type=int, default=100, help="without a winner, for each shop and row")
    parser.add_argument("--cache", type=Path, help="a folder in which the fitted shops are kept")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        worlds = [World(options.cache or Path(scratch), REPORTED + number) for number in range(options.worlds)]
    rows = []
    for outcome, visits in product(LEVELS, worlds[0].visits):
        found = [saved for world in worlds for saved in world.savings(outcome, world.visits[visits])]
        rows.append([outcome, visits, len(found), *np.quantile(found, [0.5, 0.25, 0.75]), found.count(0)])
    print_table(
        ["on", "users' activity", "pairs", "median times fewer users", "lower quartile", "upper", "wrong way"], rows
    )
    rows = [
        [name, arms, 100 * np.mean([world.finds_a_winner(arms, at_random, rng) for world in worlds * options.runs])]
        for name, at_random in (("equal arms", False), ("clicks at random", True))
        for arms in (2, 4)
    ]
    print_table(["", "arms", "% with a winner"], rows)
