"""Revenue, where the log or the item table has prices."""

from recsys_pipeline.metrics.metric import CreditMetric

REVENUE = CreditMetric(
    "revenue",
    "What a query went on to spend on the items in its top k.",
    "Σ over rⱼ ≤ k of the target's revenue in the log, or else its item's price",
    worth=lambda targets: targets.revenue,
    needs="prices. Name log.columns.revenue or items.columns.price",
)
