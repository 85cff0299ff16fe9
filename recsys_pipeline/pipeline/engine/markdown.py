"""Markdown for the Dagster UI, in which users' text stays text."""

import re
from collections.abc import Mapping, Sequence

BAR_LENGTH = 30
CELL_LENGTH = 80


def table(rows: Sequence[Mapping[str, object]], width: int | None = CELL_LENGTH) -> str:
    if not rows:
        return "No rows."
    lines = [[_cell(name, width) for name in rows[0]], ["---"] * len(rows[0])]
    lines += [[_cell(value, width) for value in row.values()] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def bar_chart(values: Mapping[str, float]) -> str:
    """Bars made of text, which cost nothing to draw for every partition."""
    longest = max(values.values(), default=0) or 1
    bars = {name: "█" * round(BAR_LENGTH * value / longest) for name, value in values.items()}
    return table([{"": name, "value": value, " ": bars[name]} for name, value in values.items()])


def _cell(value: object, width: int | None) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    text = " ".join(("" if value is None else str(value))[:width].split())
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)
