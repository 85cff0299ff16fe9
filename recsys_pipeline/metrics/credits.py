"""What each target earns if it is hit, under a `CreditMetric`, in a view that may drop the query's other targets.

That does not depend on the variant, so it is worked out once for each view. `reference.credits` is the plain version.
"""

from collections.abc import Sequence

import numpy as np

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.kernel import kernel
from recsys_pipeline.metrics.metric import CreditMetric
from recsys_pipeline.metrics.targets import Targets

NEGLIGIBLE = 1e-18


def target_credits(metrics: Sequence[CreditMetric], targets: Targets, keep: Floats, ks: Sequence[int]) -> Floats:
    """[target, k, metric]: the chance that the target survives, times its expected credit if it does."""
    counts = np.maximum(np.arange(np.diff(targets.offsets).max(initial=0) + 2), 1)
    by_count = np.column_stack([metric.per_hit(counts, k) for k in ks for metric in metrics])
    credits = expected_credits(targets.offsets, keep, by_count).reshape(len(targets), len(ks), len(metrics))
    for column, metric in enumerate(metrics):
        credits[:, :, column] *= np.reshape(np.asarray(metric.worth(targets)), (-1, 1))
    return credits


@kernel(fastmath=True, error_model="numpy")
def expected_credits(offsets: Ints, keep: Floats, by_count: Floats) -> Floats:
    """For each target, keep * E[by_count[n] | it survives], where n counts its query's survivors."""
    credits = np.zeros((len(keep), by_count.shape[1]))
    survivors, others = np.zeros(len(by_count)), np.zeros(len(by_count))
    for query in range(len(offsets) - 1):
        # survivors[b] = P(b of the uncertain targets survive), for the b from low to high that can happen
        certain, low, high, survivors[0] = 0, 0, 0, 1.0
        for chance in keep[offsets[query] : offsets[query + 1]]:
            if chance == 1.0:
                certain += 1
            elif chance > 0.0:
                survivors[high + 1] = chance * survivors[high]
                for b in range(high, low, -1):
                    survivors[b] += chance * (survivors[b - 1] - survivors[b])
                survivors[low] *= 1.0 - chance
                high += survivors[high + 1] > NEGLIGIBLE
                low += survivors[low] < NEGLIGIBLE
        last_certain = -1
        for target in range(offsets[query], offsets[query + 1]):
            chance = keep[target]
            if chance == 0.0:
                continue
            same = last_certain if chance == 1.0 else target - 1
            if same >= offsets[query] and keep[same] == chance:
                for column in range(by_count.shape[1]):
                    credits[target, column] = credits[same, column]
                continue
            # Divide the target's own trial out, from the end at which errors shrink. Then others[b] = P(b others).
            first = certain + 1
            if chance == 1.0:
                last_certain, first = target, certain
                for b in range(low, high + 1):
                    others[b] = survivors[b]
            elif chance <= 0.5:
                below, scale = 0.0, 1.0 / (1.0 - chance)
                for b in range(low, high + 1):
                    below = others[b] = (survivors[b] - chance * below) * scale
            else:
                others[high], scale = 0.0, 1.0 / chance
                for b in range(high, low, -1):
                    others[b - 1] = (survivors[b] - (1.0 - chance) * others[b]) * scale
            for b in range(low, high + 1):
                for column in range(by_count.shape[1]):
                    credits[target, column] += chance * others[b] * by_count[first + b, column]
    return credits
