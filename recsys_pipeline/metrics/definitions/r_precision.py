"""R-precision, at a cutoff as RecTools has it."""

import numpy as np

from recsys_pipeline.metrics.metric import CreditMetric

R_PRECISION = CreditMetric(
    "r_precision",
    "The hits in the top k, as a share of as many as there could be.",
    "h / min(n, k)",
    lambda n, k: 1 / np.minimum(n, k),
)
