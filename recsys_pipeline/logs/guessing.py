"""Guessing from a sample of a log what its columns and times are."""

from dataclasses import dataclass, field

from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.ids import WORDS_FOR_NOTHING
from recsys_pipeline.logs.names import is_field_of, plain_name
from recsys_pipeline.logs.reader import TextTable
from recsys_pipeline.logs.times import DAY_AND_MONTH, time_sql
from recsys_pipeline.sql import Connection, literals, scalar

# Likelier names come first. Each may also have one of the `ENDINGS`.
NAMES = {
    "user": "user customer visitor client member account person uid buyer shopper listener reader household "
    "reviewer profile subscriber player userpseudo fullvisitor anonymous distinct device cookie email",
    "session": "session sessionidhash visit sid usersession gasession",
    "item": "item product sku stockcode productskuhash movie video article track song book content asin parentasin "
    "iid aid game isbn lineitemsku business recipe anime app listing news artist",
    "time": "time timestamp datetime timems eventtime eventtimestamp ts invoicedate createdat occurredat orderdate "
    "unixreviewtime tdat date day dt",
    "event": "event eventtype eventname action actiontype behaviour behavior behaviortype interaction "
    "interactiontype feedbacktype type",
    "value": "rating value weight stars watchratio isclick click clicked label overall bookrating",
    "exposure": "exposure isrand israndom",
}
ENDINGS = ("", "id", "ids", "no", "number", "code", "key")
EXPECTED = [stem + ending for names in NAMES.values() for stem in names.split() for ending in ENDINGS]
# Columns in which a return is negative. The first that a log has decides.
AMOUNTS = "quantity qty units orderqty lineitemquantity productquantity amount revenue total sales price unitprice"
MOSTLY = 0.9
MOST_EVENT_TYPES = 100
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
        found = [given[role]] if role in given else [name for name in _fitting(db, table, role) if name not in taken]
        if found:
            table.column(found[0])  # refuses a name that the file lacks
            guess.columns[role], guess.rivals[role] = found[0], found[1:]
    if "revenue" in given:
        guess.columns["revenue"] = given["revenue"]
    if "item" not in guess.columns or not {"user", "session"} & set(guess.columns):
        lacking = "user" if "item" in guess.columns else "item"
        raise UserError(
            f"{table.path}: no column looks like the {lacking}. Name it, as in --column {lacking}=NAME. "
            f"The columns are: {', '.join(table.columns)}. For a file without a header, add --header A,B,C."
        )
    if "time" in guess.columns and not time_format:
        guess.time_format = _time_format(db, table, guess.columns["time"])
    return guess


def nested_events(db: Connection, table: TextTable, item: str | None) -> str | None:
    """The column whose lists hold the items, unless a plain column does. Reads the table `sample`."""
    named = [item] if item and table.find([item]) else _candidates(table, "item")
    nested = [name for name in table.columns if _share(db, table, name, _if_nested(table, name)) >= MOSTLY]
    if any(name not in nested for name in named):
        return None
    lists = ["items", "events", "products", "lineitems", "interactions", "history", "basket"]
    return next((name for name in (*named, *(table.find([name]) for name in lists)) if name in nested), None)


def object_columns(db: Connection, table: TextTable) -> list[str]:
    """The columns whose keys might have a role. Reads the table `sample`."""
    return [
        name
        for name in table.columns
        if name not in table.source.unnest
        and _share(db, table, name, f"nullif({table.column(name)} LIKE '{{%:%}}', false)") >= MOSTLY
    ]


def amount_column(table: TextTable) -> str | None:
    return table.find(AMOUNTS.split())


def _if_nested(table: TextTable, column: str) -> str:
    return f"nullif({table.is_nested(column, table.column(column))}, false)"


def _fitting(db: Connection, table: TextTable, role: str) -> list[str]:
    """The columns that might have a role, by name and by content, the likeliest first."""
    names = [name for name in _candidates(table, role) if name not in table.source.unnest or role == "item"]
    names = [name for name in names if not any(is_field_of(other, name) for other in table.columns)] or names
    if role == "value":
        return [name for name in names if _share(db, table, name, table.number(table.column(name))) >= MOSTLY]
    if role == "event":
        kinds = "SELECT count(DISTINCT {}) FROM sample"
        return [name for name in names if scalar(db, kinds.format(table.column(name))) <= MOST_EVENT_TYPES]
    if role == "time" and not names:
        dated = r"nullif(regexp_extract({}, '^\d{{4}}-\d\d-\d\d|^{}', 0), '')"
        shares = {
            name: _share(db, table, name, dated.format(table.column(name), DAY_AND_MONTH)) for name in table.columns
        }
        names = [name for name, share in shares.items() if share >= MOSTLY]
    # A column that is mostly blank gives way to one that is not.
    return sorted(names, key=lambda name: filled_share(db, table, name) < 0.5)


def filled_share(db: Connection, table: TextTable, column: str) -> float:
    blank = f"coalesce(list_contains({literals(sorted(WORDS_FOR_NOTHING))}, lower({table.column(column)})), true)"
    return scalar(db, f"SELECT avg((NOT {blank})::INTEGER) FROM sample") or 0.0


def _candidates(table: TextTable, role: str) -> list[str]:
    stems, plain = NAMES[role].split(), {column: plain_name(column.partition(":")[0]) for column in table.columns}
    exact = [column for stem in stems for end in ENDINGS for column, name in plain.items() if name == stem + end]
    # A field goes by its own name, as `properties.user_id` does, or with its object's, as `user.id` does.
    fields = {column: name.split(".")[-2:] for column, name in plain.items() if "." in name}
    usual = [stem + end for stem in stems for end in ENDINGS]
    exact += [column for name in usual for column, parts in fields.items() if name in (parts[1], "".join(parts))]
    ends = tuple(stem + end for stem in stems[:3] for end in (("id",) if role != "time" else ("", "ms")))
    return list(dict.fromkeys([*exact, *(column for column, name in plain.items() if name.endswith(ends))]))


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
    shares = {pattern: _share(db, table, column, time_sql(text, pattern)) for pattern in formats}
    best = [pattern for pattern, share in shares.items() if share == max(shares.values()) >= MOSTLY]
    if len(best) == 1:
        return best[0]
    if best:
        options = " or ".join(f'"{pattern}"' for pattern in best)
        raise UserError(f"{table.path}: '{example}' may be day first or month first. Add --time-format {options}.")
    raise UserError(
        f"{table.path}: '{example}' in column '{column}' is no time that can be read. "
        'Add --time-format, such as "%d.%m.%Y %H:%M" or "seconds", or name another column with --column time=NAME.'
    )
