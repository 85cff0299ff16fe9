"""A second kind of simulated world: given tastes, such as real people's, logged by an old recommender.

Only the tastes are given. Who visits, what is shown and what is clicked are simulated.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.simulation.traffic import FIRST_MONDAY, WEEK_SECONDS

LIKED_CLICK, OTHER_CLICK = 0.7, 0.01  # the chance of a click on a shown item
CONVERTS = 0.1  # the share of clicks that an A/B test counts
SLATE = 10
FACTORS = 8


def _promoted(clicks: Floats, promotion: Floats) -> Floats:
    """Editors push items that have nothing to do with anyone's taste."""
    return np.exp(1.5 * promotion)


def _feedback_loop(clicks: Floats, promotion: Floats) -> Floats:
    """What was clicked is shown more, and so is clicked more."""
    return np.exp(promotion) * (1 + clicks.sum(axis=0))


def _personalised(clicks: Floats, promotion: Floats) -> Floats:
    """A factor model of its own log. An item is shown in inverse proportion to its rank for the user."""
    factors = np.linalg.eigh(clicks.T @ clicks)[1][:, -FACTORS:]
    scores = clicks @ factors @ factors.T + 1e-3 * promotion
    return 1 / (np.argsort(np.argsort(-scores, axis=1), axis=1) + 10)


def _own_hits(clicks: Floats, promotion: Floats) -> Floats:
    """Personalised, but among promoted items."""
    return _personalised(clicks, promotion) * np.exp(promotion)


# Each gives how often to show each item, up to a constant: for all users alike, or for each.
LOGGERS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "promoted": _promoted,
    "feedback loop": _feedback_loop,
    "personalised": _personalised,
    "personalised and promoted": _own_hits,
}


@dataclass(frozen=True)
class TasteWorld:
    liked: Mask  # users by items
    logger: str
    seed: int = 0
    weeks: int = 8
    visits_per_week: float = 2.0
    explored: float = 0.05  # the share of places that show any item

    def click_probability(self, users: Ints, items: Ints) -> Floats:
        return np.where(self.liked[users, items], LIKED_CLICK, OTHER_CLICK)

    def true_conversion(self, users: Ints, items: Ints) -> float:
        """The share of these users who would convert on their list. `items` has -1 in an empty place."""
        chance = CONVERTS * self.click_probability(users[:, None], items) * (items >= 0)
        return float(np.mean(1 - np.prod(1 - chance, axis=1)))

    def impressions(self) -> pd.DataFrame:
        """time, user, item, position, propensity and click. The old recommender learns at the end of each week."""
        rng, (n_users, n_items) = np.random.default_rng([self.seed, 5]), self.liked.shape
        promotion, activity = rng.standard_normal(size=(n_items,)), rng.lognormal(-0.18, 0.6, (n_users,))
        clicks, weeks = np.zeros(self.liked.shape), []
        for week in range(self.weeks):
            wanted = np.broadcast_to(LOGGERS[self.logger](clicks, promotion), clicks.shape)
            policy = (1 - self.explored) * wanted / wanted.sum(axis=1, keepdims=True) + self.explored / n_items
            visits = np.asarray(rng.poisson(self.visits_per_week * activity))
            user = np.repeat(np.arange(n_users), SLATE * visits)
            item = np.concatenate(
                [rng.choice(n_items, SLATE * n, p=row) for n, row in zip(visits, policy, strict=True)]
            )
            click = rng.random(len(user)) < self.click_probability(user, item)
            seconds = week * WEEK_SECONDS + np.repeat(rng.integers(0, WEEK_SECONDS, visits.sum()), SLATE)
            columns = {"time": FIRST_MONDAY + pd.to_timedelta(seconds, "s"), "user": user, "item": item}
            shown = {"position": np.arange(len(user)) % SLATE + 1, "propensity": policy[user, item]}
            weeks.append(pd.DataFrame(columns | shown | {"click": click.astype(int)}))
            clicks[user[click], item[click]] = 1
        return pd.concat(weeks, ignore_index=True)

    def write(self, folder: Path) -> None:
        """impressions.parquet, and events.parquet with the clicks. Ids are spelled as the simulated shop's are."""
        rows = self.impressions()
        rows = rows.assign(user_id="u" + rows.pop("user").astype(str), item_id="i" + rows.pop("item").astype(str))
        rows.to_parquet(folder / "impressions.parquet")
        rows.loc[rows.click == 1, ["time", "user_id", "item_id"]].to_parquet(folder / "events.parquet")
