"""Writing a first study for a log."""

import json
import os
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import ValidationError

from recsys_pipeline.api.split_choice import SplitChoice
from recsys_pipeline.api.sweep_choice import choose_sweep
from recsys_pipeline.api.target_choice import TargetChoice, choose_targets
from recsys_pipeline.errors import UserError
from recsys_pipeline.locations import is_url, refuse_a_password
from recsys_pipeline.logs.events import id_counts_sql, parse_events
from recsys_pipeline.logs.guessing import EXPECTED, amount_column, guess_columns, nested_events, object_columns
from recsys_pipeline.logs.ids import is_placeholder, suspect_ids
from recsys_pipeline.logs.nesting import EVERY_FIELD
from recsys_pipeline.logs.packed import LABELLED, packed_ids
from recsys_pipeline.logs.prices import Prices, guess_prices
from recsys_pipeline.logs.reader import TextTable, open_table
from recsys_pipeline.logs.strays import first_stray_day
from recsys_pipeline.pipeline.engine.local_files import local_files
from recsys_pipeline.sql import Connection, arrow, connect, identifier, literal, row, scalar
from recsys_pipeline.store.store import Store
from recsys_pipeline.study.presets import apply_preset
from recsys_pipeline.study.section import explain
from recsys_pipeline.study.sources import Log, Source

SAMPLE_ROWS = 100_000
ENDING = """
# [items]
# path = "items.csv"
# columns = { item = "item_id", title = "title", categories = "categories" }

[evaluation]
k = [3, 5, 10]
# By default, variants are ranked by ndcg@10 with a mild weight against popular items. To rank by something else:
# objective = { metric = "recall", k = 10 }

# To learn whether anything beats production, add its lists and name them:
# [verdict]
# baseline = "production"
# [[models]]
# name = "production"
# family = "lists"
# path = "lists.csv"  # {list_columns}, rank
# made_at = "created_at"  # a column, or a date. Lists count only on folds that begin after their training data ends.

# Further entries run beside the sweep. A list is a grid axis:
# [[models]]
# family = "ease"
# regularization = [50, 250, 1000]

# Business rules hold for every list:
# [rules]
# max_per_category = 3
"""


@dataclass
class Draft:
    sections: dict[str, dict[str, Any]]
    guesses: dict[str, str] = field(default_factory=dict)  # by key or section, why it is as it is
    prices: Prices | None = None

    def text(self) -> str:
        lines = ["# Paths are relative to this file. Check the comments: they say what was guessed."]
        for section, keys in self.sections.items():
            lines += ["", "[[models]]" if section == "models" else f"[{section}]"] if keys or self._why(section) else []
            lines += self._why(section)
            for key, value in keys.items():
                lines += [*self._why(key), f"{key} = {_toml(value)}"]
        is_by_item = self.sections["split"].get("protocol") == "item-page"
        list_columns = "item_id, similar_item_id" if is_by_item else "user_id, item_id"
        return "\n".join(lines) + "\n" + ENDING.replace("{list_columns}", list_columns)

    def _why(self, name: str) -> list[str]:
        return [f"# {' '.join(self.guesses[name].split())}"] if name in self.guesses else []


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(inner)}" for key, inner in value.items()) + " }"
    return value.isoformat() if isinstance(value, date) else json.dumps(value, ensure_ascii=False)


def draft_study(
    location: str, study: Path, given: dict[str, Any], scratch: Store, for_item_pages: bool = False
) -> Draft:
    """`given` holds the keys of `[log]` that the user has stated."""
    refuse_a_password(location)
    folder = str(study.absolute().parent)
    keys = {"path": location if is_url(location) else Path(os.path.relpath(location, folder)).as_posix(), **given}
    draft = Draft({"log": keys, "relevance": {}, "split": {}})
    try:
        with connect() as db:
            if "preset" not in given:
                _guess_log(db, draft, folder, scratch)
            content = apply_preset({"log": keys}, folder)
            log = Log.model_validate(content["log"], context={"folder": folder})
            _read_events(db, draft, log, scratch)
            if "missing" not in given and _guess_missing(db, draft, log):
                log = log.model_copy(update={"missing": keys["missing"]})
                _read_events(db, draft, log, scratch)
            (_guess_item_pages if for_item_pages else _guess_study)(db, draft, log, content)
    except ValidationError as error:
        raise UserError(f"{location}: {explain(error)}") from None
    return draft


