"""The relevance rule."""

from recsys_pipeline.sql import literal, literals
from recsys_pipeline.study.split import Relevance


def weight_sql(relevance: Relevance) -> str:
    """An event's training weight, which is 0 unless the event is a positive."""
    conditions = ["item_id IS NOT NULL"]
    if relevance.events:
        conditions.append(f"list_contains({literals(relevance.events)}, event)")
    if relevance.min_value is not None:
        conditions.append(f"value >= {literal(relevance.min_value)}")
    by_event = "".join(f"WHEN event = {literal(name)} THEN {weight!r} " for name, weight in relevance.weights.items())
    return f"(CASE WHEN NOT coalesce({' AND '.join(conditions)}, false) THEN 0 {by_event}ELSE 1 END)::FLOAT"
