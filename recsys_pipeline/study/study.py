"""A whole study, and reading it from TOML."""

import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError, ValidationInfo, field_validator, model_validator

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.locations import resolve
from recsys_pipeline.study.compute import Automation, Compute
from recsys_pipeline.study.evaluation import Evaluation
from recsys_pipeline.study.experiments import LiveExperiment
from recsys_pipeline.study.impressions import Impressions
from recsys_pipeline.study.launch import Export, Mlflow
from recsys_pipeline.study.online import Online
from recsys_pipeline.study.own_metrics import names_in, with_own
from recsys_pipeline.study.presets import apply_preset
from recsys_pipeline.study.rules import Rules
from recsys_pipeline.study.section import Choices, Names, Section, as_list, explain
from recsys_pipeline.study.serving import Serving
from recsys_pipeline.study.sources import FurtherTest, Items, Log, Users
from recsys_pipeline.study.split import FOR_ORDERS, Relevance, Split
from recsys_pipeline.study.verdict import Search, Verdict

SIDE_FILES = "files, resolved"  # the key under which an entry of [[models]] has its `files` in full


class Study(Section):
    title: str | None = None  # of the report; default: the file's name
    hypotheses: Names = ()  # written down before a sealed holdout is opened
    log: Log
    items: Items | None = None
    users: Users | None = None
    relevance: Relevance = Relevance()
    split: Split = Split()
    tests: tuple[FurtherTest, ...] = ()
    rules: Rules = Rules()
    evaluation: Evaluation = Evaluation()
    verdict: Verdict = Verdict()
    search: Search = Search()
    online: Online | None = None
    experiments: tuple[LiveExperiment, ...] = ()
    impressions: Impressions = Impressions()
    serving: Serving | None = None
    export: Export | None = None
    mlflow: Mlflow | None = None
    compute: Compute = Compute()
    automation: Automation = Automation()
    # Each family checks its own parameters when the grid is expanded.
    models: tuple[dict[str, Any], ...] = ()
    rankers: tuple[dict[str, Any], ...] = ()

    @field_validator("models", mode="after")
    @classmethod
    def _resolve_paths(cls, grids: tuple[dict[str, Any], ...], info: ValidationInfo) -> tuple[dict[str, Any], ...]:
        """Outside lists are named by a `path`, which is relative to the study like any other."""
        folder = (info.context or {}).get("folder", ".")
        # `files` itself stays as it is written, since a user's model may have a parameter of that name.
        resolved = {"path": "path", "files": SIDE_FILES}
        return tuple(
            grid
            | {
                resolved[key]: [resolve(str(path), folder) for path in as_list(grid[key])]
                for key in resolved
                if key in grid
            }
            for grid in grids
        )

    @field_validator("models", mode="after")
    @classmethod
    def _unfold_rules(cls, grids: tuple[dict[str, Any], ...]) -> tuple[dict[str, Any], ...]:
        """An entry may hold its rules in a table, as the study does."""
        return tuple(
            {key: axis for key, axis in grid.items() if key != "rules"} | grid["rules"]
            if isinstance(grid.get("rules"), dict) and "low" not in grid["rules"]
            else grid
            for grid in grids
        )

    @property
    def item_source(self) -> Items | None:
        """The item table, with the column that `evaluation.strata` names."""
        items, strata = self.items, self.evaluation.strata
        if items is None or strata in (None, "categories", items.columns.categories, *items.extra):
            return items
        return items.model_copy(update={"extra": (*items.extra, strata)})

    @property
    def shown_in_experiments(self) -> list[LiveExperiment]:
        """Those whose exposures serve as impressions, which they do where `[impressions]` gives none."""
        may_serve = self.split.has_windows and not (self.impressions.are_given or self.split.is_item_page)
        return [experiment for experiment in self.experiments if may_serve and experiment.shows_items]

    @property
    def has_revenue(self) -> bool:
        return bool(self.log.columns.revenue or (self.items and self.items.columns.price))

    @property
    def has_impressions(self) -> bool:
        return self.impressions.are_given or bool(self.shown_in_experiments)

    def experiment(self, name: str) -> LiveExperiment:
        known = {experiment.name: experiment for experiment in self.experiments}
        if name not in known:
            cure = suggest(name, known) if known else "Paste the [[experiments]] block of the verdict into the study."
            raise UserError(f"there is no experiment '{name}'. {cure}")
        return known[name]

    @model_validator(mode="after")
    def _has_the_sections_it_relies_on(self) -> Self:
        evaluation, split = self.evaluation, self.split
        mistakes = {
            "evaluation.strata names a column of the item table. Add [items].": evaluation.strata and not self.items,
            'objective = "aligned" needs online results. Add [online].': (
                evaluation.objective == "aligned" and not self.online
            ),
            'evaluation.horizons needs split.protocol = "next-purchase".': (
                evaluation.horizons and split.protocol != "next-purchase"
            ),
            "evaluation.horizons cannot exceed split.horizon. Raise that.": (
                any(horizon > split.horizon for horizon in evaluation.horizons)
            ),
            "split.sealed needs a holdout, which the window, next-purchase and item-page protocols have.": (
                split.sealed and not (split.holdout and split.has_windows)
            ),
            "the objective's view needs to know what was shown. Give [impressions] a path, or from_log = true.": (
                evaluation.stated_objective.is_of_impressions and not self.has_impressions
            ),
            "[impressions] judge visitors' lists in a test window, as the window and next-purchase protocols have.": (
                self.impressions.are_given and (not split.has_windows or split.is_item_page)
            ),
            "[[tests]] judge users' lists, and an item page's list is nobody's. Remove them.": (
                self.tests and split.is_item_page
            ),
            "an item page knows no visitor, so split.repeats and split.cold_users have no effect. Remove them.": (
                split.is_item_page and (split.repeats or split.cold_users == "drop")
            ),
            "verdict.segments names columns of the user or item table. Add [users] or [items].": (
                self.verdict.segments and not (self.users or self.items)
            ),
            "a guardrail on intersection needs the variant to compare with. Name it in evaluation.intersection.": (
                "intersection" in self.verdict.guardrails and not evaluation.intersection
            ),
            "two [[experiments]] have one name. It is the seed of the assignment, so give each its own.": (
                len({experiment.name for experiment in self.experiments}) < len(self.experiments)
            ),
            'outcome = "revenue" needs amounts. Name log.columns.revenue or items.columns.price.': (
                any(experiment.outcome == "revenue" for experiment in self.experiments) and not self.has_revenue
            ),
            "impressions.labels must be among log.extra. Add them there.": (
                set(self.impressions.labels) - set(self.log.extra) and self.rankers
            ),
        }
        for message, made in mistakes.items():
            if made:
                raise ValueError(message)
        return self

    @model_validator(mode="after")
    def _has_the_columns_it_relies_on(self) -> Self:
        columns, relevance = self.log.columns, self.relevance
        needs = [
            ("time", self.split.protocol != "untimed", f"the {self.split.protocol} protocol"),
            ("event", self.split.protocol == "next-purchase", "the next-purchase protocol"),
            (
                "event",
                bool(relevance.events or relevance.targets or relevance.weights),
                "a relevance rule on event types",
            ),
            ("value", relevance.min_value is not None, "relevance.min_value"),
            ("value", relevance.weight_by is not None, "relevance.weight_by"),
            ("time", bool(self.items and self.items.has_availability), "availability by date"),
            ("time", bool(self.experiments), "an experiment"),
            ("value", bool(self.evaluation.min_values), "evaluation.min_values"),
        ]
        for role, needed, by in needs:
            if needed and getattr(columns, role) is None:
                other = ', or set split.protocol = "untimed"' if "protocol" in by and role == "time" else ""
                orders = f" {FOR_ORDERS}" if "protocol" in by and role == "event" else ""
                raise ValueError(f"{by} needs a `{role}` column. Name it in log.columns{other}.{orders}")
        return self


def load_study(path: Path, choices: Choices | None = None) -> Study:
    """Read a study file. Paths in it are relative to its folder, and names are checked against `choices`."""
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        folder = str(path.absolute().parent)
        choices = with_own(choices or {}, names_in(content))
        return Study.model_validate(apply_preset(content, folder), context={"folder": folder, "choices": choices})
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Give a study file; `recsys init LOG` writes one.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path}: {error}. A study must be TOML, saved as UTF-8.") from None
    except ValidationError as error:
        raise UserError(f"{path}: {explain(error)}") from None
