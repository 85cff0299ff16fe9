"""A/A tests on Online Retail's real customers: how often they ship, and how much variance CUPED removes."""

import argparse
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import numpy as np
from harness import DATA, print_table

from recsys_pipeline.experiments.arms import Experiment
from recsys_pipeline.experiments.assignment import assign
from recsys_pipeline.experiments.cohort import Span, read_cohort
from recsys_pipeline.experiments.outcomes import EVENTS, REVENUE, Cohort, split_readings
from recsys_pipeline.experiments.readout import read_out
from recsys_pipeline.sql import arrow, connect, literal
from recsys_pipeline.study.experiments import LiveExperiment

STARTS = [date(2011, 4, 4), date(2011, 6, 6), date(2011, 8, 1), date(2011, 10, 31)]
SPLITS = [(0.5, 0.5), (0.9, 0.1)]
DAYS = 28
LOG = f"""CREATE TABLE log AS
    SELECT InvoiceDate::TIMESTAMPTZ AS time, CustomerID AS user_id, StockCode AS item_id, true AS is_outcome,
        Quantity::DOUBLE * UnitPrice::DOUBLE AS revenue
    FROM read_csv({literal(str(DATA / "online-retail" / "online_retail.csv.gz"))}, all_varchar = true)
    WHERE CustomerID NOT NULL AND Quantity::INTEGER > 0;
    CREATE VIEW listed AS SELECT user_id FROM log LIMIT 0"""


def ships(cohort: Cohort, shares: tuple[float, float]) -> bool:
    """On any day, by revenue alone. A loss on another outcome could only hold it back."""
    for reading in split_readings(cohort, 2, range(DAYS), REVENUE):
        period = {arm: found for arm, found in zip("ab", reading.arms, strict=True) if found}
        experiment = Experiment("test", [period], REVENUE, split=dict(zip("ab", shares, strict=True)))
        if any(standing.has_won for standing in read_out([experiment], "a").standings):
            return True
    return False


def removed(cohort: Cohort) -> list[float]:
    """The share of revenue's variance that the cap removes, and the share of the rest that CUPED does."""
    together = replace(cohort, arm=np.zeros(len(cohort.arm), int))
    without_history = replace(together, before={name: np.zeros(len(cohort.arm)) for name in (EVENTS, REVENUE)})
    plain = np.bincount(cohort.activity.user, cohort.activity.revenue, len(cohort.arm)).var(ddof=1)
    capped, adjusted = (
        next(split_readings(one, 1, [DAYS - 1], REVENUE)).arms[0][REVENUE].variance
        for one in (without_history, together)
    )
    return [100 * (1 - capped / plain), 100 * (1 - adjusted / capped)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=250, help="for each start and split")
    runs, rows = parser.parse_args().runs, []
    with connect() as db:
        db.execute(LOG)
        for day in STARTS:
            start = datetime(day.year, day.month, day.day, tzinfo=UTC)
            planned = LiveExperiment(name="any", arms={"a": 0.5, "b": 0.5}, start=day)
            cohort, _ = read_cohort(db, planned, Span(start, *[start + timedelta(days=DAYS)] * 2))
            ids = arrow(db, "SELECT user_id FROM cohort ORDER BY user")["user_id"].combine_chunks()
            shipped = [
                sum(ships(replace(cohort, arm=assign(f"{day}-{run}", shares, ids)), shares) for run in range(runs))
                for shares in SPLITS
            ]
            rows.append([day, len(ids), *(f"{count} of {runs}" for count in shipped), *removed(cohort)])
    print_table(
        ["start", "customers", "ship at 50:50", "at 90:10", "% of variance capped", "% of the rest by CUPED"], rows
    )
