"""Writing a first study for a log."""

import json
import os
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import ValidationError

from recsys_pipeline.api.sweep_choice import choose_sweep
from recsys_pipeline.errors import UserError
from recsys_pipeline.locations import is_url
from recsys_pipeline.logs.events import id_counts_sql, parse_events
from recsys_pipeline.logs.guessing import EXPECTED, guess_columns, nested_events
from recsys_pipeline.logs.ids import is_placeholder, suspect_ids
from recsys_pipeline.logs.reader import open_table
from recsys_pipeline.pipeline.inputs import local_files
from recsys_pipeline.splits.checks import WINDOWS_COMPARED, is_thin
from recsys_pipeline.sql import Connection, arrow, connect, identifier, row, scalar
from recsys_pipeline.store.store import Store
from recsys_pipeline.study.presets import apply_preset
from recsys_pipeline.study.section import explain
from recsys_pipeline.study.sources import Log, Source
from recsys_pipeline.study.split import Split

SAMPLE_ROWS = 100_000
ENOUGH = Split().min_known_queries
ENDING = """
# [items]
# path = "items.csv"
# columns = { item = "item_id", title = "title", categories = "categories" }

[evaluation]
k = [3, 5, 10]
objective = { metric = "ndcg", k = 10, iqr_coef = 1.5 }  # without iqr_coef, the full test decides

# To learn whether anything beats production, add its lists and name them:
# [verdict]
# baseline = "production"
# [[models]]
# name = "production"
# family = "lists"
# path = "lists.csv"  # user_id, item_id, rank

# Further entries run beside the sweep. A list is a grid axis:
# [[models]]
# family = "ease"
# regularization = [50, 250, 1000]
"""


@dataclass
class Draft:
    sections: dict[str, dict[str, Any]]
    guesses: dict[str, str] = field(default_factory=dict)  # by key, why it is as it is

    def text(self) -> str:
        lines = ["# Paths are relative to this file. Check the comments: they say what was guessed."]
        for section, keys in self.sections.items():
            lines += ["", "[[models]]" if section == "models" else f"[{section}]"] if keys else []
            for key, value in keys.items():
                lines += [f"# {' '.join(self.guesses[key].split())}"] if key in self.guesses else []
                lines.append(f"{key} = {_toml(value)}")
        return "\n".join(lines) + "\n" + ENDING


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(inner)}" for key, inner in value.items()) + " }"
    return value.isoformat() if isinstance(value, date) else json.dumps(value, ensure_ascii=False)


def draft_study(location: str, study: Path, given: dict[str, Any], scratch: Store) -> Draft:
    """`given` holds the keys of `[log]` that the user has stated."""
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
            _guess_split(db, draft, log, content)
            _guess_models(db, draft, log, content)
    except ValidationError as error:
        raise UserError(f"{location}: {explain(error)}") from None
    return draft


def _guess_log(db: Connection, draft: Draft, folder: str, scratch: Store) -> None:
    keys = draft.sections["log"]
    stated = keys.get("columns", {})
    if keys.get("separator") and "unnest" not in keys and "item" in stated:
        keys["unnest"] = [stated["item"]]
    file_keys = {key: value for key, value in keys.items() if key in Source.model_fields}
    source = Source.model_validate(file_keys, context={"folder": folder})
    name, path = next(iter(local_files(scratch, source).items()))
    with open_table(db, path, source, [*EXPECTED, *stated.values()], name) as table:
        db.execute(
            f"CREATE OR REPLACE TABLE sample AS FROM source WHERE _shape IS NULL AND _wanted LIMIT {SAMPLE_ROWS}"
        )
        if not source.unnest and (lists := nested_events(db, table, stated.get("item"))):
            keys["unnest"] = [lists]
            draft.guesses["unnest"] = f"The cells of {lists} are lists, so each element is an event."
            return _guess_log(db, draft, folder, scratch)
        guess = guess_columns(db, table, stated, keys.get("time_format"))
        owner = guess.columns.get("user") if "session" not in guess.columns and "where" not in keys else None
        blank = owner and scalar(db, f"SELECT avg(({table.column(owner)} IS NULL)::INT) FROM sample")
        if owner and blank and blank > 0.01:
            keys["where"] = f"{identifier(table.find([owner]) or owner)} IS NOT NULL"
            draft.guesses["where"] = f"{blank:.0%} of the first rows have no {owner}, so such rows are left out."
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


