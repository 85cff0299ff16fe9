"""`open_study`: a study and its results, from Python."""

import os
import warnings
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.pipeline.caveats import caveats
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.queries import query_tables
from recsys_pipeline.pipeline.results.leaderboard import leaderboard
from recsys_pipeline.pipeline.results.scorers import leading_scorer
from recsys_pipeline.sql import identifier
from recsys_pipeline.sweep.variants import variant_id
from recsys_pipeline.user_code import refuse_a_run_on_import
from recsys_pipeline.verdict.lifts import compare_with

if TYPE_CHECKING:
    from recsys_pipeline.api.model import FittedModel, GivenIds

LEADERS = 5
COMPARED = ["variant", "baseline", "value", "baseline_value", "lift", "low", "high", "queries", "p_value", "finding"]


def open_study(path: str | os.PathLike[str], store: str | os.PathLike[str] | None = None) -> "OpenStudy":
    """Open a study file, to run it, read its tables and use its models. Nothing is computed until it is asked for.

    Args:
        path: the study's TOML file. It is read again at every call, so edits take effect without opening it again.
        store: where its results are kept, a folder or `s3://...`. Default: `.recsys/NAME` beside the study.

    Raises:
        UserError: the study cannot be read. The message names the cause and the cure.
    """
    return OpenStudy(path, store)


class OpenStudy:
    """A study with its results. Every method gives a pandas frame, and warns where results are partial or stale."""

    def __init__(self, path: str | os.PathLike[str], store: str | os.PathLike[str] | None = None) -> None:
        project = Project(Path(path), None if store is None else os.fspath(store))
        self.path, self.store = project.study_path, project.store.location

    def run(self) -> pd.DataFrame:
        """Bring every result up to date, as `recsys run` does, and give the leaderboard.

        The run's warnings become Python warnings.

        Raises:
            UserError: an input is wrong, or a fold fails its checks. The other folds' results are kept.
        """
        from recsys_pipeline.orchestration.runner import run_study

        refuse_a_run_on_import()
        with self._project() as project:
            failures = run_study(project)
        for warning in project.warnings():
            _warn(warning)
        if failures:
            raise UserError(f"{self.path}: " + "\n".join(map(str, failures)))
        return self.table("leaderboard")

    def tables(self) -> list[str]:
        """The names that `table` and `query` know."""
        return list(self._project().table_files())

    def table(self, name: str, history: bool = False) -> pd.DataFrame:
        """One whole table, such as `leaderboard`, `lifts`, `shortlist` or `verdict`.

        Args:
            name: one of `tables()`.
            history: whether to include earlier and backfilled folds.
        """
        if (known := self.tables()) and name not in known:
            raise UserError(f"{self.path}: there is no table '{name}'. {suggest(name, known)}")
        return self.query(f"FROM {identifier(name)}", history)

    def query(self, sql: str, history: bool = False) -> pd.DataFrame:
        """The result of DuckDB's SQL over the tables, as in `query("SELECT * FROM metrics WHERE k = 10")`."""
        with query_tables(self._project(), sql, history, _warn) as rows:
            return _frame(rows.read_all())

    def compare(self, a: str, b: str) -> pd.DataFrame:
        """The lift of variant `a` over `b` by the study's objective, with the verdict's paired bootstrap.

        There is a row for the validation folds and, where it is scored, one for the holdout. `lift` is relative, so
        0.05 is 5% better, and `low` and `high` are its 95% interval. `finding` is ahead, behind or none. Seeds of one
        variant are averaged. The figures are for this one pair: unlike the table `lifts`, they do not allow for a
        pair that was picked from many by its results.
        """
        project = self._project()
        for doubt in caveats(project):
            _warn(doubt)
        context = Context(project)
        facts = context.read(leaderboard).facts
        scorer, rows = leading_scorer(context), []
        known = scorer.all_variants
        pair = [next(variant for variant in known if variant.id == variant_id(name, known)) for name in (a, b)]
        if pair[0].without_seed == pair[1].without_seed:
            raise UserError(f"'{a}' and '{b}' are one variant, or seeds of one. Name two that differ.")
        if reasons := [reason for name, reason in scorer.set_aside().items() if name in (pair[0].id, pair[1].id)]:
            raise UserError(reasons[0])
        groups = [[variant.id for variant in known if variant.without_seed == one.without_seed] for one in pair]
        for role in ("validation", "holdout"):
            evidence = scorer.evidence(role, facts.objective)
            names = [name for group in groups for name in group if evidence and name in evidence.groups.names]
            if evidence and len(names) == 2:
                both = compare_with(names[1], evidence.only(names), project.study.verdict.seed)
                rows.append(
                    {"role": role, "measure": facts.measure, **both[both.variant == names[0]].iloc[0][COMPARED]}
                )
        if not rows:
            raise UserError(f"'{a}' or '{b}' has no results on some fold. The table `trials` says why.")
        return pd.DataFrame(rows)

    def model(self, variant: str | None = None) -> "FittedModel":
        """A variant, fitted on every event up to the log's end. It is the fit that `recsys export` uses.

        Args:
            variant: its id or name. Default: `serving.variant`, or else the leader.
        """
        from recsys_pipeline.api.launch import fit_on_whole_log
        from recsys_pipeline.api.model import FittedModel

        return FittedModel(fit_on_whole_log(self._project(), variant))

    def assign(self, experiment: str, user_ids: "GivenIds") -> pd.DataFrame:
        """Each user's arm in one of the study's `[[experiments]]`: user_id and variant. Nothing is read or fitted.

        Args:
            experiment: its name.
            user_ids: one id or several, known or not. They are hashed as text. One who is in no arm has no variant.
        """
        from recsys_pipeline.api.experiments import assignments
        from recsys_pipeline.api.model import ids_as_text

        return assignments(self._project(), experiment, ids_as_text(user_ids))

    def _project(self) -> Project:
        return Project(self.path, self.store)

    def __repr__(self) -> str:
        return f"<study {self.path}, with results in {self.store}>"

    def _repr_html_(self) -> str:
        return "".join(self._html_parts())

    def _html_parts(self) -> Iterator[str]:
        yield f"<p><b>{escape(str(self.path))}</b></p>"
        if "verdict" not in self.tables():
            yield "<p>It has no verdict yet. Call <code>run()</code>.</p>"
            return
        yield from _paragraphs(self.table("verdict").sentence[:2])
        ranked = self.table("leaderboard").dropna(subset="rank")
        yield ranked[["variant", "value", "low", "high"]].head(LEADERS).to_html(index=False)


def _paragraphs(texts: Iterable[Any]) -> list[str]:
    return [f"<p>{escape(text)}</p>" for text in texts]


def _frame(rows: pa.Table) -> pd.DataFrame:
    """DuckDB sums integers to decimals, which pandas would keep as objects."""
    kinds = [pa.float64() if pa.types.is_decimal(field.type) else field.type for field in rows.schema]
    return rows.cast(pa.schema(zip(rows.column_names, kinds, strict=True)), safe=False).to_pandas()


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=3)
