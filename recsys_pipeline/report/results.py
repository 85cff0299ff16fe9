"""All that the report shows, as its sections read it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from recsys_pipeline.arrays import Ints
from recsys_pipeline.metrics.fold_tests import FoldTest
from recsys_pipeline.metrics.metric import Metric
from recsys_pipeline.metrics.pooling import pool_folds
from recsys_pipeline.metrics.registry import METRICS
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.sql import Connection
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.study.split import Split
from recsys_pipeline.study.verdict import Verdict
from recsys_pipeline.verdict.alignment import AlignmentSummary
from recsys_pipeline.verdict.decision import Decision
from recsys_pipeline.verdict.leaderboard import LeaderboardFacts
from recsys_pipeline.verdict.tradeoffs import offline_table
from recsys_pipeline.verdict.wording.brief import Brief

FEATURED = 6


class Latest(NamedTuple):
    """The last validation fold, which gets a closer look."""

    test: FoldTest
    lists_of: Callable[[str], Ints]


@dataclass
class Results:
    title: str
    db: Connection  # with a view for each table
    facts: LeaderboardFacts
    decision: Decision
    brief: Brief
    folds: list[str]  # the validation folds behind the leaderboard
    warnings: list[str]
    split: Split
    settings: Verdict
    change: str = ""  # since last time, in a sentence
    latest: Latest | None = None
    alignment: AlignmentSummary | None = None
    events_by_week: Mapping[str, int] = field(default_factory=dict)
    rows_left_out: int = 0
    metrics: Mapping[str, Metric] = field(default_factory=METRICS.copy)  # with the user's own

    def __getitem__(self, table: str) -> pd.DataFrame:
        """Empty where the study has no such table."""
        return self.db.table(table).to_arrow_table().to_pandas() if table in self._tables else pd.DataFrame()

    def sentences(self, *topics: str) -> list[str]:
        rows = self["verdict"]
        return list(rows.sentence[rows.topic.isin(topics)])

    @property
    def shortlist(self) -> list[str]:
        return list(self["shortlist"].get("variant", []))

    @cached_property
    def roles(self) -> dict[str, str]:
        """The variants that the decision is about, each with what to mark it as."""
        roles = dict.fromkeys(self.decision.chosen(self.shortlist), f"to {self.decision.decision}")
        return roles | ({self.decision.baseline: "baseline"} if self.decision.baseline else {})

    @property
    def objective(self) -> Objective:
        """The sections set views beside the plain metric, which a hedge would blur."""
        return self.facts.objective.unhedged

    @property
    def test(self) -> str:
        return self.objective.test or "logged"

    @property
    def has_lists(self) -> bool:
        return self.facts.ranks_lists

    @property
    def latest_name(self) -> str:
        return "the test" if self.folds[-1] == ALL else f"fold {self.folds[-1]}"

    @cached_property
    def offline(self) -> pd.DataFrame:
        """The metrics of lists. Those of rankers have no k."""
        table = offline_table(self._metrics("view IN ('full', 'iqr') AND k IS NOT NULL"), self.test)
        return table[~table.variant.isin(self.set_aside.variant)]

    @cached_property
    def board(self) -> pd.DataFrame:
        """The leaderboard of the variants that can be compared."""
        return self.db.table("leaderboard").filter("rank NOT NULL").to_arrow_table().to_pandas()

    @cached_property
    def set_aside(self) -> pd.DataFrame:
        return self.db.table("leaderboard").filter("rank IS NULL").to_arrow_table().to_pandas()

    @cached_property
    def featured(self) -> list[str]:
        """The few variants that get a closer look: those that the verdict names, and each family's best."""
        best = self.board.merge(self["variants"], on="variant").sort_values("rank").drop_duplicates("family")
        names = [self.facts.leader, *self.roles, *self.shortlist, self.facts.full_leader, *best.variant]
        return list(dict.fromkeys(filter(None, names)))[:FEATURED]

    def view(self, name: str, metric: str | None = None) -> pd.DataFrame:
        """variant, level, value, queries and test_share in one view, over the validation folds."""
        rows = self._metrics(
            "view = ? AND metric = ? AND k = ?", name, metric or self.objective.metric, self.objective.k
        )
        pooled = pool_folds(rows.select(["variant", "level", "value", "weight", "queries", "test_share"]))
        pooled = pooled[~pooled.variant.isin(self.set_aside.variant)]
        return pooled.sort_values(["level", "value", "variant"], ascending=[True, False, True], ignore_index=True)

    def rejected(self, limit: int) -> pd.DataFrame:
        """The first rows, each with the `total`. A mailed page shows files' names, but no folder and no cell."""
        columns = "parse_filename(file) AS file, line, count(*) OVER () AS total"
        return self.db.execute(f"SELECT {columns} FROM rejected ORDER BY ALL LIMIT ?", [limit]).df()

    def _metrics(self, condition: str, *values: object) -> pa.Table:
        query = f"FROM metrics WHERE test = ? AND list_contains(?, fold) AND {condition}"
        return self.db.execute(query, [self.test, self.folds, *values]).to_arrow_table()

    @cached_property
    def _tables(self) -> set[str]:
        return {name for (name,) in self.db.execute("SHOW TABLES").fetchall()}
