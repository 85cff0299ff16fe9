"""How often the readout ships simulated arms: equal ones, and ones with a true lift."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product

import numpy as np
from harness import print_table

from recsys_pipeline.arrays import Floats
from recsys_pipeline.experiments.arms import Experiment, Period, Summary
from recsys_pipeline.experiments.readout import read_out
from recsys_pipeline.experiments.running_totals import overtaken
from recsys_pipeline.simulation.known_lifts import Traffic

SPLITS = {
    "50:50": (0.5, 0.5),
    "95:5": (0.95, 0.05),
    "5:95": (0.05, 0.95),
    "25:25:25:25": (0.25,) * 4,
    "85:5:5:5": (0.85, 0.05, 0.05, 0.05),
}
OUTCOMES = {"2% convert": (0.02, "conversion"), "0.2% convert": (0.002, "conversion"), "revenue": (0.02, "revenue")}
READINGS = ("one look", "daily looks", "daily rows", "running totals")
LIFTS = (0.05, 0.1, 0.2)
WORTH_A_READOUT = 2.0  # standard errors. No running test ships under 3, so other days need not be read out in full.


def period(sums: Floats, outcome: str) -> Period:
    return {
        str(arm): {outcome: Summary(users, total / users, squares / users - (total / users) ** 2)}
        for arm, (users, total, squares) in enumerate(sums.tolist())
    }


def ships(periods: list[Period], traffic: Traffic, final: bool = False) -> bool:
    """As a file with a row for each period and arm is read, with no word on what kind of rows they are."""
    left_out = overtaken(periods, [f"{day:02}" for day in range(len(periods))], None)
    kept = [rows for day, rows in enumerate(periods) if day not in left_out]
    standings = read_out([Experiment("test", kept, traffic.outcome, final)], "0").standings
    return any(
        one.ships and (not traffic.lift or int(one.main.variant) == len(traffic.shares) - 1) for one in standings
    )


def promising_days(totals: Floats) -> list[int]:
    """Those on which some arm is ahead by `WORTH_A_READOUT`, by its own variance or by that of both."""
    users, mean = totals[..., 0], totals[..., 1] / totals[..., 0]
    variance = totals[..., 2] / users - mean**2
    least = np.minimum(variance[:, 1:], variance[:, :1]) * (1 / users[:, 1:] + 1 / users[:, :1])
    return np.flatnonzero((mean[:, 1:] - mean[:, :1] > WORTH_A_READOUT * np.sqrt(least)).any(axis=1)).tolist()


def one_test(traffic: Traffic, rng: np.random.Generator) -> list[bool]:
    """Whether it ships under each of `READINGS`. All but the first are read every day."""
    days = traffic.draw(rng)
    totals, looks = days.cumsum(axis=0), promising_days(days.cumsum(axis=0))
    fresh, running = ([period(sums, traffic.outcome) for sums in rows] if looks else [] for rows in (days, totals))
    return [
        ships([period(totals[-1], traffic.outcome)], traffic, final=True),
        any(ships([running[day]], traffic) for day in looks),
        any(ships(fresh[: day + 1], traffic) for day in looks),
        any(ships(running[: day + 1], traffic) for day in looks),
    ]


def shares_shipped(traffic: Traffic, runs: int, seed: int) -> Floats:
    rng = np.random.default_rng(seed)
    return 100 * np.mean([one_test(traffic, rng) for _ in range(runs)], axis=0)


def row(cell: tuple[int, tuple[str, str], int, int]) -> list[object]:
    seed, (split, outcome), runs, power_runs = cell
    traffic = Traffic(SPLITS[split], *OUTCOMES[outcome])
    powers = [shares_shipped(replace(traffic, lift=lift), power_runs, seed) for lift in LIFTS]
    equal = [f"{share:.1f}" for share in shares_shipped(traffic, runs, seed)]
    return [split, outcome, *equal, *(f"{power[0]:.0f} / {power[1]:.0f}" for power in powers)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=2000, help="of equal arms, for each row")
    parser.add_argument("--power-runs", type=int, default=400)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    cells = [(*cell, options.runs, options.power_runs) for cell in enumerate(product(SPLITS, OUTCOMES))]
    with ProcessPoolExecutor(options.workers) as pool:
        print_table(
            ["split", "outcome", *READINGS, *(f"power at {lift:.0%}" for lift in LIFTS)], list(pool.map(row, cells))
        )
