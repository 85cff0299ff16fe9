"""A small study that has every kind of file, and edits of it."""

import json
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pandas as pd

from recsys_pipeline_tests.support import day

MEMO = 'a "b",\nc\\'  # every key about quoting reads it in another way
DAILY_RESULTS = """date,variant,users,conversions,revenue
1,popular,900,20,1.200
1,item_knn,900,60,950
2,popular,1800,45,2.300
2,item_knn,1800,110,2.500
"""
BASE = {
    "log.path": "log",
    "log.columns": {"user": "user_id", "item": "item_id", "time": "time", "event": "event", "value": "stars"},
    "split.folds": 1,
    "split.holdout": False,
    "split.min_known_queries": 1,
    "evaluation.k": [3],
    "evaluation.iqr_coefs": [0],
    "verdict.sampling_seeds": 1,
    "models": [{"family": ["popular", "item_knn", "random"]}],
}


@dataclass(frozen=True)
class Edit:
    """A key's new value. `given` sets other keys first, in the study both before and after the edit."""

    value: object
    given: dict = field(default_factory=dict)
    no_effect: str = ""  # why no table changes, for a key that is so; any other edit must change the outcome
    with_report: bool = False


def toml(keys):
    """From dotted keys. The one table of a list such as `[[tests]]` is `tests.<key>`, and None removes a key."""
    study = {}
    for dotted, value in json.loads(json.dumps(keys, default=lambda day: f"date:{day}")).items():
        *sections, key = dotted.split(".")
        table = study
        for section in sections:
            table = table.setdefault(section, {})
        table[key] = value
    study |= {name: [study[name]] for name in ("tests", "experiments") if name in study}
    return "\n".join(f"{key} = {_inline(value)}" for key, value in study.items() if value is not None)


def _inline(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {_inline(v)}' for key, v in value.items() if v is not None) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, str) and value.startswith("date:"):
        return date.fromisoformat(value.removeprefix("date:")).isoformat()
    return json.dumps(value)


def events(seed):
    """Three weeks of visits, in each of which a user views three items and buys the last."""
    rng, rows = np.random.default_rng(seed), []
    for visit in range(180):
        user, start = visit % 45, day(21 * (visit + rng.random()) / 180)
        items = (user % 3) * 10 + rng.geometric(0.2, 3) % 10
        for step, item in enumerate([*items, items[-1]]):
            time = (start + pd.Timedelta(minutes=10 * step)).replace(microsecond=0)
            rows.append(
                (
                    f"u{user + 45 * (visit > 175)}",
                    f"s{visit // 2}",
                    f"i{item}",
                    time,
                    "view" if step < 3 else "purchase",
                )
            )
    frame = pd.DataFrame(rows, columns=["user_id", "visit", "item_id", "time", "event"])
    frame = frame.assign(stars=rng.integers(1, 6, len(frame)), liked=rng.integers(0, 2, len(frame)))
    frame = frame.assign(shown=np.where(rng.random(len(frame)) < 0.3, "random", "logged"), note="café")
    others = {
        f"other_{name}": rng.permutation(frame[name]) for name in ("user_id", "item_id", "time", "event", "stars")
    }
    frame = frame.assign(**others, price=frame.item_id.str[1:].astype(int) + 1, chance=0.04)
    return pd.concat([frame, frame[::50]])


def items(seed):
    rng, ids = np.random.default_rng(seed), [f"i{item}" for item in range(32)]
    frame = pd.DataFrame({"item_id": ids, "other_item_id": ids[::-1], "title": ids, "note": "café"})
    frame = frame.assign(launched=[day(item) for item in range(32)])
    frame = frame.assign(kind=rng.choice(["a", "b", "c"], len(ids)), price=rng.integers(1, 500, len(ids)))
    frame = frame.assign(vector=[str(vector) for vector in rng.random((len(ids), 2)).round(2).tolist()])
    # Without its two equal rows, the first item's most frequent kind is another.
    return pd.concat([frame.assign(kind=["z", *frame.kind[1:]]), frame[:1].assign(kind="z"), frame[:1]])


def users(seed):
    rng, ids = np.random.default_rng(seed), [f"u{user}" for user in range(45)]
    frame = pd.DataFrame({"user_id": ids, "other_user_id": ids[::-1], "note": "café"})
    frame = frame.assign(kind=rng.choice(["a", "b"], len(ids)), age=rng.integers(18, 80, len(ids)))
    return pd.concat([frame.assign(kind=["z", *frame.kind[1:]]), frame[:1].assign(kind="z"), frame[:1]])


def results(seed):
    """An A/B test with a row for each user, a few of them twice."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"user_id": [f"u{user}" for user in range(90)], "variant": ["popular", "item_knn"] * 45})
    frame = frame.assign(converted=rng.integers(0, 2, 90), revenue=rng.integers(0, 99, 90), note="café")
    return pd.concat([frame, frame[:9]]).assign(experiment="café")


def write_files(folder):
    """For each table a folder with `a.csv`, and a file of other rows, as in `log-other.csv`."""
    for name, rows, seed in (("log", events, 0), ("tests", events, 2), ("items", items, 0), ("users", users, 0)):
        (folder / name).mkdir()
        rows(seed).assign(memo=MEMO).to_csv(folder / name / "a.csv", index=False)
        rows(seed + 1).to_csv(folder / f"{name}-other.csv", index=False)
        for database, table in (("first", rows(seed)), ("other", rows(seed + 1))):
            table.to_sql(name, f"sqlite:///{folder}/{database}.db", index=False)
    (folder / "log-broken.csv").write_text((folder / "log" / "a.csv").read_text() + "u1,s1,i1,never\n")
    (folder / "online.csv").write_text("variant,users,conversions\npopular,900,20\nitem_knn,900,60\nrandom,900,10\n")
    (folder / "results").mkdir()
    results(0).assign(memo=MEMO).to_csv(folder / "results" / "a.csv", index=False)
    for database, seed in (("first", 0), ("other", 1)):
        results(seed).to_sql("results", f"sqlite:///{folder}/{database}.db", index=False)
    (folder / "online-daily.csv").write_text(DAILY_RESULTS)
    (folder / "online-other.csv").write_text("variant,value\npopular,3\nitem_knn,2\nrandom,1\n")
