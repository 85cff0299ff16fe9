"""The sweep that `recsys init` chooses beside the classic one, on three public logs or those named.

Each runs as a whole process on an empty store. The figure is the holdout value of the validation folds' leader.
MovieLens has one fold and no holdout, so its leader comes from a second study, whose log lacks that fold's targets.
Taobao has none either, and its leader is judged on the fold that chose it.
"""

import re
import sys
import tempfile
from pathlib import Path

import pandas as pd
from harness import DATA, RECSYS, measure, print_table

from recsys_pipeline import evaluate, open_study

TAOBAO = "--header user,product,category,behaviour,timestamp --column item=category --column event=behaviour"
LOGS = {
    "retail": ["online-retail/online_retail.csv.gz"],
    "movielens": ["movielens-small/ratings.csv"],
    "taobao": ["taobao/UserBehavior.csv.gz", *TAOBAO.split()],  # items are too sparse in this sample
}
LAST_FOLD = "(SELECT max(fold) FROM folds)"
LEADER = "SELECT first(variant ORDER BY rank) FROM leaderboard"
VALUES = f"""SELECT variant, value FROM metrics
WHERE fold = {LAST_FOLD} AND metric = 'ndcg' AND k = 10 AND view = 'iqr' AND iqr_coef = 1.5"""
BUY_IT_AGAIN = f"""SELECT user_id, item_id, count(DISTINCT session_id) + epoch(max(time)) / 1e10 AS score FROM events
WHERE time < (SELECT test_start FROM folds WHERE fold = {LAST_FOLD}) GROUP BY ALL"""
TARGETS = f"SELECT query_id AS user_id, item_id FROM targets WHERE fold = {LAST_FOLD}"


def buy_it_again(study: Path) -> float:
    """Each user's own items, by their number of orders and then by the latest."""
    results = open_study(study)
    metrics = evaluate(results.query(BUY_IT_AGAIN), results.query(TARGETS), k=10).metrics
    return metrics.query("metric == 'ndcg' and view == 'iqr' and iqr_coef == 1.5").value.item()


def without_last_ratings(study: Path, ratings: Path) -> Path:
    """The finished study of a copy of MovieLens that lacks this study's targets."""
    targets = set(open_study(study).query(TARGETS).astype(int).itertuples(index=False, name=None))
    rows, earlier = pd.read_csv(ratings, index_col=["userId", "movieId"]), study.with_stem(f"{study.stem}-earlier")
    rows.drop(targets).to_csv(earlier.with_suffix(".csv"))
    earlier.write_text(re.sub(r'(?m)^path = ".*"', f'path = "{earlier.stem}.csv"', study.read_text(), count=1))
    measure(*RECSYS, "run", earlier, "--json")
    return earlier


def compare(log: str, folder: Path) -> list[list[object]]:
    path, *options = LOGS[log]
    chosen, classic, rows = folder / f"{log}.toml", folder / f"{log}-classic.toml", []
    measure(*RECSYS, "init", DATA / path, *options, "--output", chosen)
    classic.write_text(re.sub(r'(?m)^sweep = ".*"', 'sweep = "classic"', chosen.read_text()))
    for study in (chosen, classic):
        sweep = re.findall(r'(?m)^sweep = "(.*?)"', study.read_text())[0]
        seconds = measure(*RECSYS, "run", study, "--json").seconds
        choosing = without_last_ratings(study, DATA / path) if log == "movielens" else study
        leader = open_study(choosing).query(LEADER).squeeze()
        rows.append([log, sweep, leader, open_study(study).query(VALUES).set_index("variant").value[leader], seconds])
        print(rows[-1], flush=True)
    return [*rows, [log, "", "buy it again", buy_it_again(chosen), ""]] if log == "retail" else rows


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        table = [row for log in sys.argv[1:] or LOGS for row in compare(log, Path(scratch))]
    print_table(["log", "sweep", "leader", "ndcg@10 at 1.5 on the last fold", "seconds"], table)
