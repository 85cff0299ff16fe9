"""Variants, and the grids of a study that expand to them."""

import json
import math
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import product
from pathlib import PurePath
from typing import Any, Self

import pyarrow as pa
from pydantic import ValidationError

from recsys_pipeline.errors import UserError
from recsys_pipeline.models.base import Model
from recsys_pipeline.models.registry import family_class
from recsys_pipeline.study.section import as_list, explain
from recsys_pipeline.study.study import Study

MAX_VARIANTS = 10_000


@dataclass(frozen=True)
class Variant:
    """One family with one set of hyperparameters and one seed."""

    id: str
    kind: str  # recommender or ranker
    family: str
    params: Mapping[str, Any]  # all of them, defaults included

    @classmethod
    def of(cls, family: str, params: Mapping[str, Any] | None = None, kind: str = "recommender") -> Self:
        """The id names the parameters that differ from the family's defaults, as in `als-alpha=10-factors=64`."""
        try:
            config = family_class(kind, family).Config.model_validate(params or {})
        except ValidationError as error:
            raise UserError(f"{family}: {explain(error)}") from None
        changed = sorted(config.model_dump(mode="json", exclude_defaults=True).items())
        name = family if kind == "recommender" else f"{family}_{kind}"
        readable = "-".join([name, *(f"{key}={_spell(key, value)}" for key, value in changed)])
        return cls(readable, kind, family, config.model_dump(mode="json"))

    @property
    def without_seed(self) -> str:
        """Equal for variants that differ in their seed alone."""
        return json.dumps([self.kind, self.family, {**self.params, "seed": None}], sort_keys=True)

    def model(self) -> Model[Any]:
        """A model that is not fitted yet."""
        family = family_class(self.kind, self.family)
        try:
            return family(family.Config.model_validate(self.params))
        except ValidationError as error:
            raise UserError(f"{self.id} no longer suits its class: {explain(error)} Run the study again.") from None


def _spell(key: str, value: object) -> str:
    if isinstance(value, str):
        return PurePath(value).name if key == "path" else value
    return json.dumps(value, separators=(",", ":"), sort_keys=True).removesuffix(".0")


def study_variants(study: Study) -> list[Variant]:
    """Every variant of the study's grids, once. With no models and no rankers, the built-in sweep."""
    models = study.models or (() if study.rankers else builtin_sweep())
    grids = [("recommender", "models", grid) for grid in models if not has_ranges(grid)]
    grids += [("ranker", "rankers", grid) for grid in study.rankers]
    if (count := sum(math.prod(len(as_list(axis)) for axis in grid.values()) for *_, grid in grids)) > MAX_VARIANTS:
        raise UserError(f"the grids expand to {count:,} variants, and the limit is {MAX_VARIANTS:,}. Shorten a list.")
    variants: dict[str, Variant] = {}
    for kind, section, grid in grids:
        try:
            for variant in expand(grid, kind):
                if variants.setdefault(variant.id, variant) != variant:
                    raise UserError(f"two variants would be named {variant.id}. Rename one of their files.")
        except UserError as error:
            raise UserError(f"[[{section}]] {error}") from None
    for variant in variants.values() if study.log.columns.time is None else ():
        if variant.model().needs_times:
            raise UserError(
                f"{variant.id} learns from the order of events, but this log has no times. "
                "Name a `time` column in log.columns, or remove the model."
            )
    return list(variants.values())


def has_ranges(grid: Mapping[str, Any]) -> bool:
    """A table in place of a value is a range, which is searched and not expanded."""
    return any(isinstance(axis, dict) for axis in grid.values())


def expand(grid: Mapping[str, Any], kind: str = "recommender") -> Iterator[Variant]:
    """Every list in a grid is an axis."""
    if "family" not in grid:
        raise UserError('has no family. Add one, such as family = "popular".')
    if empty := [key for key, axis in grid.items() if axis == []]:
        raise UserError(f"{empty[0]} is an empty list. Give it a value, or remove it.")
    for values in product(*map(as_list, grid.values())):
        params = dict(zip(grid, values, strict=True))
        family = str(params.pop("family"))
        yield from (Variant.of(family, keys, kind) for keys in family_class(kind, family).expand(params))


def builtin_sweep() -> Sequence[dict[str, Any]]:
    return tomllib.loads(files(__package__).joinpath("builtin.toml").read_text())["models"]


def variants_table(variants: Iterable[Variant]) -> pa.Table:
    rows = [
        {"variant": v.id, "kind": v.kind, "family": v.family, "params": json.dumps(v.params, sort_keys=True)}
        for v in variants
    ]
    return pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(["variant", "kind", "family", "params"], pa.string())))


def variants_from(table: pa.Table) -> list[Variant]:
    return [Variant(row["variant"], row["kind"], row["family"], json.loads(row["params"])) for row in table.to_pylist()]
