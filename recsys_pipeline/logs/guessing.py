"""Guessing from a sample of a log what its columns and times are."""

from dataclasses import dataclass, field

from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.delimited import plain_name
from recsys_pipeline.logs.reader import TextTable
from recsys_pipeline.logs.times import DAY_AND_MONTH, time_sql
from recsys_pipeline.sql import Connection, scalar

# Likelier names come first. Each may also end in `id`.
NAMES = {
    "user": "user customer visitor client member account person uid buyer shopper listener reader",
    "session": "session sessionidhash visit sid",
    "item": "item product sku stockcode productskuhash movie video article track song book content asin iid game",
    "time": "time timestamp datetime timems eventtime ts invoicedate createdat occurredat orderdate date day",
    "event": "event eventtype eventname action behaviour behavior behaviortype interaction",
    "value": "rating value weight stars watchratio isclick click clicked label",
    "exposure": "exposure isrand israndom",
}
ENDINGS = ("", "id", "ids", "no", "number", "code", "key")
EXPECTED = [stem + ending for names in NAMES.values() for stem in names.split() for ending in ENDINGS]
MOSTLY = 0.9
CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


@dataclass
class Guess:
    columns: dict[str, str] = field(default_factory=dict)
    rivals: dict[str, list[str]] = field(default_factory=dict)  # other columns that might have a role
    time_format: str | None = None


def guess_columns(db: Connection, table: TextTable, given: dict[str, str], time_format: str | None) -> Guess:
    """Reads the table `sample`."""
    guess = Guess(time_format=time_format)
    for role in NAMES:
        taken = {*given.values(), *guess.columns.values()}
        found = [given[role]] if role in given else [own for own in _candidates(table, role) if own not in taken]
        if role == "value" and role not in given:
            found = [own for own in found if _share(db, table, own, table.number(table.column(own))) >= MOSTLY]
        if role == "time" and not found:
            dated = r"regexp_extract({}, '^\d{{4}}-\d\d-\d\d|^{}', 0)"
            found = [
                own
                for own in table.columns
                if _share(db, table, own, f"nullif({dated.format(table.column(own), DAY_AND_MONTH)}, '')") >= MOSTLY
            ]
        if found:
            table.column(found[0])
            guess.columns[role], guess.rivals[role] = found[0], found[1:]
    for missing in {"item"} - set(guess.columns) or ({"user"} if not {"user", "session"} & set(guess.columns) else ()):
        raise UserError(
            f"{table.path}: no column looks like the {missing}. Name it, as in --column {missing}=NAME. "
            f"The columns are: {', '.join(table.columns)}. For a file without a header, add --header A,B,C."
        )
    if "time" in guess.columns and not time_format:
        guess.time_format = _time_format(db, table, guess.columns["time"])
    return guess


def _candidates(table: TextTable, role: str) -> list[str]:
    stems = NAMES[role].split()
    exact = [own for stem in stems for end in ENDINGS for own in table.columns if plain_name(own) == stem + end]
    ends = tuple(stem + end for stem in stems[:3] for end in (("id",) if role != "time" else ("", "ms")))
    return list(dict.fromkeys([*exact, *(own for own in table.columns if plain_name(own).endswith(ends))]))


def _share(db: Connection, table: TextTable, column: str, parsed: str) -> float:
    return scalar(db, f"SELECT count({parsed}) / greatest(count({table.column(column)}), 1) FROM sample")


def _time_format(db: Connection, table: TextTable, column: str) -> str | None:
    """None where times need no format. The order of day and month is taken only if the other order fails."""
    text = table.column(column)
    if _share(db, table, column, time_sql(text, None)) >= MOSTLY:
        return None
    example = scalar(db, f"SELECT first({text}) FILTER ({text} NOT NULL) FROM sample") or ""
    year = "%Y" if scalar(db, rf"SELECT bool_or({text} ~ '.*\d{{4}}.*') FROM sample") else "%y"
    days = [f"%{a}{mark}%{b}{mark}{year}" for mark in "/.-" if mark in example for a, b in ("dm", "md")]
    formats = [day + clock for day in [*days, "%Y%m%d", "%Y-%m-%d", "%d %b %Y", "%b %d, %Y"] for clock in CLOCKS]
    shares = {own: _share(db, table, column, time_sql(text, own)) for own in formats}
    best = [own for own, share in shares.items() if share == max(shares.values()) >= MOSTLY]
    if len(best) == 1:
        return best[0]
    if best:
        options = " or ".join(f'"{own}"' for own in best)
        raise UserError(f"{table.path}: '{example}' may be day first or month first. Add --time-format {options}.")
    raise UserError(
        f"{table.path}: '{example}' in column '{column}' is no time that can be read. "
        'Add --time-format, such as "%d.%m.%Y %H:%M" or "seconds", or name another column with --column time=NAME.'
    )
