"""The inner loop of SLIM: coordinate descent on X'X, which never looks at the users again."""

import numpy as np

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.kernel import kernel
from recsys_pipeline.models.kernels.selection import plain_select_best, select_best

TOLERANCE = 1e-4  # descent stops when no weight moves by more


def plain_regress(gram: Floats, n_targets: int, count: int, l1: float, l2: float, iterations: int) -> Floats:
    """Targets by items. Each is regressed on the `count` items that would lower its loss most on their own."""
    weights = np.zeros((n_targets, len(gram)))
    for target, w in enumerate(weights):
        promise = (gram[target] - l1) / np.sqrt(gram.diagonal() + l2)
        predictors = sorted(plain_select_best(promise, np.arange(len(gram)) != target, 0.0, count))
        for _ in range(iterations):
            before = w.copy()
            for item in predictors:
                w[item] = 0
                w[item] = max(0, gram[target, item] - gram[item] @ w - l1) / (gram[item, item] + l2)
            if np.abs(w - before).max() < TOLERANCE:
                break
    return weights


@kernel(fastmath=True, error_model="numpy")
def regress(gram: Floats, n_targets: int, count: int, l1: float, l2: float, iterations: int) -> tuple[Ints, Floats]:
    """As `plain_regress`, giving each target's predictors and their weights."""
    predictors, weights = np.zeros((n_targets, count), np.int32), np.zeros((n_targets, count), np.float32)
    squares = np.diag(gram).copy()
    scale = (1 / np.sqrt(squares + l2)).astype(np.float32)
    promise, allowed = np.empty(len(gram), np.float32), np.ones(len(gram), np.bool_)
    # A predictor's products with the others are copied side by side when its weight first moves. Most never do.
    products, is_copied = np.empty((count, count), np.float32), np.empty(count, np.bool_)
    for target in range(n_targets):
        for item in range(len(gram)):
            promise[item] = (gram[target, item] - np.float32(l1)) * scale[item]
        promise[target] = 0
        size = select_best(promise, allowed, 0.0, predictors[target])
        chosen, w = predictors[target, :size].view(np.uint32), weights[target]
        chosen.sort()
        unexplained = gram[target][chosen]
        is_copied[:] = False
        for _ in range(iterations):
            largest_step = 0.0
            for place in range(size):
                square = squares[chosen[place]]
                best = max(0.0, unexplained[place] + square * w[place] - l1) / (square + l2)
                step = np.float32(best) - w[place]
                if step == 0:
                    continue
                row = products[place]
                if not is_copied[place]:
                    whole_row, is_copied[place] = gram[chosen[place]], True
                    for other in range(size):
                        row[other] = whole_row[chosen[other]]
                for other in range(size):
                    unexplained[other] -= step * row[other]
                w[place], largest_step = best, max(largest_step, abs(step))
            if largest_step < TOLERANCE:
                break
    return predictors, weights
