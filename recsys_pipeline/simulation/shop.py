"""The simulated shop's hidden truth: who likes what, and what is on sale when."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from recsys_pipeline.arrays import Floats, Ints

DIMENSIONS = 8
FAVOURITES = 3  # styles that each user leans towards
ITEMS_PER_STYLE = 20
STYLES_PER_CATEGORY = 5
MOST_STYLES = 1000


@dataclass(frozen=True)
class ShopSettings:
    seed: int = 0
    users: int = 3000
    items: int = 1000
    weeks: int = 12
    sessions_per_week: float = 0.7  # for the average user
    bias: float = 1.5  # how strongly the old recommender favours its hits; at 0 it treats all items alike
    random_share: float = 0.05  # of sessions, in which items are shown at random
    lost_purchases: float = 0.15  # the share that tracking misses


class Shop:
    """Items belong to styles, and styles to categories. A user's taste is a blend of a few styles.

    The old recommender's hits are the items with most `promotion`, which has only a little to do with quality.
    """

    def __init__(self, settings: ShopSettings) -> None:
        self.settings = settings
        rng, users, items = np.random.default_rng([settings.seed, 0]), settings.users, settings.items
        self.n_styles = int(np.clip(items // ITEMS_PER_STYLE, 1, MOST_STYLES))
        categories = rng.standard_normal((self.n_styles // STYLES_PER_CATEGORY + 1, DIMENSIONS))
        in_category = categories[np.arange(self.n_styles) // STYLES_PER_CATEGORY]
        styles = _unit(in_category + rng.standard_normal((self.n_styles, DIMENSIONS)))

        self.style = np.arange(items) * self.n_styles // items
        self.item_vectors = _unit(styles[self.style] + 0.15 * rng.standard_normal((items, DIMENSIONS)))
        self.quality = 0.4 * rng.standard_normal(items)
        self.promotion = 0.3 * self.quality / 0.4 + np.sqrt(1 - 0.3**2) * rng.standard_normal(items)
        self.price = np.round(np.exp(rng.normal(3.0, 0.6, items)), 2)
        self.launch = np.where(rng.random(items) < 0.75, -rng.integers(1, 20, items), rng.integers(0, 16, items))
        self.launch[np.searchsorted(self.style, np.arange(self.n_styles))] = -1  # no style is ever empty
        self.lifetime = rng.uniform(6, 40, items)  # weeks in which promotion fades
        self.goes_with = rng.permutation(self.n_styles)  # the style that visitors move on to

        self.favourites = rng.integers(0, self.n_styles, (users, FAVOURITES))
        blend = np.einsum("uf,ufd->ud", rng.dirichlet(np.full(FAVOURITES, 2.0), users), styles[self.favourites])
        self.tastes = _unit(blend + 0.1 * rng.standard_normal((users, DIMENSIONS)))
        self.activity = rng.lognormal(-0.32, 0.8, users)  # 1 on average

    @cached_property
    def category(self) -> Ints:
        return self.style // STYLES_PER_CATEGORY

    def on_sale(self, week: int) -> Floats:
        return (self.launch <= week).astype(float)

    def exposure(self, week: int) -> Floats:
        """How often the old recommender shows each item, up to a constant."""
        freshness = np.exp(-np.maximum(week - self.launch, 0) / self.lifetime)
        return self.on_sale(week) * np.exp(self.settings.bias * (self.promotion + 0.5 * np.log(freshness)))

    def click_probability(self, users: Ints, items: Ints) -> Floats:
        """The chance that a user opens an item that they are shown. The arguments broadcast."""
        return expit(self._appeal(users, items) - 3.0)

    def buy_probability(self, users: Ints, items: Ints) -> Floats:
        """The chance that a user buys an item that they have opened."""
        return 0.4 * expit(0.8 * self._appeal(users, items) - 3.2 - 0.3 * (np.log(self.price[items]) - 3.0))

    def conversion_probability(self, users: Ints, items: Ints, week: int) -> Floats:
        """The ground truth: the chance that showing an item to a user ends in its purchase."""
        return self.on_sale(week)[items] * self.click_probability(users, items) * self.buy_probability(users, items)

    def _appeal(self, users: Ints, items: Ints) -> Floats:
        return 3.5 * np.einsum("...d,...d->...", self.tastes[users], self.item_vectors[items]) + self.quality[items]


def _unit(vectors: Floats) -> Floats:
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