def _guess_log(db: Connection, draft: Draft, folder: str, scratch: Store, opened: tuple[str, ...] = ()) -> None:
    """The keys of the objects in the `opened` columns count as columns too."""
    keys = draft.sections["log"]
    stated = keys.get("columns", {})
    if keys.get("separator") and "unnest" not in keys and "item" in stated:
        keys["unnest"] = [stated["item"]]
    file_keys = {key: value for key, value in keys.items() if key in Source.model_fields}
    source = Source.model_validate(file_keys, context={"folder": folder})
    name, path = next(iter((files := local_files(scratch, source)).items()))
    expected = [*EXPECTED, *stated.values(), *(column + EVERY_FIELD for column in opened)]
    with open_table(db, path, source, expected, name) as table:
        db.execute(
            f"CREATE OR REPLACE TABLE sample AS FROM source WHERE _shape IS NULL AND _wanted LIMIT {SAMPLE_ROWS}"
        )
        if not (source.unnest or opened) and (lists := nested_events(db, table, stated.get("item"))):
            keys["unnest"] = [lists]
            draft.guesses["unnest"] = f"The cells of {lists} are lists, so each element is an event."
            return _guess_log(db, draft, folder, scratch)
        if objects := [column for column in object_columns(db, table) if column not in opened]:
            return _guess_log(db, draft, folder, scratch, (*opened, *objects))
        guess = guess_columns(db, table, stated, keys.get("time_format"))
        if _part_items(db, draft, table, guess.columns["item"]):
            return _guess_log(db, draft, folder, scratch, opened)
        if "where" not in keys and "session" not in guess.columns:
            _leave_out_guests(db, draft, table, guess.columns["user"])
        _leave_out_returns(db, draft, table, has_more_files=len(files) > 1)
        draft.prices = None if "revenue" in stated else guess_prices(db, table)
    keys["columns"] = guess.columns
    draft.guesses["columns"] = " ".join(
        [
            "Columns: " + ", ".join(f"{role} is {column}" for role, column in guess.columns.items()) + ".",
            *(f"The {role} might instead be {' or '.join(names)}." for role, names in guess.rivals.items() if names),
        ]
    )
    if guess.time_format and "time_format" not in keys:
        keys["time_format"] = guess.time_format
        draft.guesses["time_format"] = f"Times follow {guess.time_format}: no other order of day and month fits."
    if "time" in guess.columns:
        keys["timezone"] = "UTC"
        draft.guesses["timezone"] = "Weeks start on Monday in UTC, and times without an offset are read in it."
    return None


def _part_items(db: Connection, draft: Draft, table: TextTable, item: str) -> bool:
    """Whether the cells of the item column hold several ids, and the keys that part them were added."""
    keys, text = draft.sections["log"], table.column(item)
    cells = arrow(db, f"SELECT DISTINCT {text} FROM sample WHERE {text} NOT NULL ORDER BY ALL")[0].combine_chunks()
    if table.source.unnest or not (packed := packed_ids(cells)):
        return False
    keys |= {"unnest": [item], "separator": packed.separator}
    draft.guesses["unnest"] = f"The cells of {item} hold several ids, so each of them is an event."
    if packed.has_labels:
        column = table.find([item]) or item
        parts = {"listed_item": 1, "clicked": 2}
        keys["derive"] = {name: f"regexp_extract({identifier(column)}, '{LABELLED}', {n})" for name, n in parts.items()}
        keys["columns"] = keys.get("columns", {}) | {"item": "listed_item", "value": "clicked"}
        draft.guesses["derive"] = "Each id ends in -1 or -0, which is taken to say whether it was clicked."
    return True


def _leave_out(draft: Draft, kept: str, reason: str) -> None:
    keys = draft.sections["log"]
    keys["where"] = f"({keys['where']}) AND {kept}" if "where" in keys else kept
    draft.guesses["where"] = f"{draft.guesses.get('where', '')} {reason}".strip()


def _leave_out_guests(db: Connection, draft: Draft, table: TextTable, user: str) -> None:
    if (blank := scalar(db, f"SELECT avg(({table.column(user)} IS NULL)::INT) FROM sample") or 0) > 0.01:
        reason = f"{blank:.0%} of the first rows have no {user}, so such rows are left out."
        _leave_out(draft, f"{identifier(table.find([user]) or user)} IS NOT NULL", reason)


def _leave_out_returns(db: Connection, draft: Draft, table: TextTable, has_more_files: bool) -> None:
    """A return would count as one more purchase. Where most amounts are negative, the sign means something else."""
    if not (amount := amount_column(table)):
        return
    kept = f"coalesce(trim({identifier(amount)}), '') NOT LIKE '-_%'"
    returns, rows = row(db, f"SELECT count(*) FILTER (NOT ({kept})), count(*) FROM source WHERE _wanted")
    if (returns or has_more_files) and 2 * returns < rows:
        counted = f"{returns:,} of {rows:,} rows" + (" in the first file" if has_more_files else "")
        _leave_out(draft, kept, f"Rows with a negative {amount} are returns, and are left out: {counted}.")


