"""Inverses through the banded form."""

import numpy as np
import pytest

from recsys_pipeline.models.kernels.banded import BLOCK, PANEL, Banded


def inverse(matrix, shift):
    banded = Banded(matrix.copy())
    root = banded.factor(shift).solve(banded.basis)
    return root.T @ root


@pytest.mark.parametrize("size", [1, 5, BLOCK, BLOCK + 1, 2 * BLOCK, 3 * BLOCK + 7, PANEL, 2 * PANEL + 1])
@pytest.mark.parametrize("users", [3, 500])
def test_it_equals_the_plain_inverse(size, users):
    liked = (np.random.default_rng(0).random((users, size)) < 0.2).astype(np.float32)
    gram = liked.T @ liked
    for shift in (1, 250):
        expected = np.linalg.inv(gram + shift * np.eye(size))
        np.testing.assert_allclose(inverse(gram, shift), expected, atol=2e-4 * expected.max())


@pytest.mark.parametrize("seed", range(5))
def test_a_singular_matrix_with_almost_no_shift_still_has_one(seed):
    rng = np.random.default_rng(seed)
    liked = (rng.random((1 + 4 * seed, 300)) * 10 ** rng.uniform(0, seed, 300)).astype(np.float32)
    found = inverse(liked.T @ liked, 1e-12)
    assert np.isfinite(found).all() and (found.diagonal() > 0).all()
