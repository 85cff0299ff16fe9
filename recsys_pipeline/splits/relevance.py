"""The relevance rule: which events train, with what weight, and which are targets."""

import math

from recsys_pipeline.errors import suggest
from recsys_pipeline.splits.next_purchase import PURCHASE
from recsys_pipeline.sql import Connection, literal, literals, scalar
from recsys_pipeline.study.split import Relevance, Split

FACTORS = {None: "1", "value": "greatest(value, 0)", "log_value": "ln(1 + greatest(value, 0))"}


def relevance_columns_sql(relevance: Relevance, split: Split) -> str:
    """`weight`, and `is_target` where the targets are not simply the events with a weight."""
    weight = f"{weight_sql(relevance)} AS weight"
    # Without `targets`, next-purchase has its own rule: it is judged by purchases.
    if not relevance.targets and (not relevance.weight_by or split.protocol == "next-purchase"):
        return weight
    return f"{weight}, {_passes_sql(relevance, relevance.targets or relevance.events)} AS is_target"


def outcome_sql(relevance: Relevance, split: Split) -> str:
    """Whether an event counts in an experiment: it is of a target's type, be it a repeat or not."""
    purchases = (PURCHASE,) if split.protocol == "next-purchase" else None
    return _passes_sql(relevance, relevance.targets or purchases or relevance.events)


def target_sql(db: Connection) -> str:
    """Whether a row of the view `log` may be a target."""
    return "is_target" if "is_target" in db.table("log").columns else "weight > 0"


def weight_sql(relevance: Relevance) -> str:
    """An event's training weight, which is 0 unless the event is a positive."""
    by_event = "".join(f"WHEN event = {literal(name)} THEN {weight!r} " for name, weight in relevance.weights.items())
    weight = f"CASE WHEN NOT {_passes_sql(relevance, relevance.events)} THEN 0 {by_event}ELSE 1 END"
    return f"({weight} * if(value IS NULL, 1, {FACTORS[relevance.weight_by]}))::FLOAT"


def requested_weight(relevance: Relevance, event: str | None, value: float | None) -> float:
    """`weight_sql` for an event in a request to the server. One without a value is taken to pass the threshold."""
    if relevance.events and event not in relevance.events:
        return 0.0
    weight = relevance.weights.get(event or "", 1.0)
    if value is None:
        return weight
    if relevance.min_value is not None and value < relevance.min_value:
        return 0.0
    return weight * {None: 1.0, "value": max(value, 0.0), "log_value": math.log1p(max(value, 0.0))}[relevance.weight_by]


def _passes_sql(relevance: Relevance, events: tuple[str, ...] | None) -> str:
    conditions = ["item_id IS NOT NULL"]
    if events:
        conditions.append(f"list_contains({literals(events)}, event)")
    if relevance.min_value is not None:
        conditions.append(f"value >= {literal(relevance.min_value)}")
    return f"coalesce({' AND '.join(conditions)}, false)"


def relevance_warnings(db: Connection, relevance: Relevance) -> list[str]:
    """The parts of the rule that cannot apply to the view `log`."""
    warnings = []
    if relevance.events and (ignored := [name for name in relevance.weights if name not in relevance.events]):
        warnings.append(
            f"relevance.weights has no effect for {', '.join(ignored)}, since only relevance.events train. "
            "To train on all events and judge on some, write those as relevance.targets instead."
        )
    named = {"events": relevance.events, "targets": relevance.targets, "weights": relevance.weights}
    if any(named.values()):
        present = scalar(db, "SELECT list(DISTINCT event) FILTER (event NOT NULL) FROM log") or []
        warnings += [
            f"relevance.{key} names '{name}', but no event has that type. {suggest(name, present)}"
            for key, names in named.items()
            for name in names or ()
            if name not in present
        ]
    weightless = f"SELECT count(*) FROM log WHERE {_passes_sql(relevance, relevance.events)} AND value <= 0"
    if relevance.weight_by and (lost := scalar(db, weightless)):
        warnings.append(f"relevance.weight_by gives no weight to {lost:,} events whose value is 0 or less.")
    return warnings
