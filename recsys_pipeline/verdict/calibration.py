"""Correcting a ranker's chances on random exposure, where rates differ from those that it was trained on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.metrics.impressions import SMALLEST_CHANCE, log_loss

SHRINKAGE = 10.0  # the pull of a group's line toward the global one, worth about 100 rows


class Scored(NamedTuple):
    chance: Floats
    label: Mask
    group: Ints

    @property
    def design(self) -> Floats:
        odds = logit(self.chance.astype(float).clip(SMALLEST_CHANCE, 1 - SMALLEST_CHANCE))
        return np.column_stack([np.ones(len(odds)), odds])


def calibrated(earlier: Scored, test: Scored) -> dict[str, Floats]:
    """The test's chances by each method, fitted on the earlier rows."""
    design, unchanged = earlier.design, np.array([0.0, 1.0])
    platt = _line(design, earlier.label, unchanged, 1e-3)
    grouped = np.empty(len(test.chance))
    for group in np.unique(test.group):
        rows = earlier.group == group
        grouped[test.group == group] = test.design[test.group == group] @ _line(
            design[rows], earlier.label[rows], platt, SHRINKAGE
        )
    return {
        "none": test.chance,
        "intercept": expit(test.design @ _line(design, earlier.label, unchanged, 1e-3, slope=(1, 1))),
        "platt": expit(test.design @ platt),
        "grouped_platt": expit(grouped),
    }


def calibration_rows(earlier: Scored, test: Scored) -> Iterator[dict[str, object]]:
    """For each method, all rows (with no group) and then each popularity group."""
    for method, chance in calibrated(earlier, test).items():
        for group in (None, *np.unique(test.group).tolist()):
            rows = slice(None) if group is None else test.group == group
            label = test.label[rows]
            yield {
                "method": method,
                "popularity_group": group,
                "impressions": len(label),
                "log_loss": log_loss(label, chance[rows]),
                "constant_log_loss": log_loss(label, test.label.mean()),
                "predicted_over_observed": float(chance[rows].sum() / label.sum()) if label.any() else np.nan,
            }


def _line(design: Floats, label: Mask, prior: Floats, pull: float, slope: tuple[int, int] | None = None) -> Floats:
    from scipy.optimize import minimize  # slow to load, and few studies need it

    sign, rows = np.where(label, 1, -1), max(len(label), 1)

    def loss(line: Floats) -> tuple[float, Floats]:
        odds, away = design @ line, line - prior
        value = pull / 2 * away @ away - log_expit(sign * odds).sum()
        return value / rows, (design.T @ (expit(odds) - label) + pull * away) / rows

    return minimize(loss, prior, jac=True, method="L-BFGS-B", bounds=[(None, None), slope or (None, None)], tol=1e-12).x
