"""Lists, shares and lifts in words."""

from collections.abc import Sequence

import pandas as pd


def listing(names: Sequence[str], most: int | None = None) -> str:
    """
    >>> listing(["a", "b", "c"], most=2)
    'a, b and 1 more'
    """
    names = [*names[:most], f"{len(names) - most:,} more"] if most and names[most:] else names
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def lift_text(lift: float | None, low: float | None, high: float | None) -> str:
    """
    >>> lift_text(0.12, 0.05, 0.2)
    '+12.0% (95% interval +5.0% to +20.0%)'
    >>> lift_text(None, None, None)  # the baseline scores 0
    'up from 0'
    """
    size = "up from 0" if pd.isna(lift) else f"{lift:+.1%}"
    if pd.isna(low):
        return size
    return f"{size} (95% interval {low:+.1%} " + ("or more)" if pd.isna(high) else f"to {high:+.1%})")


def outcome_name(outcome: str) -> str:
    return {
        "conversion": "conversion",
        "mean": "the mean per user",
        "value": "value",
        "credit": "the credit for its items",
    }.get(outcome, f"{outcome} per user")
