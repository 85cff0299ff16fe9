"""The inner loop of ALS. Vectors are too short for the compiler's own vectoriser, so they go through `simd`."""

import numpy as np
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.kernel import kernel
from recsys_pipeline.models.simd import LANES, broadcast, load, multiply_add, store, total

__all__ = ["LANES", "solve_rows"]

TINY = np.float32(1e-12)  # smaller numbers are zeroed, as their squares would be denormal and slow


@kernel(fastmath=True, error_model="numpy", inline="always")
def _dot(left: Floats, first: int, right: Floats, second: int, width: int) -> np.float32:
    sums = broadcast(0.0)
    for lane in range(0, width, LANES):
        sums = multiply_add(load(left, first + lane), load(right, second + lane), sums)
    return total(sums)


@kernel(fastmath=True, error_model="numpy", inline="always")
def _add_rows(
    fixed: Floats, columns: Ints, start: int, end: int, scales: Floats, width: int, out: Floats, at: int
) -> None:
    """out += the sum of scales[n] * fixed[columns[n]], in two chains that the processor overlaps."""
    for lane in range(0, width, LANES):
        even, odd = load(out, at + lane), broadcast(0.0)
        for entry in range(start, end - 1, 2):
            even = multiply_add(broadcast(scales[entry - start]), load(fixed, columns[entry] * width + lane), even)
            row = load(fixed, columns[entry + 1] * width + lane)
            odd = multiply_add(broadcast(scales[entry + 1 - start]), row, odd)
        if (end - start) % 2:
            even = multiply_add(broadcast(scales[end - 1 - start]), load(fixed, columns[end - 1] * width + lane), even)
        store(out, at + lane, multiply_add(broadcast(1.0), even, odd))


@kernel(fastmath=True, error_model="numpy")
def solve_rows(rows: tuple[Ints, Ints, Floats], alpha: np.float32, fixed: Floats, solution: Floats, steps: int) -> None:
    """Improve each row x of `solution` towards (I + sum of (c - 1) y y') x = sum of c y, over its entries."""
    offsets, columns, weights = rows
    width, one = solution.shape[1], np.float32(1)
    scales = np.empty(np.diff(offsets).max(), np.float32)
    residual, direction, product = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    is_identity = alpha == one and (weights == one).all()
    for row in range(len(solution)):
        start, end = offsets[row], offsets[row + 1]
        if is_identity or start == end:
            solution[row] = 0
            _add_rows(fixed, columns, start, end, weights, width, solution, row * width)
        else:
            for entry in range(start, end):
                confidence = alpha * weights[entry]
                predicted = _dot(fixed, columns[entry] * width, solution, row * width, width)
                scales[entry - start] = confidence - (confidence - one) * predicted
            for lane in range(width):
                residual[lane] = -solution[row, lane]
            _add_rows(fixed, columns, start, end, scales, width, residual, 0)
            direction[:] = residual
            norm = _dot(residual, 0, residual, 0, width)
            for step in range(steps):
                if norm < TINY * TINY:
                    break
                curvature = _dot(direction, 0, direction, 0, width)
                for entry in range(start, end):
                    along = _dot(fixed, columns[entry] * width, direction, 0, width)
                    scales[entry - start] = (alpha * weights[entry] - one) * along
                    curvature += scales[entry - start] * along
                length = broadcast(norm / curvature)
                for lane in range(0, width, LANES):
                    at = row * width + lane
                    store(solution, at, multiply_add(length, load(direction, lane), load(solution, at)))
                if step == steps - 1:
                    break
                for lane in range(0, width, LANES):
                    store(product, lane, load(direction, lane))
                _add_rows(fixed, columns, start, end, scales, width, product, 0)
                back = broadcast(-norm / curvature)
                for lane in range(0, width, LANES):
                    store(residual, lane, multiply_add(back, load(product, lane), load(residual, lane)))
                previous, norm = norm, _dot(residual, 0, residual, 0, width)
                carry = broadcast(norm / previous)
                for lane in range(0, width, LANES):
                    store(direction, lane, multiply_add(carry, load(direction, lane), load(residual, lane)))
        for lane in range(width):
            solution[row, lane] = solution[row, lane] if abs(solution[row, lane]) > TINY else 0


def plain_solve_rows(positives: csr_array, alpha: float, fixed: Floats, solution: Floats, steps: int) -> None:
    """Conjugate gradients as in a textbook, with each row's matrix written out."""
    for row, x in enumerate(solution):
        liked = positives[[row]]
        confidence, y = alpha * liked.data, fixed[liked.indices].astype(float)
        matrix = np.eye(len(x)) + y.T * (confidence - 1) @ y
        direction = residual = confidence @ y - matrix @ x
        for _ in range(steps):
            if (norm := residual @ residual) < TINY * TINY:
                break
            length = norm / (direction @ matrix @ direction)
            x += length * direction
            residual = residual - length * matrix @ direction
            direction = residual + (residual @ residual) / norm * direction
