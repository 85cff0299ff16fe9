"""An edit for each key that describes a file."""

from datetime import date

from recsys_pipeline_tests.pipeline.edits.world import BASE, Edit

SECTIONS = {
    "log": {"log.extra": ["note"]},
    "items": {"items.path": "items", "items.extra": ["note", "kind"]},
    "users": {"users.path": "users", "users.extra": ["note", "kind"]},
    "impressions": {
        "impressions.path": "log",
        "impressions.columns": {"user": "user_id", "item": "item_id", "time": "time", "value": "liked"},
        "impressions.extra": ["note"],
    },
    "tests": {
        "tests.path": "tests",
        "tests.kind": "random",
        "tests.columns": BASE["log.columns"],
        "tests.extra": ["note"],
    },
}

# The keys that all those sections have. An edit that makes a fresh run fail must make the edited store's fail too.
FILE_KEYS = {
    "files": ["b.csv"],
    "header": ["a", "b"],
    "delimiter": ";",
    "encoding": "latin-1",
    "format": "parquet",
    "sheet": "absent",
    "quote": "",
    "escape": "\\",
    "multiline": False,
    "unnest": ["absent"],
    "missing": ["u1", "i1"],
    "derive": {"note": "upper(note)"},
    "where": "hash(#1) % 5 > 0",
    "drop_duplicates": True,
    "extra": [],
    "by_file": {"a.*": {"encoding": "latin-1"}},
}
EVENT_COLUMNS = {
    "user": "other_user_id",
    "session": "visit",
    "item": "other_item_id",
    "time": "other_time",
    "event": "other_event",
    "value": "other_stars",
    "exposure": "shown",
    "revenue": "price",
}
IMPRESSION_COLUMNS = {role: EVENT_COLUMNS[role] for role in ("user", "session", "item", "time", "value")}
ITEM_COLUMNS = {"item": "other_item_id", "title": "title", "text": "title", "categories": "kind", "vector": "vector"}


def _edits(section, values, prefix=""):
    return {f"{section}.{prefix}{key}": Edit(value, SECTIONS[section]) for key, value in values.items()}


CASES = {
    **_edits("log", EVENT_COLUMNS, "columns."),
    **_edits("tests", EVENT_COLUMNS, "columns."),
    **_edits("items", ITEM_COLUMNS, "columns."),
    **_edits("items", {"price": "price"}, "columns."),
    **_edits("impressions", IMPRESSION_COLUMNS | {"position": "stars", "propensity": "chance"}, "columns."),
    **_edits("users", {"user": "other_user_id"}, "columns."),
    **_edits("items", {"available_from": "launched", "available_until": "launched"}, "columns."),
    **_edits("items", {"eligible": "kind != 'a'"}),
    **_edits("tests", {"kind": "dense"}),
    **_edits(
        "log",
        {
            "preset": "retailrocket",
            "events": {"view": "look"},
            "time_format": "%d.%m.%Y",
            "timezone": "Asia/Tokyo",
            "start": date(2024, 1, 3),
            "end": date(2024, 1, 15),
            "session_gap": "5 minutes",
        },
    ),
    "log.max_rejected_share": Edit(0.0, {"log.path": "log-broken.csv"}),
    "tests.columns.exposure": Edit("shown", SECTIONS["tests"], no_effect="a further test's kind is its exposure"),
}
for name in SECTIONS:
    CASES |= _edits(name, FILE_KEYS | {"path": f"{name}-other.csv".replace("impressions", "log")})
    table = name.replace("impressions", "log")
    in_sqlite = {f"{name}.path": None, f"{name}.url_env": "FIRST_DATABASE", f"{name}.query": f"SELECT * FROM {table}"}
    CASES[f"{name}.query"] = Edit(f"SELECT * FROM {table} WHERE rowid % 5 > 0", SECTIONS[name] | in_sqlite)
    CASES[f"{name}.url_env"] = Edit("OTHER_DATABASE", SECTIONS[name] | in_sqlite)
    CASES[f"{name}.separator"] = Edit(" ", SECTIONS[name] | {f"{name}.unnest": ["memo"]})
