"""The study's tables, as the sections read them."""

from functools import cached_property

import pandas as pd

from recsys_pipeline.metrics.fold_tests import FoldTest
from recsys_pipeline.project.judging import Judge, offline_values
from recsys_pipeline.project.loading import load_fold
from recsys_pipeline.project.project import Project
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.sql import Connection
from recsys_pipeline.study.evaluation import Objective

FEATURED = 6


class Results:
    def __init__(self, project: Project, db: Connection, tables: set[str], warnings: list[str]) -> None:
        self.project, self.warnings, self._db, self._tables = project, warnings, db, tables
        self.facts = project.require("leaderboard").details
        self.objective = Objective(**self.facts["objective"])
        self.test = self.objective.test or "logged"
        self.has_lists = self.facts["kind"] == "recommender"

    def __getitem__(self, table: str) -> pd.DataFrame:
        """Empty where the study has no such table."""
        return self._db.table(table).to_arrow_table().to_pandas() if table in self._tables else pd.DataFrame()

    @cached_property
    def folds(self) -> list[str]:
        """The validation folds behind the leaderboard."""
        return Judge(self.project, self.facts["kind"]).folds("validation", self.test)

    @property
    def latest_name(self) -> str:
        return "the test" if self.folds[-1] == ALL else f"fold {self.folds[-1]}"

    @cached_property
    def offline(self) -> pd.DataFrame:
        return offline_values(self.project, self.test)

    @cached_property
    def latest(self) -> FoldTest:
        return FoldTest(load_fold(self.project, self.folds[-1]), self.test, self.project.study.evaluation)

    @cached_property
    def featured(self) -> list[str]:
        """The few variants that get a closer look: the shortlist, the full test's winner, and each family's best."""
        best = self["leaderboard"].merge(self["variants"], on="variant").sort_values("rank").drop_duplicates("family")
        return list(dict.fromkeys([*self["shortlist"].variant, self.facts["full_leader"], *best.variant]))[:FEATURED]

    def view(self, name: str, metric: str | None = None) -> pd.DataFrame:
        """variant, level, value, queries and test_share in one view, over the validation folds."""
        return self._db.execute(
            """SELECT variant, level, round(sum(value * weight) / sum(weight), 12) AS value,
                sum(queries)::BIGINT AS queries, round(avg(test_share), 12) AS test_share
            FROM metrics WHERE view = ? AND metric = ? AND k = ? AND test = ? AND list_contains(?, fold)
            GROUP BY ALL ORDER BY level, value DESC, variant""",
            [name, metric or self.objective.metric, self.objective.k, self.test, self.folds],
        ).df()

    def rejected(self, limit: int) -> pd.DataFrame:
        """The first rows, each with the `total`. A mailed page shows files' names, and not where they lie."""
        columns = "parse_filename(file) AS file, line, left(reason, 200) AS reason, count(*) OVER () AS total"
        return self._db.execute(f"SELECT {columns} FROM rejected ORDER BY ALL LIMIT ?", [limit]).df()
