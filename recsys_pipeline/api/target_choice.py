"""Which events train and which judge: the section [relevance] of a first study. It reads `seen`."""

from dataclasses import dataclass, field
from typing import Any

from recsys_pipeline.api.event_types import EventTypes
from recsys_pipeline.api.split_choice import SplitChoice, choose_split
from recsys_pipeline.sql import Connection, literals, row
from recsys_pipeline.study.sources import Log

ENOUGH_TO_AIM_AT = 100  # known queries, in all tests together
MOST_LISTED = 20


@dataclass
class TargetChoice:
    types: EventTypes
    keys: dict[str, Any] = field(default_factory=dict)  # of [relevance]
    reasons: dict[str, str] = field(default_factory=dict)  # by key, and under "relevance" for the whole section

    @property
    def targets(self) -> list[str]:
        return self.keys.get("targets", self.types.positives)

    @property
    def is_target(self) -> str:
        """SQL over `seen`."""
        conditions = [f"value >= {self.keys['min_value']}"] if self.keys.get("min_value") is not None else []
        if names := self.keys.get("targets") or self.keys.get("events"):
            conditions.append(f"list_contains({literals(names)}, event)")
        return " AND ".join(conditions) or "true"


def choose_targets(db: Connection, log: Log, preset: dict[str, Any]) -> tuple[TargetChoice, SplitChoice]:
    """The deepest step that leaves the tests enough data, with the split for it. A preset's own rule stays."""
    counts = "SELECT event, count(*) AS events FROM seen WHERE event NOT NULL GROUP BY ALL ORDER BY events DESC, event"
    choice = TargetChoice(EventTypes(dict(db.execute(counts).fetchall())), dict(preset.get("relevance", {})))
    protocol, types = preset.get("split", {}).get("protocol"), choice.types
    if "relevance" not in preset:
        _choose_threshold(db, log, choice)
    if len(types.counts) > 1:
        listed = [f"{name} ({count:,})" for name, count in types.counts.items()]
        more = f", and {len(listed) - MOST_LISTED} more" if len(listed) > MOST_LISTED else ""
        choice.reasons["relevance"] = f"Event types: {', '.join(listed[:MOST_LISTED])}{more}."
    if "relevance" in preset or len(types.counts) < 2:
        return choice, choose_split(db, log, choice.is_target, protocol)
    if types.left_out:
        choice.keys["events"] = types.positives
        choice.reasons["events"] = f"By their names, these are no sign of interest: {', '.join(types.left_out)}."
    widest, too_rare = choose_split(db, log, choice.is_target, protocol), list[str]()
    for aim in list(types.aims())[:-1]:
        split = choose_split(db, log, TargetChoice(types, choice.keys | {"targets": aim}).is_target, protocol)
        # A deeper step is not worth a protocol that leaks.
        if split.known_queries >= ENOUGH_TO_AIM_AT and split.keys.get("protocol") == widest.keys.get("protocol"):
            choice.keys["targets"] = aim
            rare = f"Too few users have {' or '.join(too_rare)} in the test period. " if too_rare else ""
            choice.reasons["targets"] = (
                f"{rare}Lists are judged by {' or '.join(aim)}, the deepest step with enough data: about "
                f"{split.known_queries:,.0f} known queries. The other positives only train."
            )
            return choice, split
        too_rare = aim
    why = f"Too few users have {' or '.join(too_rare)}" if too_rare else "No name tells of a deeper step"
    choice.reasons["relevance"] += (
        f' {why}, so every positive judges the lists alike. To aim at some, write targets = ["NAME"] in [relevance].'
    )
    return choice, widest


def _choose_threshold(db: Connection, log: Log, choice: TargetChoice) -> None:
    if not log.columns.value:
        return
    low, high = row(db, "SELECT min(value), max(value) FROM seen")
    rated = "rating" in log.columns.value.lower() or "star" in log.columns.value.lower()
    if threshold := 1.0 if (low, high) == (0, 1) else 0.8 * high if rated and high in (5, 10) else None:
        choice.keys["min_value"] = threshold
        choice.reasons["min_value"] = f"Values run from {low:g} to {high:g}; {threshold:g} or more counts as liked."
