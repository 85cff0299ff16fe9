"""SQL that turns text into a moment."""

from recsys_pipeline.sql import literal

MICROSECONDS = {"seconds": 1e6, "milliseconds": 1e3, "microseconds": 1.0, "nanoseconds": 1e-3}
# From 1973 to 2128 in each unit, so the units never overlap, and 20240304 or a spreadsheet's 45355 is none of them.
EARLIEST, LATEST = 1e14, 5e15
FIRST_YEAR, LAST_YEAR = 1700, 2199  # databases write the years 1 and 9999 for "unknown" and "never"
DAY_AND_MONTH = r"\d\d?[-/.]\d\d?[-/.]\d\d.*"
SPREADSHEET_DAYS = r"[34]\d{4}([.,]\d+)?"  # from 1982 to 2036
PLAIN_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?)?"
ZONE_NAME = r"^(.*\d) ?\[?([A-Za-z][A-Za-z_]+(?:/[-+\w]+)*)\]?$"
# Hours ahead of UTC. CST, IST and BST each stand for several zones, so they are refused.
ABBREVIATIONS = {
    "UTC": 0,
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
    "JST": 9,
    "KST": 9,
    "EDT": -4,
    "EST": -5,
    "MDT": -6,
    "MST": -7,
    "PDT": -7,
    "PST": -8,
    "HST": -10,
    "AEST": 10,
    "AEDT": 11,
}


def time_sql(text: str, time_format: str | None, in_utc: bool = False) -> str:
    """Null where the text is no time. Text without an offset is in the connection's time zone.

    `in_utc` says that this zone is UTC, where no calendar is needed.
    """
    number = f"TRY_CAST({text} AS DOUBLE)"
    if time_format in MICROSECONDS:
        return f"try(make_timestamptz(({number} * {MICROSECONDS[time_format]})::BIGINT))"
    if time_format:
        return f"try_strptime({text}, {literal(time_format)})::TIMESTAMPTZ"
    epochs = "".join(
        f"WHEN {number} * {unit} BETWEEN {EARLIEST} AND {LATEST} THEN make_timestamptz(({number} * {unit})::BIGINT) "
        for unit in MICROSECONDS.values()
    )
    plain = (
        f"make_timestamptz(epoch_us(TRY_CAST({text} AS TIMESTAMP)))" if in_utc else f"TRY_CAST({text} AS TIMESTAMPTZ)"
    )
    # DuckDB wants seconds and no space before an offset. ISO 8601 needs no seconds, and Rails and Git write the space.
    tidied = rf"regexp_replace({text}, '(:\d\d(?:\.\d+)?) (?:UTC|GMT)?([-+]\d|Z$)', '\1\2')"
    tidied = rf"regexp_replace({tidied}, '^(.{{10}}[T ]\d\d:\d\d)([-+Z])', '\1:00\2')"
    return rf"""CASE
        WHEN {number} IS NOT NULL THEN CASE WHEN NOT contains({text}, 'E+') THEN CASE {epochs} END END
        WHEN {text} ~ '{PLAIN_ISO}' THEN {plain}
        WHEN {text} ~ '{PLAIN_ISO}(Z|[-+]\d\d(:?\d\d)?)' THEN TRY_CAST({text} AS TIMESTAMPTZ)
        WHEN {text} ~ '\d{{4}}[-/][-/\d:.T ]*((UTC|GMT)?[-+][\d:]+|Z)?' THEN TRY_CAST({tidied} AS TIMESTAMPTZ)
        WHEN {text} ~ '\d{{4}}[-/].*' THEN {_in_named_zone(text, tidied)}
    END"""


def _in_named_zone(text: str, tidied: str) -> str:
    """DuckDB's own cast would keep the zone for the rows that follow."""
    clock, zone = (f"regexp_extract({tidied}, '{ZONE_NAME}', {group})" for group in (1, 2))
    hours = "".join(f"WHEN '{name}' THEN {ahead} " for name, ahead in ABBREVIATIONS.items())
    local = f"TRY_CAST({clock} AS TIMESTAMP)"
    return rf"""CASE
        WHEN {clock} ~ '.*:\d\d(\.\d+)?(Z|[-+][\d:]+)' THEN TRY_CAST({clock} AS TIMESTAMPTZ)
        WHEN contains({zone}, '/') THEN try(timezone({zone}, {local}))
        ELSE make_timestamptz(epoch_us({local} - to_hours(CASE upper({zone}) {hours} END))) END"""


def is_plausible_sql(time: str) -> str:
    return f"{time} BETWEEN TIMESTAMPTZ '{FIRST_YEAR}-01-01 00:00:00Z' AND TIMESTAMPTZ '{LAST_YEAR}-12-31 00:00:00Z'"


def time_fault_sql(text: str, time: str, time_format: str | None) -> str:
    """Why the text is no time, and the cure."""
    implausible = f"WHEN {time} NOT NULL THEN ' is not within the years {FIRST_YEAR} to {LAST_YEAR}'"
    if time_format:
        return f"{text} || CASE {implausible} ELSE {literal(f' does not follow time_format {time_format}')} END"
    order = ' may be day first or month first. Set log.time_format, such as "%d/%m/%Y %H:%M" or "%m/%d/%Y %H:%M"'
    number = ' is no epoch time in full digits. Set log.time_format, such as "%Y%m%d", or "seconds" for any number'
    days = (
        " looks like a spreadsheet's count of days. Save that column as dates, "
        'or if it counts seconds, set log.time_format = "seconds"'
    )
    zone = " has an unknown or ambiguous time zone. Write an offset, or a name such as Europe/London"
    other = " is not a time. Write ISO 8601 or epoch times, or set log.time_format"
    return rf"""{text} || CASE {implausible} WHEN {text} ~ '{DAY_AND_MONTH}' THEN {literal(order)}
        WHEN {text} ~ '{SPREADSHEET_DAYS}' THEN {literal(days)}
        WHEN TRY_CAST({text} AS DOUBLE) IS NOT NULL THEN {literal(number)}
        WHEN {text} ~ '{PLAIN_ISO} [A-Za-z_/]{{3,}}' THEN {literal(zone)} ELSE {literal(other)} END"""
