"""Variants in the order of the objective."""

import pyarrow as pa

from recsys_pipeline.sql import Connection, arrow, literal, literals
from recsys_pipeline.study.evaluation import Objective


def rank_variants(db: Connection, objective: Objective, test: str, folds: list[str]) -> pa.Table:
    """Pools the folds' queries. Reads the table `metrics`; a variant that misses a fold is left out."""
    coefficient = "NULL" if objective.iqr_coef is None else literal(objective.iqr_coef)
    return arrow(
        db,
        f"""
        SELECT row_number() OVER (ORDER BY value DESC, variant) AS rank, * FROM (
            SELECT variant,
                sum(value * weight) FILTER (own) / sum(weight) FILTER (own) AS value,
                sum(value * weight) FILTER (view = 'full') / sum(weight) FILTER (view = 'full') AS full_value
            FROM (SELECT *, view = {literal(objective.view)} AND iqr_coef IS NOT DISTINCT FROM {coefficient} AS own
                  FROM metrics)
            WHERE metric = {literal(objective.metric)} AND k = {objective.k} AND test = {literal(test)}
                AND list_contains({literals(folds)}, fold)
            GROUP BY variant HAVING count(*) FILTER (own) = {len(folds)})
        ORDER BY rank""",
    )
