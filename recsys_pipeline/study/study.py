"""A whole study, and reading it from TOML."""

import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError, model_validator

from recsys_pipeline.errors import UserError
from recsys_pipeline.study.compute import Compute
from recsys_pipeline.study.evaluation import Evaluation
from recsys_pipeline.study.impressions import Impressions
from recsys_pipeline.study.section import Names, Section, explain
from recsys_pipeline.study.serving import Serving
from recsys_pipeline.study.sources import FurtherTest, Items, Log
from recsys_pipeline.study.split import Relevance, Split
from recsys_pipeline.study.verdict import Online, Search, Verdict


class Study(Section):
    hypotheses: Names = ()  # written down before a sealed holdout is opened
    log: Log
    items: Items | None = None
    relevance: Relevance = Relevance()
    split: Split = Split()
    tests: tuple[FurtherTest, ...] = ()
    evaluation: Evaluation = Evaluation()
    verdict: Verdict = Verdict()
    search: Search = Search()
    online: Online | None = None
    impressions: Impressions = Impressions()
    serving: Serving | None = None
    compute: Compute = Compute()
    # Each family checks its own parameters when the grid is expanded.
    models: tuple[dict[str, Any], ...] = ()
    rankers: tuple[dict[str, Any], ...] = ()

    @model_validator(mode="after")
    def _has_the_columns_it_relies_on(self) -> Self:
        columns, relevance = self.log.columns, self.relevance
        needs = [
            ("time", self.split.protocol != "untimed", f"the {self.split.protocol} protocol"),
            ("event", self.split.protocol == "next-purchase", "the next-purchase protocol"),
            ("event", bool(relevance.events or relevance.weights), "a relevance rule on event types"),
            ("value", relevance.min_value is not None, "relevance.min_value"),
            ("value", bool(self.evaluation.min_values), "evaluation.min_values"),
        ]
        for role, needed, by in needs:
            if needed and getattr(columns, role) is None:
                other = ', or set split.protocol = "untimed"' if role == "time" else ""
                raise ValueError(f"{by} needs a `{role}` column. Name it in log.columns{other}.")
        return self


def load_study(path: Path) -> Study:
    """Read a study file. Paths in it are relative to its folder."""
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return Study.model_validate(content, context={"folder": path.absolute().parent})
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Give a study file; `recsys init LOG` writes one.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path}: {error}. A study must be TOML, saved as UTF-8.") from None
    except ValidationError as error:
        raise UserError(f"{path}: {explain(error)}") from None
