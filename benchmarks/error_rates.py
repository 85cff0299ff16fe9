"""How often the statistics are wrong, in simulations with a known truth. The tests run smaller ones."""

import numpy as np
from harness import print_table

from recsys_pipeline.verdict.alignment import permutation_p_value
from recsys_pipeline.verdict.bootstrap import bootstrap
from recsys_pipeline.verdict.leaderboard import SeedGroups, standings

RUNS, VARIANTS, USERS = 400, 150, 300

rng, rows = np.random.default_rng(7), []
groups = SeedGroups([f"v{number}" for number in range(VARIANTS)], [[number] for number in range(VARIANTS)])
for spread in (0.0001, 0.03, 0.15):
    truth, covered, held = 0.2 - spread * np.linspace(0, 1, VARIANTS), [], []
    for seed in range(RUNS):
        values = bootstrap(rng.random((VARIANTS, USERS)) < truth[:, None] * rng.uniform(0.2, 1.8, USERS), seed=seed)
        board = standings(groups, values)
        covered.append((values.low <= truth) & (truth <= values.high))
        held.append(not board.distinguishable[board.variant == "v0"].item())
    rows.append([f"95% intervals cover the truth (true values {spread:g} apart at most)", f"{np.mean(covered):.1%}"])
    rows.append(["and the leader's set holds the best", f"{np.mean(held):.1%}"])
for shared in (0, 0.9):
    p_values = [
        permutation_p_value(shared * draw[0] + (1 - shared) * draw[2:], draw[1], np.zeros(8, int), seed)
        for seed in range(5 * RUNS)
        for draw in [rng.normal(size=(102, 8))]
    ]
    rows.append(
        [f"noise is `supported` (configurations {shared:.0%} alike)", f"{np.mean(np.array(p_values) <= 0.05):.1%}"]
    )
print_table(["", "share of runs"], rows)
