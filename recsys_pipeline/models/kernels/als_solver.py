"""The inner loop of ALS. Vectors are too short for the compiler's own vectoriser, so they go through `simd`."""

import numpy as np
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.kernel import kernel
from recsys_pipeline.models.kernels.simd import LANES, broadcast, load, multiply_add, store, store_totals, total

__all__ = ["LANES", "solve_rows"]

TINY = np.float32(1e-12)  # smaller numbers are zeroed, as their squares would be denormal and slow
UNROLLED = (1, 2, 4)  # the usual widths, in registers. Each gets machine code of its own, with no loop over a vector


@kernel(fastmath=True, error_model="numpy", inline="always")
def _dot(left: Floats, first: int, right: Floats, second: int, width: int) -> np.float32:
    sums = broadcast(0.0)
    for lane in range(0, width, LANES):
        sums = multiply_add(load(left, first + lane), load(right, second + lane), sums)
    return total(sums)


@kernel(fastmath=True, error_model="numpy", inline="always")
def _dots(fixed: Floats, starts: Ints, count: int, vector: Floats, at: int, width: int, out: Floats) -> None:
    """out[n] = the vector at starts[n] times `vector`, four at once. Both arrays need room for three more."""
    for group in range((count + 3) // 4):
        one, two, three, four = starts[4 * group], starts[4 * group + 1], starts[4 * group + 2], starts[4 * group + 3]
        first = second = third = fourth = broadcast(0.0)
        for lane in range(0, width, LANES):
            other = load(vector, at + lane)
            first = multiply_add(load(fixed, one + lane), other, first)
            second = multiply_add(load(fixed, two + lane), other, second)
            third = multiply_add(load(fixed, three + lane), other, third)
            fourth = multiply_add(load(fixed, four + lane), other, fourth)
        store_totals(out, 4 * group, (first, second, third, fourth))


@kernel(fastmath=True, error_model="numpy", inline="always")
def _add_rows(fixed: Floats, starts: Ints, count: int, scales: Floats, width: int, out: Floats, at: int) -> None:
    """out += the sum of scales[n] times the vector at starts[n], in two chains that the processor overlaps."""
    for lane in range(0, width, LANES):
        even, odd = load(out, at + lane), broadcast(0.0)
        for pair in range(count // 2):
            even = multiply_add(broadcast(scales[2 * pair]), load(fixed, starts[2 * pair] + lane), even)
            odd = multiply_add(broadcast(scales[2 * pair + 1]), load(fixed, starts[2 * pair + 1] + lane), odd)
        if count % 2:
            even = multiply_add(broadcast(scales[count - 1]), load(fixed, starts[count - 1] + lane), even)
        store(out, at + lane, multiply_add(broadcast(1.0), even, odd))


def solve_rows(rows: tuple[Ints, Ints, Floats], alpha: np.float32, fixed: Floats, solution: Floats, steps: int) -> None:
    """Improve each row x of `solution` towards (I + sum of (c - 1) y y') x = sum of c y, over its entries."""
    registers = solution.shape[1] // LANES
    _solve_rows(rows, alpha, fixed, solution, steps, (0,) * (registers if registers in UNROLLED else 0))


@kernel(fastmath=True, error_model="numpy")
def _solve_rows(
    rows: tuple[Ints, Ints, Floats],
    alpha: np.float32,
    fixed: Floats,
    solution: Floats,
    steps: int,
    registers: tuple[int, ...],
) -> None:
    """A tuple's length is part of its type. So unless `registers` is empty, the compiler knows the width."""
    offsets, columns, weights = rows
    width, one = LANES * len(registers) if len(registers) else solution.shape[1], np.float32(1)
    longest = np.diff(offsets).max() + 3
    scales, confidences = np.empty(longest, np.float32), np.empty(longest, np.float32)
    starts = np.zeros(longest, np.intp)  # of the row's vectors in `fixed`
    residual, direction, product = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    is_identity = alpha == one and (weights == one).all()
    for row in range(len(solution)):
        first, count, at = np.uintp(offsets[row]), offsets[row + 1] - offsets[row], row * width
        for entry in range(count):
            starts[entry] = columns[first + np.uintp(entry)] * width
            confidences[entry] = alpha * weights[first + np.uintp(entry)]
        if is_identity or count == 0:
            solution[row] = 0
            _add_rows(fixed, starts, count, confidences, width, solution, at)
        else:
            _dots(fixed, starts, count, solution, at, width, scales)
            for entry in range(count):
                scales[entry] = confidences[entry] - (confidences[entry] - one) * scales[entry]
            for lane in range(width):
                residual[lane] = -solution[row, lane]
            _add_rows(fixed, starts, count, scales, width, residual, 0)
            for lane in range(0, width, LANES):
                store(direction, lane, load(residual, lane))
            norm = _dot(residual, 0, residual, 0, width)
            for step in range(steps):
                if norm < TINY * TINY:
                    break
                curvature = _dot(direction, 0, direction, 0, width)
                _dots(fixed, starts, count, direction, 0, width, scales)
                for entry in range(count):
                    along = scales[entry]
                    scales[entry] = (confidences[entry] - one) * along
                    curvature += scales[entry] * along
                length = broadcast(norm / curvature)
                for lane in range(0, width, LANES):
                    store(solution, at + lane, multiply_add(length, load(direction, lane), load(solution, at + lane)))
                if step == steps - 1:
                    break
                for lane in range(0, width, LANES):
                    store(product, lane, load(direction, lane))
                _add_rows(fixed, starts, count, scales, width, product, 0)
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