def _read_events(db: Connection, draft: Draft, log: Log, scratch: Store) -> None:
    """Define `seen`, who had which item when, and `id_counts`."""
    read, rejected = 0, []
    for number, (name, path) in enumerate(local_files(scratch, log).items()):
        parsed = parse_events(db, path, log.for_file(name), name)
        read += parsed.count.read
        rejected.append(parsed.rejected)
        into = "INSERT INTO {}" if number else "CREATE OR REPLACE TABLE {} AS"
        db.execute(f"""{into.format("seen")}
            SELECT hash(coalesce(user_id, session_id)) AS owner, hash(item_id) AS item, time, value, event
            FROM file_events WHERE item_id IS NOT NULL;
            {into.format("id_counts")} {id_counts_sql(log, "file_events")}""")
    faults = pa.concat_tables(rejected)
    first = "{file} line {line}: {reason}".format(**faults[:1].to_pylist()[0]) if len(faults) else None
    if not scalar(db, "SELECT count(*) FROM seen"):
        raise UserError(f"{first}." if first else f"{log.path[0]}: it holds no events with an item.")
    if first:
        share = len(faults) / (read + len(faults))
        draft.guesses["max_rejected_share"] = f"{len(faults):,} rows ({share:.1%}) cannot be read, first {first}."
        if share > log.max_rejected_share:
            draft.sections["log"]["max_rejected_share"] = min(1.0, round(share + 0.01, 2))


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


def _guess_split(db: Connection, draft: Draft, log: Log, preset: dict[str, Any]) -> None:
    split, threshold = draft.sections["split"], preset.get("relevance", {}).get("min_value")
    if log.columns.value and "relevance" not in preset:
        low, high = row(db, "SELECT min(value), max(value) FROM seen")
        rated = "rating" in log.columns.value.lower() or "star" in log.columns.value.lower()
        if threshold := 1.0 if (low, high) == (0, 1) else 0.8 * high if rated and high in (5, 10) else None:
            draft.sections["relevance"]["min_value"] = threshold
            draft.guesses["min_value"] = f"Values run from {low:g} to {high:g}; {threshold:g} or more counts as liked."
    positive = "true" if threshold is None else f"value >= {threshold}"
    protocol = preset.get("split", {}).get("protocol")
    if not log.columns.time:
        split["protocol"] = "untimed"
        draft.guesses["protocol"] = "There are no times, so a fifth of the positives is held out at random."
    elif protocol != "leave-last-out" and not _guess_windows(db, draft, log, positive):
        split["protocol"] = "leave-last-out"
        draft.guesses["protocol"] = (
            "Too few users are active in the last weeks, so each one's last positive is the test."
        )
    if split.get("protocol") and scalar(db, f"SELECT count(DISTINCT owner) FROM seen WHERE {positive}") < 5 * ENOUGH:
        split["min_known_queries"] = 1
        draft.guesses["min_known_queries"] = "The log has very few users, so expect wide intervals."


def _guess_models(db: Connection, draft: Draft, log: Log, preset: dict[str, Any]) -> None:
    is_rated = "min_value" in draft.sections["relevance"] | preset.get("relevance", {})
    choice = choose_sweep(db, log, is_rated)
    if "split" not in preset:
        draft.sections["split"]["repeats"] = bool(choice.has_habits)
        outcome = "are left out of lists and targets. Set repeats = true to count them."
        if choice.has_habits:
            outcome = "may be recommended. Set repeats = false to judge discovery alone."
        draft.guesses["repeats"] = (
            f"{choice.repeat_share:.0%} of the latest events are on an item that the user had on an earlier day, "
            f"so such items {outcome}"
        )
    if not {"models", "rankers"} & set(preset):
        draft.sections["models"], draft.guesses["sweep"] = {"sweep": choice.sweep}, choice.reason


def _guess_windows(db: Connection, draft: Draft, log: Log, positive: str) -> bool:
    """As many of the last whole weeks as have enough users with a positive that is new to them."""
    db.execute(f"SET TimeZone = '{log.timezone}'")
    weeks = dict(
        db.execute(f"""SELECT date_trunc('week', time)::DATE AS week, count(DISTINCT owner)
            FROM (SELECT owner, min(time) AS time FROM seen GROUP BY owner, item HAVING arg_min({positive}, time))
            GROUP BY week""").fetchall()
    )
    if not (busy := [week for week, users in weeks.items() if users >= ENOUGH]):
        return False
    after = scalar(db, "SELECT max(time)::DATE + 1 FROM seen")
    latest = after - timedelta(days=after.weekday() + 7)
    last, usable = min(latest, max(busy)), 0
    events = dict(
        db.execute("SELECT date_trunc('week', time)::DATE AS week, count(*) FROM seen GROUP BY week").fetchall()
    )
    earlier = [events.get(last - timedelta(weeks=back), 0) for back in range(1, WINDOWS_COMPARED + 1)]
    if is_thin(events.get(last, 0), earlier):
        last -= timedelta(weeks=1)
    while usable < 4 and (week := last - timedelta(weeks=usable)) in busy and week > min(busy):
        usable += 1
    if (
        not usable
        or max(weeks.values()) > 100 * weeks[last]
        or ((latest - last).days > 28 and len(busy) < len(weeks) / 2)
    ):
        return False
    split = draft.sections["split"]
    split |= {"folds": max(usable - 1, 1), "holdout": usable > 1}
    draft.guesses["folds"] = f"Test weeks with enough users: {usable}, the last from {last}."
    if last != latest:
        split["last_window"] = last
        draft.guesses["last_window"] = "Later weeks hold too few events. Remove this once the log has grown."
    return True
