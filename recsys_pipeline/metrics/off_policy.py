"""Views of impressions: the rate of positives that a list's top k would have had if it had been shown.

An item that was never shown is unknown here, not a miss. Each round stands for showing one of the top k at random, so
a listed item that a round showed with propensity p has the weight 1 / (k p). Where positions are logged, the rate
is that of an average position, whichever ones the old system gave the item.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.metrics.engine import PerQuery, in_threads, metric_rows
from recsys_pipeline.metrics.targets import Targets
from recsys_pipeline.metrics.visibility import Visibility
from recsys_pipeline.splits.shown import Shown

BLOCK_CELLS = 1_500_000  # list places predicted at once
LOW_SUPPORT, FEW_SAMPLES, MUCH_CLIPPED = 0.8, 100, 0.01
FEW_VARIANTS = 0.1  # up to this share may be badly covered without a warning, as a random list always is
UNSURE_POSITIONS, UNKNOWN_POSITIONS = 0.1, 0.5  # of `Support.position_error`


class Rewards(Protocol):
    """See `RewardModel`."""

    def for_pairs(self, user: Ints, item: Ints) -> Floats: ...


class Sums(NamedTuple):
    """At one k, for each query. All but the last two have a row for each variant."""

    rewards: Floats  # Σ weight * reward
    weights: Floats  # Σ weight * visibility
    residuals: Floats  # Σ weight * (reward - visibility * the pair's prediction)
    predicted: Floats  # the mean prediction over the top k, times the query's rounds
    rounds: Floats
    # Someone who ignores all that they are shown may leave no event, and so be no query. Their rounds earn nothing,
    # but belong in the denominator: this is all rounds over those of queries.
    widening: Floats


class ImpressionView(NamedTuple):
    sentence: str
    per_query: Callable[[Sums], PerQuery]


IMPRESSION_VIEWS = {
    "ips": ImpressionView(
        "Positives among the listed items that were shown, each over its chance of being shown.",
        lambda sums: PerQuery(sums.rewards, sums.rounds * sums.widening),
    ),
    "snips": ImpressionView(
        "ips, divided by the sum of its weights: steadier, and a little biased.",
        lambda sums: PerQuery(sums.rewards, sums.weights * sums.widening),
    ),
    "direct": ImpressionView(
        "A reward model's mean prediction for the listed items. Its intervals do not hold the model's bias.",
        lambda sums: PerQuery(sums.predicted, sums.rounds),
    ),
    "dr": ImpressionView(
        "direct, plus the ips estimate of what the reward model gets wrong.",
        lambda sums: PerQuery(sums.predicted + sums.residuals, sums.rounds * sums.widening),
    ),
}


class Support(NamedTuple):
    """For each variant, how far its estimates can be trusted."""

    support: Floats  # the share of listed pairs whose item the old system showed to anyone in the window
    effective_sample_size: Floats
    mean_weight: Floats  # near `support` where propensities are right
    position_error: Floats  # the relative standard error from not knowing how often each position is seen


@dataclass(frozen=True)
class Estimated:
    sums: dict[int, Sums]  # by k
    support: dict[int, Support]
    clipped_share: float  # of the window's impressions


def _weights(shown: Shown, rows: Ints, visibility: Visibility, min_propensity: float) -> tuple[Floats, Floats]:
    """For these impressions of the window: what a positive counts for, and the propensity behind that.

    A propensity holds for one slot, and an item may never appear in others. So each of the item's slots stands in for
    the share of all rounds that it has of the item's impressions, and the sum is divided by those slots' visibility.
    """
    item, slot, counts = shown.item[rows], visibility.slot[rows], visibility.in_window
    in_slot, in_all, sightings = counts[item, slot], counts.sum(axis=1)[item], (counts @ visibility.of_slot)[item]
    share, chance = visibility.share[slot], shown.propensity[rows]
    if np.isnan(chance).all():
        chance = np.minimum(in_slot / (share * shown.starts_round.sum()), 1.0)
    else:
        # An impression must not count towards its own slot's share, or rare items would be inflated. The item's
        # others count as far as items keep to their slots at all, and the rest is an average round.
        trust = min(visibility.confinement, 0.5)
        own_and_average = ((in_slot - 1, share), (in_all - 1, 1), (sightings - visibility.of_slot[slot], 1))
        in_slot, in_all, sightings = (trust * own + (1 - trust) * average for own, average in own_and_average)
    stands_for, visible = in_slot / in_all / share, sightings / in_all
    return stands_for / visible / np.maximum(chance, min_propensity), chance


def estimate(
    shown: Shown,
    tops: Ints,
    ks: Sequence[int],
    model: Rewards,
    visibility: Visibility,
    min_propensity: float,
) -> Estimated:
    """`tops` is [variant, query, place]."""
    n_queries, rows = tops.shape[1], np.flatnonzero(shown.query >= 0)
    query, reward, seen = shown.query[rows], shown.reward[rows], visibility.of_impression[rows]
    weight, chance = _weights(shown, rows, visibility, min_propensity)
    expected = seen * model.for_pairs(shown.user[rows], shown.item[rows])
    # The shown pairs take the place of targets, so the engine finds where lists hold them.
    pairs = Targets.from_codes(pa.nulls(n_queries), pa.nulls(shown.n_items), query, shown.item[rows])
    pair = np.unique(query.astype(np.int64) * shown.n_items + shown.item[rows], return_inverse=True)[1]
    terms = (weight * reward, weight * seen, weight * (reward - expected), (weight * seen) ** 2)
    by_pair = [np.bincount(pair, term, len(pairs)) for term in terms]
    hits = in_threads(pairs.hits, tops)
    rounds, widening = np.bincount(query, shown.starts_round[rows], n_queries).astype(float), _widening(shown)
    predicted = _predicted(tops, shown.query_user, rounds > 0, ks, model)
    was_shown = np.append(np.bincount(shown.item, shown.in_window, shown.n_items) > 0, False)
    found = Estimated({}, {}, float(np.mean(chance < min_propensity)))
    for k, mean_prediction in zip(ks, predicted, strict=True):
        rewards, weights, residuals, squares = (
            np.array([np.bincount(hit.query, values[hit.target] * (hit.rank <= k), n_queries) for hit in hits]) / k
            for values in by_pair
        )
        found.sums[k] = Sums(rewards, weights, residuals, mean_prediction * rounds, rounds, np.array([widening]))
        support = [was_shown[top[:, :k]].sum() / max((top[:, :k] >= 0).sum(), 1) for top in tops]
        size = weights.sum(axis=1) ** 2 / np.maximum(squares.sum(axis=1) / k, 1e-300)
        errors = [visibility.error(np.bincount(top[top >= 0], minlength=shown.n_items)) for top in tops[:, :, :k]]
        found.support[k] = Support(np.array(support), size, weights.sum(axis=1) / rounds.sum(), np.array(errors))
    return found


def _widening(shown: Shown) -> float:
    """Users without a positive are taken to be represented as fully as those with one are."""
    has_positive = np.bincount(shown.user, shown.reward * shown.in_window)[shown.user] > 0
    rounds, asked = shown.starts_round, shown.starts_round & (shown.query >= 0)
    if not (asked & has_positive).any():
        return 1.0
    represented = (asked & has_positive).sum() / (rounds & has_positive).sum()
    return float(rounds.sum() * represented / asked.sum())


def _predicted(tops: Ints, query_user: Ints, counted: Mask, ks: Sequence[int], model: Rewards) -> Floats:
    """[k, variant, query]: the mean over the top k. A pair that many variants list is predicted once."""
    means, queries = np.zeros((len(ks), *tops.shape[:2])), np.flatnonzero(counted)
    span, size = int(tops.max(initial=0)) + 1, max(1, BLOCK_CELLS // (len(tops) * tops.shape[2]))

    def fill(block: Ints) -> None:
        items = tops[:, block]
        keys = query_user[block, None].astype(np.int64) * span + items
        pairs, at = np.unique(keys[items >= 0], return_inverse=True)
        chances = np.zeros(items.shape)
        chances[items >= 0] = model.for_pairs(pairs // span, pairs % span)[at]
        for row, k in enumerate(ks):
            means[row][:, block] = chances[:, :, :k].sum(axis=2) / k

    in_threads(fill, np.split(queries, range(size, len(queries), size)))
    return means


def estimate_rows(found: Estimated, variants: Sequence[str], fold: str) -> pa.Table:
    """Rows of the `metrics` table. The rate of positives in the top k is a precision."""
    tables = []
    for k, sums in found.sums.items():
        for name, view in IMPRESSION_VIEWS.items():
            numerators, weights = view.per_query(sums)
            weights = np.broadcast_to(weights, numerators.shape)
            counted = np.flatnonzero(weights.any(axis=1))
            weight = weights.sum(axis=1)[counted]
            labels = {"fold": fold, "test": "logged", "view": name, "metric": "precision", "k": k}
            rows = metric_rows(
                **labels,
                variant=[variants[row] for row in counted.tolist()],
                value=numerators.sum(axis=1)[counted] / weight,
                queries=np.count_nonzero(weights, axis=1)[counted],
                weight=weight,
            )
            tables.append(rows)
    return pa.concat_tables(tables)


def confuses_items_with_positions(found: Estimated, k: int) -> bool:
    """Where items keep to their own positions, no data can tell a good item from a good position."""
    return bool((found.support[k].position_error > UNKNOWN_POSITIONS).mean() > FEW_VARIANTS)


def trust_warnings(found: Estimated, k: int, has_propensities: bool) -> Iterator[str]:
    """Without counts, so that all folds share each warning. The table `impression_support` has them."""
    support, see = found.support[k], "See the table `impression_support`."
    if (support.support < LOW_SUPPORT).mean() > FEW_VARIANTS:
        yield (
            f"For many variants, the old system showed under {LOW_SUPPORT:.0%} of the listed items to anyone. ips "
            f"counts the others as failures, and direct guesses. {see}"
        )
    if (support.effective_sample_size < FEW_SAMPLES).mean() > FEW_VARIANTS:
        yield f"For many variants, ips, snips and dr rest on an effective sample of under {FEW_SAMPLES}. {see}"
    if (support.position_error > UNSURE_POSITIONS).mean() > FEW_VARIANTS:
        yield (
            "Few clicked items were shown in several positions, so it is hard to tell a good item from a good "
            f"position. For many variants, all four views may be off by over {UNSURE_POSITIONS:.0%}. {see}"
        )
    if found.clipped_share > MUCH_CLIPPED:
        yield f"Over {MUCH_CLIPPED:.0%} of the propensities are raised to impressions.min_propensity, so ips is low."
    if not has_propensities:
        yield (
            "Propensities are estimated from how often each item was shown. If the old system was personalised, ips, "
            "snips and dr flatter the variants that resemble it. Name impressions.columns.propensity if you log it."
        )
    elif not 0.5 <= np.median(support.mean_weight / np.maximum(support.support, 1e-9)) <= 2:
        yield (
            "The propensities' weights should average 1, and are far from it, so trust neither ips nor dr. A "
            f"propensity is the chance of that item for that user, time and position. {see}"
        )
