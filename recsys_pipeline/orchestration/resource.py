"""A study as a Dagster resource."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import dagster as dg
import pandas as pd
from pydantic import Field, PrivateAttr

from recsys_pipeline.orchestration.layout import Layout
from recsys_pipeline.orchestration.liveness import heartbeat
from recsys_pipeline.orchestration.update import Update
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.pipeline.queries import query_tables
from recsys_pipeline.sql import identifier


class StudyResource(dg.ConfigurableResource):
    """A study and its store. The study's assets build through it, and yours can read its tables."""

    study: str = Field(description="The study file.")
    store: str | None = Field(None, description="A folder or an s3:// URL. Default: .recsys/NAME beside the study.")

    _update: Update | None = PrivateAttr(None)

    def table(self, name: str, history: bool = False) -> pd.DataFrame:
        """One of the study's tables. With `history`, earlier and backfilled folds are included."""
        return self.query(f"FROM {identifier(name)}", history)

    def query(self, sql: str, history: bool = False) -> pd.DataFrame:
        """The result of DuckDB's SQL over the study's tables."""
        with query_tables(self.project(), sql, history, dg.get_dagster_logger().warning) as rows:
            return rows.read_all().to_pandas()

    def project(self) -> Project:
        return Project(Path(self.study), self.store)

    def update(self, layout: Layout, instance: dg.DagsterInstance, run_id: str) -> Update:
        """Steps in one process share it, so that workers stay warm and nothing is checked twice."""
        if self._update is None:
            self._update = Update(layout.again(Planner(self.project(), GRAPH)), instance, run_id)
        return self._update

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        with heartbeat(context.instance, context.run.run_id if context.run else None):
            try:
                yield self
            finally:
                if self._update:
                    self._update.planner.project.close()
