"""How many of a query's targets survive a view: the distribution behind every credit that depends on their number.

That does not depend on the variant, so it is worked out once for all. `reference.credits` is the plain version.
"""

from recsys_pipeline.arrays import Floats
from recsys_pipeline.kernel import kernel

NEGLIGIBLE = 1e-18


@kernel(fastmath=True, error_model="numpy", inline="always")
def count_survivors(keep: Floats, start: int, stop: int, survivors: Floats) -> tuple[int, int, int]:
    """Fill in `survivors[b]`, the chance that b of the uncertain targets from `start` to `stop` survive.

    Gives the number of certain targets, and the lowest and highest b that can happen.
    """
    certain, low, high, survivors[0] = 0, 0, 0, 1.0
    for target in range(start, stop):
        chance = keep[target]
        if chance == 1.0:
            certain += 1
        elif chance > 0.0:
            survivors[high + 1] = chance * survivors[high]
            for b in range(high, low, -1):
                survivors[b] += chance * (survivors[b - 1] - survivors[b])
            survivors[low] *= 1.0 - chance
            high += survivors[high + 1] > NEGLIGIBLE
            low += survivors[low] < NEGLIGIBLE
    return certain, low, high


@kernel(fastmath=True, error_model="numpy", inline="always")
def given_survival(survivors: Floats, low: int, high: int, chance: float, out: Floats) -> None:
    """`out[b]`: the chance that a target of this `chance` survives, and b others do.

    Its own trial is divided out of the distribution, from the end at which errors shrink.
    """
    if chance == 1.0:
        for b in range(low, high + 1):
            out[b] = survivors[b]
    elif chance <= 0.5:
        below, odds = 0.0, chance / (1.0 - chance)
        for b in range(low, high + 1):
            below = out[b] = odds * (survivors[b] - below)
    else:
        above, odds = 0.0, (1.0 - chance) / chance
        for b in range(high, low - 1, -1):
            out[b], above = above, survivors[b] - odds * above
