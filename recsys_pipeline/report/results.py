"""All that the report shows, as its sections read it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from recsys_pipeline.arrays import Ints
from recsys_pipeline.metrics.fold_tests import FoldTest
from recsys_pipeline.metrics.pooling import pool_folds
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.sql import Connection
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.study.split import Split
from recsys_pipeline.study.verdict import Verdict
from recsys_pipeline.verdict.alignment import AlignmentSummary
from recsys_pipeline.verdict.decision import Decision
from recsys_pipeline.verdict.leaderboard import LeaderboardFacts
from recsys_pipeline.verdict.tradeoffs import offline_table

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
    folds: list[str]  # the validation folds behind the leaderboard
    warnings: list[str]
    split: Split
    settings: Verdict
    latest: Latest | None = None
    alignment: AlignmentSummary | None = None
    events_by_week: Mapping[str, int] = field(default_factory=dict)
    rows_left_out: int = 0

    def __getitem__(self, table: str) -> pd.DataFrame:
        """Empty where the study has no such table."""
        return self.db.table(table).to_arrow_table().to_pandas() if table in self._tables else pd.DataFrame()

    def sentences(self, *topics: str) -> list[str]:
        rows = self["verdict"]
        return list(rows.sentence[rows.topic.isin(topics)])

    @property
    def shortlist(self) -> list[str]:
        return list(self["shortlist"].get("variant", []))

    @property
    def objective(self) -> Objective:
        return self.facts.objective

    @property
    def test(self) -> str:
        return self.objective.test or "logged"

    @property
    def has_lists(self) -> bool:
        return self.facts.kind == "recommender"

    @property
    def latest_name(self) -> str:
        return "the test" if self.folds[-1] == ALL else f"fold {self.folds[-1]}"

    @cached_property
    def offline(self) -> pd.DataFrame:
        """The metrics of lists. Those of rankers have no k."""
        return offline_table(self._metrics("view IN ('full', 'iqr') AND k IS NOT NULL"), self.test)

    @cached_property
    def featured(self) -> list[str]:
        """The few variants that get a closer look: those that the verdict names, and each family's best."""
        best = self["leaderboard"].merge(self["variants"], on="variant").sort_values("rank").drop_duplicates("family")
        names = [self.facts.leader, self.decision.baseline, *self.shortlist, self.facts.full_leader, *best.variant]
        return list(dict.fromkeys(filter(None, names)))[:FEATURED]

    def view(self, name: str, metric: str | None = None) -> pd.DataFrame:
        """variant, level, value, queries and test_share in one view, over the validation folds."""
        rows = self._metrics(
            "view = ? AND metric = ? AND k = ?", name, metric or self.objective.metric, self.objective.k
        )
        pooled = pool_folds(rows.select(["variant", "level", "value", "weight", "queries", "test_share"]))
        return pooled.sort_values(["level", "value", "variant"], ascending=[True, False, True], ignore_index=True)

    def rejected(self, limit: int) -> pd.DataFrame:
        """The first rows, each with the `total`. A mailed page shows files' names, and not where they lie."""
        columns = "parse_filename(file) AS file, line, left(reason, 200) AS reason, count(*) OVER () AS total"
        return self.db.execute(f"SELECT {columns} FROM rejected ORDER BY ALL LIMIT ?", [limit]).df()

    def _metrics(self, condition: str, *values: object) -> pa.Table:
        query = f"FROM metrics WHERE test = ? AND list_contains(?, fold) AND {condition}"
        return self.db.execute(query, [self.test, self.folds, *values]).to_arrow_table()

    @cached_property
    def _tables(self) -> set[str]:
        return {name for (name,) in self.db.execute("SHOW TABLES").fetchall()}
