"""An edit for each key about online results and experiments."""

from datetime import date

from recsys_pipeline_tests.pipeline.edits.cases_sources import FILE_KEYS
from recsys_pipeline_tests.pipeline.edits.world import Edit

BY_USER = {"online.path": "results"}
DAILY = {"online.path": "online-daily.csv"}
IN_SQLITE = {"online.url_env": "FIRST_DATABASE", "online.query": "SELECT * FROM results"}
OF_THE_FILE = FILE_KEYS | {"derive": {"converted": "1 - converted::INT"}, "missing": ["u1", "u2"]}
LIVE = {
    "experiments.name": "spring",
    "experiments.arms": {"popular": 0.5, "item_knn": 0.5},
    "experiments.start": date(2024, 1, 8),
}
SHOWN = "experiments.exposures"
EXPOSED = LIVE | {
    f"{SHOWN}.path": "log",
    f"{SHOWN}.columns": {"user": "user_id", "time": "time"},
    f"{SHOWN}.extra": ["note"],
}
BY_ACCENT = EXPOSED | {f"{SHOWN}.where": "note = 'café'"}
WITH_ITEMS = EXPOSED | {f"{SHOWN}.columns": {"user": "user_id", "time": "time", "item": "other_item_id"}}
WITH_ARMS = EXPOSED | {f"{SHOWN}.columns": {"user": "user_id", "time": "time", "variant": "note"}}
EXPOSED_IN_SQLITE = EXPOSED | {
    f"{SHOWN}.path": None,
    f"{SHOWN}.url_env": "FIRST_DATABASE",
    f"{SHOWN}.query": "SELECT * FROM log",
}
PLANNED = {"split.repeats": True, "verdict.baseline": "random"}

CASES = {
    "experiments.name": Edit("summer", LIVE),
    "experiments.arms": Edit({"popular": 0.2, "item_knn": 0.8}, LIVE),
    "experiments.start": Edit(date(2024, 1, 15), LIVE),
    "experiments.end": Edit(date(2024, 1, 15), LIVE),
    "experiments.design": Edit("interleaved", LIVE),
    "experiments.outcome": Edit("events", LIVE),
    "experiments.horizon_days": Edit(3, LIVE),
    **{f"{SHOWN}.{key}": Edit(value, EXPOSED) for key, value in FILE_KEYS.items()},
    **{f"{SHOWN}.{key}": Edit(FILE_KEYS[key], BY_ACCENT) for key in ("encoding", "by_file")},
    f"{SHOWN}.derive": Edit({"user_id": "other_user_id"}, EXPOSED),
    f"{SHOWN}.extra": Edit(["absent"], EXPOSED),
    f"{SHOWN}.path": Edit("log-other.csv", EXPOSED),
    f"{SHOWN}.query": Edit("SELECT * FROM log WHERE rowid % 5 > 0", EXPOSED_IN_SQLITE),
    f"{SHOWN}.url_env": Edit("OTHER_DATABASE", EXPOSED_IN_SQLITE),
    f"{SHOWN}.separator": Edit(" ", EXPOSED | {f"{SHOWN}.unnest": ["memo"]}),
    f"{SHOWN}.time_format": Edit("%d.%m.%Y", EXPOSED),
    f"{SHOWN}.arms": Edit({"café": "popular"}, WITH_ARMS),
    f"{SHOWN}.columns.user": Edit("other_user_id", EXPOSED),
    f"{SHOWN}.columns.time": Edit("other_time", EXPOSED),
    f"{SHOWN}.columns.variant": Edit("note", EXPOSED),
    f"{SHOWN}.columns.item": Edit("other_item_id", EXPOSED),
    f"{SHOWN}.columns.position": Edit("stars", WITH_ITEMS),
    "verdict.visitors_per_week": Edit(1_000_000, PLANNED),
    "verdict.weeks": Edit(9, PLANNED),
    **{f"online.{key}": Edit(value, BY_USER) for key, value in OF_THE_FILE.items()},
    "online.extra": Edit([], BY_USER, no_effect="results have no further columns, and naming one is an error"),
    "online.query": Edit("SELECT * FROM results WHERE rowid % 5 > 0", IN_SQLITE),
    "online.url_env": Edit("OTHER_DATABASE", IN_SQLITE),
    "online.separator": Edit(" ", BY_USER | {"online.unnest": ["memo"]}),
    "online.columns": Edit({"value": "revenue"}, DAILY),
    "online.decimal": Edit(",", DAILY),
    "online.running_totals": Edit(False, DAILY),
    "online.arms": Edit({"item_knn": "random"}, DAILY),
    "online.split": Edit({"popular": 0.9, "item_knn": 0.1}, DAILY),
    "online.outcome": Edit("revenue", DAILY),
    "online.final": Edit(True, DAILY),
    "verdict.unchanged": Edit(["0123456789ab"], DAILY, no_effect="no variant has changed since its test"),
}
