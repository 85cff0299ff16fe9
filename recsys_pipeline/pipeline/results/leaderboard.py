"""The variants in order, and the comparisons that follow from the offline evidence."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from recsys_pipeline.pipeline.engine.asset import Asset, NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.verdict.bootstrap import Estimates
from recsys_pipeline.verdict.decision import Decision
from recsys_pipeline.verdict.leaderboard import LeaderboardFacts

leaderboard = Asset("leaderboard", "study", LeaderboardFacts)
lifts = Asset("lifts", "study", Decision)
tradeoffs = Asset("tradeoffs", "study", NoFacts)
history = Asset("history", "study", NoFacts, applies=lambda study: study.split.has_windows)
test_comparison = Asset("test_comparison", "study", NoFacts)
power = Asset("power", "study", NoFacts, applies=lambda study: study.split.sealed)


def load_board(context: Context) -> pd.DataFrame:
    """The table `leaderboard`, without the variants that are set aside and so have no rank."""
    return context.read(leaderboard).table("leaderboard").filter(pc.field("rank").is_valid()).to_pandas()


def load_estimates(context: Context) -> tuple[list[str], Estimates]:
    """The seed groups, with their values by the objective and its bootstrap."""
    stored = context.read(lifts)
    rows = stored.table("_estimates").to_pandas()
    return list(rows.variant), Estimates(rows.value.to_numpy(), np.stack(rows.draws), stored.facts.users)
