"""SQL that turns text into a moment."""

from recsys_pipeline.sql import literal

# As seconds this is the year 5138, and as milliseconds 1973, so the two units do not overlap in real logs.
MILLISECONDS_FROM = 1e11


def time_sql(text: str, time_format: str | None) -> str:
    """Null where the text is no time. Text without an offset is in the connection's time zone."""
    if time_format:
        return f"try_strptime({text}, {literal(time_format)})::TIMESTAMPTZ"
    number = f"TRY_CAST({text} AS DOUBLE)"
    return f"""CASE
        WHEN {number} IS NULL THEN TRY_CAST({text} AS TIMESTAMPTZ)
        WHEN abs({number}) < {MILLISECONDS_FROM} THEN make_timestamptz(({number} * 1e6)::BIGINT)
        WHEN abs({number}) < {MILLISECONDS_FROM} * 1e3 THEN make_timestamptz(({number} * 1e3)::BIGINT)
    END"""