def _read_events(db: Connection, draft: Draft, log: Log, scratch: Store) -> None:
    """Define `seen`, who had which item when, and `id_counts`."""
    read, rejected = 0, []
    for number, (name, path) in enumerate(local_files(scratch, log).items()):
        parsed = parse_events(db, path, log.for_file(name), name)
        read += parsed.count.read
        rejected.append(parsed.rejected)
        into = "INSERT INTO {}" if number else "CREATE OR REPLACE TABLE {} AS"
        db.execute(f"""{into.format("seen")}
            SELECT hash(coalesce(user_id, session_id)) AS owner, hash(coalesce(session_id, user_id)) AS visit,
                hash(item_id) AS item, time, value, event
            FROM file_events WHERE item_id IS NOT NULL;
            {into.format("id_counts")} {id_counts_sql(log, "file_events")}""")
    faults = pa.concat_tables(rejected)
    first = "{file} line {line}: {reason}".format(**faults[:1].to_pylist()[0]) if len(faults) else None
    if not scalar(db, "SELECT count(*) FROM seen"):
        raise UserError(f"{first}." if first else f"{log.path[0]}: it holds no events with an item.")
    _forget_strays(db, log)
    if first:
        share = len(faults) / (read + len(faults))
        draft.guesses["max_rejected_share"] = f"{len(faults):,} rows ({share:.1%}) cannot be read, first {first}."
        if share > log.max_rejected_share:
            draft.sections["log"]["max_rejected_share"] = min(1.0, round(share + 0.01, 2))


def _forget_strays(db: Connection, log: Log) -> None:
    """A run rejects the rows of wrong clocks, so they must not decide the test weeks."""
    day = f"timezone({literal(log.timezone)}, time)::DATE"
    events = dict(db.execute(f"SELECT {day}, count(*) FROM seen WHERE time NOT NULL GROUP BY ALL").fetchall())
    if not log.end and (stray := first_stray_day(events)):
        db.execute(f"DELETE FROM seen WHERE time >= {literal(log.moment(stray))}")


def _guess_missing(db: Connection, draft: Draft, log: Log) -> bool:
    """Whether any id was declared missing."""
    missing, found = {}, []
    for role in ("user" if log.columns.user else "session", "item"):
        counts = arrow(
            db, f"SELECT id, sum(events)::BIGINT FROM id_counts WHERE role = '{role}' GROUP BY id ORDER BY id"
        )
        suspects = suspect_ids(counts[0].combine_chunks(), counts[1].to_numpy(), is_owner=role != "item")
        if placeholders := list(filter(is_placeholder, suspects)):
            missing[role] = placeholders
            found += [f"the {role} {name!r} ({suspects[name]:.1%} of the events)" for name in placeholders]
    if missing:
        draft.sections["log"]["missing"] = missing
        draft.guesses["missing"] = f'These ids seem to stand for "unknown": {", ".join(found)}.'
    return bool(missing)


def _guess_targets(db: Connection, draft: Draft, log: Log, preset: dict[str, Any]) -> tuple[TargetChoice, SplitChoice]:
    targets, split = choose_targets(db, log, preset)
    draft.sections["relevance"] = {} if "relevance" in preset else targets.keys
    draft.sections["split"] = split.keys
    draft.guesses |= targets.reasons | split.reasons
    _guess_revenue(draft, targets)
    return targets, split


def _guess_item_pages(db: Connection, draft: Draft, log: Log, preset: dict[str, Any]) -> None:
    if not _guess_targets(db, draft, log, preset | {"split": {"protocol": "item-page"}})[1].known_queries:
        raise UserError(
            f"{log.path[0]}: its last whole weeks have too few sessions of two items or more to judge an item page. "
            "If a column holds the order or the visit, pass --column session=NAME."
        )
    if preset.get("split", {}).get("repeats"):
        draft.sections["split"]["repeats"] = False
    draft.sections["models"] = {"sweep": "item-page"}
    draft.guesses["sweep"] = 'The sweep "item-page" learns from sessions, from users and from any item table.'


def _guess_study(db: Connection, draft: Draft, log: Log, preset: dict[str, Any]) -> None:
    targets, _ = _guess_targets(db, draft, log, preset)
    choice = choose_sweep(db, log, "min_value" in targets.keys, targets.is_target)
    if "split" not in preset:
        draft.sections["split"]["repeats"] = bool(choice.has_habits)
        outcome = "are left out of lists and targets. Set repeats = true to count them."
        if choice.has_habits:
            outcome = "may be recommended. Set repeats = false to judge discovery alone."
        draft.guesses["repeats"] = (
            f"{choice.repeat_share:.0%} of the latest targets are items that the user had on an earlier day, "
            f"so such items {outcome}"
        )
    if not {"models", "rankers"} & set(preset):
        draft.sections["models"], draft.guesses["sweep"] = {"sweep": choice.sweep}, choice.reason


def _guess_revenue(draft: Draft, targets: TargetChoice) -> None:
    """A price is revenue only where the item was bought."""
    keys, prices, types = draft.sections["log"], draft.prices, targets.types
    if not prices or "min_value" in targets.keys:
        return
    if set(targets.targets) - set(types.meaning("purchase")):
        draft.guesses["columns"] += f" Not all targets are purchases, so {prices.words} is not taken for revenue."
        return
    if prices.sql:
        keys["derive"] = {prices.column: prices.sql}
    keys["columns"] |= {"revenue": prices.column}
    draft.guesses["columns"] += f" Revenue is {prices.words}, and the table `lifts` will have it."
