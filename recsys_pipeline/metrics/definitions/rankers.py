"""The metrics of models that score impressions. `metrics.impressions` computes them."""

from recsys_pipeline.metrics.metric import Metric

RANKER_METRICS = [
    Metric(
        "uauc",
        "How often a user's positive is scored above their negative.",
        "each user's AUC, ties half, averaged",
        aligned_by_default=True,
    ),
    Metric(
        "auc",
        "How often a positive is scored above a negative, over all impressions together.",
        "P(a positive's score > a negative's), ties half",
        aligned_by_default=True,
    ),
    Metric(
        "log_loss",
        "How wrong the predicted chances are.",
        "the mean of -ln(the chance given to the outcome)",
        lower_is_better=True,
        aligned_by_default=True,
    ),
]
