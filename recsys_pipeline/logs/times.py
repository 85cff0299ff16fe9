"""SQL that turns text into a moment."""

from recsys_pipeline.sql import literal

MICROSECONDS = {"seconds": 1e6, "milliseconds": 1e3, "microseconds": 1.0, "nanoseconds": 1e-3}
# From 1973 to 2128 in each unit, so the units never overlap, and 20240304 or a spreadsheet's 45355 is none of them.
EARLIEST, LATEST = 1e14, 5e15
DAY_AND_MONTH = r"\d\d?[-/.]\d\d?[-/.]\d\d.*"


def time_sql(text: str, time_format: str | None) -> str:
    """Null where the text is no time. Text without an offset is in the connection's time zone."""
    number = f"TRY_CAST({text} AS DOUBLE)"
    if time_format in MICROSECONDS:
        return f"try(make_timestamptz(({number} * {MICROSECONDS[time_format]})::BIGINT))"
    if time_format:
        return f"try_strptime({text}, {literal(time_format)})::TIMESTAMPTZ"
    epochs = "".join(
        f"WHEN {number} * {unit} BETWEEN {EARLIEST} AND {LATEST} THEN make_timestamptz(({number} * {unit})::BIGINT) "
        for unit in MICROSECONDS.values()
    )
    # DuckDB wants seconds before an offset, which ISO 8601 does not.
    with_seconds = rf"regexp_replace({text}, '^(.{{10}}[T ]\d\d:\d\d) ?([-+Z])', '\1:00\2')"
    return rf"""CASE
        WHEN {number} IS NOT NULL THEN CASE WHEN NOT contains({text}, 'E+') THEN CASE {epochs} END END
        WHEN {text} ~ '\d{{4}}[-/].*[^mM]'
            THEN coalesce(TRY_CAST({text} AS TIMESTAMPTZ), TRY_CAST({with_seconds} AS TIMESTAMPTZ))
    END"""


def time_fault_sql(text: str, time_format: str | None) -> str:
    """Why the text is no time, and the cure."""
    if time_format:
        return f"{text} || {literal(f' does not follow time_format {time_format}')}"
    order = ' may be day first or month first. Set log.time_format, such as "%d/%m/%Y %H:%M" or "%m/%d/%Y %H:%M"'
    number = ' is no epoch time in full digits. Set log.time_format, such as "%Y%m%d", or "seconds" for any number'
    other = " is not a time. Write ISO 8601 or epoch times, or set log.time_format"
    return f"""{text} || CASE WHEN {text} ~ '{DAY_AND_MONTH}' THEN {literal(order)}
        WHEN TRY_CAST({text} AS DOUBLE) IS NOT NULL THEN {literal(number)} ELSE {literal(other)} END"""
