"""The reward model: the chance of a positive if an item were shown to a user. It judges, and never makes a list.

It learns from all impressions, shown-and-ignored ones too. Pairs of user and item are dealt into parts by a hash, and
a pair's statistics come from the other parts, so that no outcome predicts itself.
"""

import numpy as np
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Hashes, Ints, mix
from recsys_pipeline.metrics.engine import in_threads
from recsys_pipeline.splits.shown import Shown

PARTS = 5
SMOOTHING = 20  # impressions' worth of the overall rate in each item's and user's
FACTORS = 16
NEIGHBOURED = 1500  # so many of the most liked items take part in the item-to-item model
RIDGE = 200.0
MOST_ROWS = 500_000  # that the trees learn from. The statistics come from all.
TREES = {"num_leaves": 12, "learning_rate": 0.12, "min_data_in_leaf": 100, "max_bin": 63, "poisson_max_delta_step": 0.1}
ROUNDS = 60
BLOCK = 4096


class RewardModel:
    """A pair has one prediction: its rate in an average position over a window, given what came before that window.

    So a pair that is shown again and again is not predicted to do as well each time as the first.
    """

    def __init__(self, shown: Shown, seen: Floats, seed: int = 0) -> None:
        """`seen` is how visible each impression's position is."""
        import lightgbm  # slow to load

        self._shown, self._seed = shown, seed
        keys = self._keys(shown.user, shown.item)
        self._pairs, first, pair_of = np.unique(keys, return_index=True, return_inverse=True)
        rate, visible = (np.bincount(pair_of, values) / np.bincount(pair_of) for values in (shown.reward, seen))
        user, item, part = shown.user[first], shown.item[first], self._hashes(self._pairs) % PARTS

        def without(left_out: int) -> _Statistics:
            kept = part != left_out
            return _Statistics(user[kept], item[kept], rate[kept], visible[kept], shown, seed)

        self._statistics = in_threads(without, range(PARTS))
        earlier = ~shown.in_window
        self._at_cutoff = np.column_stack(
            [np.bincount(pair_of, weights) for weights in (earlier, earlier * shown.reward)]
        )
        rows = np.sort(np.random.default_rng(seed).permutation(len(keys))[:MOST_ROWS])
        before = _before_its_window(shown, pair_of, first[pair_of])[rows]
        features = self._features(shown.user[rows], shown.item[rows], before)
        # An impression in a position that is seen half as often is half a trial.
        data = lightgbm.Dataset(features, shown.reward[rows] / seen[rows], weight=seen[rows])
        settings = {"objective": "poisson", "verbosity": -1, "deterministic": True, "force_row_wise": True}
        self._trees = lightgbm.train(TREES | settings | {"num_threads": 1}, data, ROUNDS)

    def for_pairs(self, user: Ints, item: Ints) -> Floats:
        """The rate of positives if each were shown in the test window."""
        if not len(user):
            return np.zeros(0)
        keys = self._keys(user, item)
        at = np.minimum(np.searchsorted(self._pairs, keys), len(self._pairs) - 1)
        before = self._at_cutoff[at] * (self._pairs[at] == keys)[:, None]
        return np.minimum(np.asarray(self._trees.predict(self._features(user, item, before), num_threads=1)), 1.0)

    def _features(self, user: Ints, item: Ints, before: Floats) -> Floats:
        part, features = self._hashes(self._keys(user, item)) % PARTS, np.empty((len(user), 6), np.float32)
        for number, statistics in enumerate(self._statistics):
            rows = part == number
            features[rows] = statistics.features(user[rows], item[rows])
        return np.column_stack([features, before]).astype(np.float32)

    def _keys(self, user: Ints, item: Ints) -> Ints:
        return user.astype(np.int64) * self._shown.n_items + item

    def _hashes(self, keys: Ints) -> Hashes:
        return mix(keys.astype(np.uint64), self._seed)


def _before_its_window(shown: Shown, pair: Ints, first_of_pair: Ints) -> Floats:
    """For each impression: how often its pair had been shown, and been a positive, when its window began."""
    begins = (np.diff(pair, prepend=-1) != 0) | (np.diff(shown.windows_back, prepend=-1) != 0)
    first_of_window = np.flatnonzero(begins)[np.cumsum(begins) - 1]
    so_far = np.cumsum(shown.reward, dtype=float) - shown.reward
    return np.column_stack([first_of_window - first_of_pair, so_far[first_of_window] - so_far[first_of_pair]])


class _Statistics:
    """Rates, a low-rank model of what they leave unexplained, and an item-to-item model (EASE), from some pairs."""

    def __init__(self, user: Ints, item: Ints, rate: Floats, visible: Floats, shown: Shown, seed: int) -> None:
        """`rate` and `visible` are means over each pair's impressions."""
        shape = (shown.n_users, shown.n_items)
        overall, trials = (rate.sum() + 0.5) / (visible.sum() + 1), np.bincount(item, visible, shape[1])
        self._item_rate = (np.bincount(item, rate, shape[1]) + SMOOTHING * overall) / (trials + SMOOTHING)
        # A user's keenness is measured against the items that they were shown.
        prior, expected = SMOOTHING * overall, np.bincount(user, visible * self._item_rate[item], shape[0])
        self._keenness = (np.bincount(user, rate, shape[0]) + prior) / (expected + prior)
        unexplained = rate - np.minimum(visible * self._item_rate[item] * self._keenness[user], 1)
        self._user_factors, self._item_factors = _low_rank(csr_array((unexplained, (user, item)), shape=shape), seed)

        liked = csr_array((np.ones(np.count_nonzero(rate)), (user[rate > 0], item[rate > 0])), shape=shape)
        chosen = np.argsort(-liked.sum(axis=0), kind="stable")[:NEIGHBOURED]
        self._column = np.full(shape[1], -1)
        self._column[chosen] = np.arange(len(chosen))
        self._liked = liked[:, chosen].astype(np.float32)
        inverse = np.linalg.inv((self._liked.T @ self._liked).toarray() + RIDGE * np.eye(len(chosen), dtype=np.float32))
        self._similar = np.eye(len(chosen), dtype=np.float32) - inverse / np.diagonal(inverse)
        self._usual = np.asarray(self._liked.mean(axis=0)) @ self._similar  # what an average user would score

    def features(self, user: Ints, item: Ints) -> Floats:
        users, row = np.unique(user, return_inverse=True)
        column, neighbours = self._column[item], np.full(len(user), np.nan)
        for start in range(0, len(users), BLOCK):
            rows = np.flatnonzero((row >= start) & (row < start + BLOCK) & (column >= 0))
            scores = self._liked[users[start : start + BLOCK]] @ self._similar
            neighbours[rows] = scores[row[rows] - start, column[rows]]
        taste = np.einsum("pf,pf->p", self._user_factors[user], self._item_factors[item])
        rate, usual = self._item_rate[item], self._usual[column]
        affinity = neighbours / (np.abs(usual) + np.abs(self._usual).mean() + 1e-9)
        return np.column_stack([rate, self._keenness[user], rate * self._keenness[user], taste, neighbours, affinity])


def _low_rank(matrix: csr_array, seed: int) -> tuple[Floats, Floats]:
    """Row and column factors whose products are near the matrix."""
    from sklearn.utils.extmath import randomized_svd  # slow to load

    rows, sizes, columns = randomized_svd(matrix.astype(np.float32), FACTORS, n_iter=3, random_state=seed)
    return rows * sizes, np.ascontiguousarray(columns.T)
