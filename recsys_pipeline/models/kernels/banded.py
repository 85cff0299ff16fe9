"""The inverses of one symmetric matrix plus many multiples of the identity.

The matrix is written once as Q B Q', where Q is orthogonal and B has only three diagonals of blocks. That takes matrix
products alone, and so a fraction of the time of an eigendecomposition. Each inverse then needs only a factor of B.
"""

from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import sgemm
from scipy.linalg.lapack import dtrtri, sgeqrt

from recsys_pipeline.arrays import Floats

BLOCK = 64
PANEL = 4 * BLOCK  # rows that are worked on at once
NOISE = 4 * float(np.finfo(np.float32).eps)  # of the matrix's norm. A smaller shift would drown in rounding


class Banded:
    def __init__(self, matrix: Floats) -> None:
        """`matrix` is float32 and positive semi-definite. It is overwritten."""
        size = len(matrix)
        self._blocks = _slices(size, BLOCK)
        self._least_shift = NOISE * float(np.linalg.norm(matrix))
        self._diagonal: list[Floats] = []
        self._below: list[Floats] = []
        lower, reflections = _LowerHalf(matrix), []
        for block in self._blocks:
            on_diagonal, below = np.split(lower.columns(block), [block.stop - block.start])
            self._diagonal.append(on_diagonal.astype(float))
            if width := min(BLOCK, len(below)):
                packed, mixing, _ = sgeqrt(width, below)
                self._below.append(np.triu(packed[:width]).astype(float))
                vectors = np.tril(packed[:, :width], -1) + np.eye(len(packed), width, dtype=np.float32)
                reflections.append(reflection := _Reflection(block.stop, vectors, vectors @ mixing))
                lower.reflect(reflection)
        del lower
        self.basis = matrix  # Q', with a vector in each row
        for rows in _slices(size, PANEL):
            panel = np.eye(rows.stop - rows.start, size, rows.start, np.float32, order="F")
            for start, vectors, mixed in reversed(reflections):
                if start < rows.stop:
                    _subtract_product(panel[:, start:], panel[:, start:] @ vectors, mixed)
            self.basis[rows] = panel

    def factor(self, shift: float) -> "Factor":
        """Cholesky's, of B plus `shift` times the identity."""
        steps, carried, shift = [], np.zeros((len(self._diagonal[0]), 0)), max(shift, self._least_shift)
        for block, diagonal, below in zip_longest(self._blocks, self._diagonal, self._below):
            pivot = diagonal + shift * np.eye(len(diagonal)) - carried @ carried.T
            inverse = dtrtri(np.linalg.cholesky(pivot), lower=True)[0]
            steps.append((block, inverse.astype(np.float32), carried.astype(np.float32)))
            carried = carried if below is None else below @ inverse.T
        return Factor(steps)


class Factor(NamedTuple):
    """L, where L L' is the shifted B. So the inverse is W'W, with W = `solve(basis)`."""

    steps: list[tuple[slice, Floats, Floats]]  # a block's rows, its diagonal block inverted, and the one left of that

    def solve(self, right: Floats) -> Floats:
        """The inverse of L times these columns."""
        solution = np.empty(right.shape, np.float32)
        for block, inverse, left in self.steps:
            earlier = solution[block.start - left.shape[1] : block.start]
            np.matmul(inverse, right[block] - left @ earlier, out=solution[block])
        return solution


class _Reflection(NamedTuple):
    """H = I - mixed vectors', on the rows and columns from `start` on."""

    start: int
    vectors: Floats
    mixed: Floats


class _LowerHalf:
    """A symmetric matrix in panels of rows, each up to the diagonal. Stored by columns, they are updated in place."""

    def __init__(self, matrix: Floats) -> None:
        self._panels = [
            (rows, np.array(matrix[: rows.stop, rows].T, order="F")) for rows in _slices(len(matrix), PANEL)
        ]

    def columns(self, block: slice) -> Floats:
        """From the block's first row down."""
        panels = [(rows, panel) for rows, panel in self._panels if rows.stop > block.start]
        return np.vstack([panel[max(block.start - rows.start, 0) :, block] for rows, panel in panels])

    def reflect(self, reflection: _Reflection) -> None:
        """The part from `start` on becomes H' part H."""
        start = reflection.start
        vectors, mixed = (np.pad(part, ((start, 0), (0, 0))) for part in reflection[1:])
        panels = [(rows, panel[:, start:]) for rows, panel in self._panels if rows.stop > start]
        product = np.zeros_like(mixed)
        for rows, panel in panels:
            product[rows] += panel @ mixed[start : rows.stop]
            if rows.start > start:
                product[start : rows.start] += panel[:, : rows.start - start].T @ mixed[rows]
        product[:start] = 0
        product[start:] -= vectors[start:] @ (mixed[start:].T @ product[start:]) / 2
        left, right = np.hstack([vectors, product]), np.hstack([product, vectors])
        for rows, panel in panels:
            _subtract_product(panel, left[rows], right[start : rows.stop])


def _slices(size: int, step: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise([*range(0, size, step), size])]


def _subtract_product(matrix: Floats, left: Floats, right: Floats) -> None:
    """`matrix -= left @ right.T` in one pass. BLAS would work on a copy unless it is stored by columns."""
    assert matrix.flags.f_contiguous
    sgemm(-1, left.T, right.T, 1, matrix, trans_a=True, overwrite_c=True)
