"""The inverses of one symmetric matrix plus many multiples of the identity.

The matrix is written once as Q B Q', where Q is orthogonal and B has only three diagonals of blocks. That takes matrix
products alone, and so a fraction of the time of an eigendecomposition. Each inverse then needs only a factor of B.
"""

from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri, sgeqrt

from recsys_pipeline.arrays import Floats

BLOCK = 64
NOISE = 4 * float(np.finfo(np.float32).eps)  # of the matrix's norm. A smaller shift would drown in rounding


class Banded:
    def __init__(self, matrix: Floats) -> None:
        """`matrix` is float32 and positive semi-definite. It is overwritten."""
        size = len(matrix)
        self._blocks = [slice(*ends) for ends in pairwise([*range(0, size, BLOCK), size])]
        self._least_shift = NOISE * float(np.linalg.norm(matrix))
        self._diagonal: list[Floats] = []
        self._below: list[Floats] = []
        reflections = []
        for block in self._blocks:
            self._diagonal.append(matrix[block, block].astype(float))
            if (width := min(BLOCK, size - block.stop)) > 0:
                packed, mixing, _ = sgeqrt(width, matrix[block, block.stop :].T)
                vectors = np.tril(packed[:, :width], -1) + np.eye(len(packed), width, dtype=np.float32)
                self._below.append(np.triu(packed[:width]).astype(float))
                _reflect_both_sides(matrix[block.stop :, block.stop :], vectors, mixing)
                reflections.append((block.stop, vectors, mixing))
        self.basis = matrix  # Q', with a vector in each row
        self.basis[:] = 0
        np.fill_diagonal(self.basis, 1)
        for start, vectors, mixing in reversed(reflections):
            rest = self.basis[start:, start:]
            _subtract_product(rest, rest @ vectors @ mixing.T, vectors.T)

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


def _reflect_both_sides(matrix: Floats, vectors: Floats, mixing: Floats) -> None:
    """A symmetric matrix becomes H' matrix H, where H = I - vectors mixing vectors'."""
    product = matrix @ vectors @ mixing
    product -= vectors @ (mixing.T @ (vectors.T @ product)) / 2
    _subtract_product(matrix, np.hstack([vectors, product]), np.hstack([product, vectors]).T)


def _subtract_product(matrix: Floats, left: Floats, right: Floats) -> None:
    """A few rows at a time, which stay in the processor's cache."""
    for start in range(0, len(matrix), 4 * BLOCK):
        rows = slice(start, start + 4 * BLOCK)
        matrix[rows] -= left[rows] @ right
