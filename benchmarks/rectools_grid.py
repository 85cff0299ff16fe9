"""The default grid in RecTools' terms: nine hit metrics, three k and 16 views."""

from functools import partial

from rectools import metrics

COEFFICIENTS = (-1, -0.75, -0.5, -0.25, 0, 0.25, 0.5, 1, 1.5, 2, 3, 5, 10, 20, 50)
HIT_METRICS = {
    "hit_rate": metrics.HitRate,
    "precision": metrics.Precision,
    "recall": metrics.Recall,
    "mrr": metrics.MRR,
    "map": metrics.MAP,
    "map_by_k": partial(metrics.MAP, divide_by_k=True),
    "ndcg": partial(metrics.NDCG, divide_by_achievable=True),
    "pauc": metrics.PartialAUC,
    "pap": metrics.PAP,
}
GRID = {
    f"{name}@{k}/{coef}": metric(k=k, debias_config=None if coef is None else metrics.DebiasConfig(coef, 0))
    for name, metric in HIT_METRICS.items()
    for k in (3, 5, 10)
    for coef in (None, *COEFFICIENTS)
}
