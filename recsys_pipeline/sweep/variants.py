"""Variants, and the grids of a study that expand to them."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import PurePath
from typing import Any, Self

import pyarrow as pa
from pydantic import ValidationError

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.models.adjustments import PENALTY, Adjustments, adjustments_of, split_params, with_recency
from recsys_pipeline.models.base import Model, Recommender
from recsys_pipeline.models.blend import Blend, BlendConfig
from recsys_pipeline.models.isolation import Isolated
from recsys_pipeline.models.registry import FAMILIES, family_class
from recsys_pipeline.models.user_models import is_users_family, users_code
from recsys_pipeline.study.section import as_list, explain
from recsys_pipeline.study.study import Study
from recsys_pipeline.sweep.named import model_grids

MAX_VARIANTS = 10_000


@dataclass(frozen=True)
class Variant:
    """One family with one set of hyperparameters and one seed."""

    id: str
    kind: str  # recommender or ranker
    family: str
    params: Mapping[str, Any]  # all of them, defaults included
    unnamed_id: str | None = None  # of a variant with a `name`: the id that it would have without
    members: tuple["Variant", ...] = ()  # of a derived variant, once `with_members` has found them
    depth: int = 50  # of its members' lists

    @classmethod
    def of(cls, family: str, params: Mapping[str, Any] | None = None, kind: str = "recommender") -> Self:
        """The id names the parameters that differ from the family's defaults, as in `als-alpha=10-factors=64`."""
        model_class = family_class(kind, family)
        keys, adjusting = split_params(model_class, params or {})
        try:
            with users_code(family):
                config = model_class.Config.model_validate(keys)
            adjustments = Adjustments.model_validate(adjusting).model_dump(exclude_defaults=True)
        except ValidationError as error:
            raise UserError(f"{family}: {_explain_keys(error, model_class, keys)}") from None
        changed = sorted((config.model_dump(mode="json", exclude_defaults=True) | adjustments).items())
        name = family if kind == "recommender" else f"{family}_{kind}"
        readable = "-".join([name, *(f"{key}={_spell(family, key, value)}" for key, value in changed)])
        return cls(readable, kind, family, config.model_dump(mode="json") | adjustments)

    @property
    def is_derived(self) -> bool:
        """Whether it is made from other variants' lists: a blend, or a variant with a popularity penalty."""
        if self.family == "blend":
            return True
        return PENALTY in self.params and PENALTY in adjustments_of(family_class(self.kind, self.family))

    def with_members(self, known: Sequence["Variant"], depth: int, users: tuple[str, ...] = ()) -> "Variant":
        """With the variants that it is made from, found among `known`. `users` are those that wait for this one."""
        if not self.is_derived:
            return self
        if self.id in users:
            raise UserError(f"the blend '{self.id}' is made from itself. Take it out of its own `variants`.")
        if self.family == "blend":
            members = [_named_member(name, known) for name in self.params["variants"]]
        else:
            plain = Variant.of(self.family, {key: value for key, value in self.params.items() if key != PENALTY})
            members = [next((v for v in known if (v.family, v.params) == (plain.family, plain.params)), plain)]
        resolved = tuple(member.with_members(known, depth, (*users, self.id)) for member in members)
        return replace(self, members=resolved, depth=depth)

    @property
    def without_seed(self) -> str:
        """Equal for variants that differ in their seed alone."""
        return json.dumps([self.kind, self.family, {**self.params, "seed": None}], sort_keys=True)

    @property
    def other_names(self) -> list[str]:
        """What else users may call it: its id without a `name`, and its name in a file of outside lists."""
        in_file = self.params.get("variant") if self.family == "lists" else None
        return [name for name in (self.unnamed_id, in_file) if name]

    def model(self) -> Model[Any]:
        """A model that is not fitted yet."""
        family = family_class(self.kind, self.family)
        keys, adjusting = split_params(family, self.params)
        if self.is_derived and self.family != "blend":
            return self._blend(BlendConfig(variants=(self.id,), popularity_penalty=adjusting[PENALTY]))
        try:
            with users_code(self.family):
                config = family.Config.model_validate(keys)
                model = self._blend(config) if isinstance(config, BlendConfig) else family(config)
        except ValidationError as error:
            raise UserError(f"{self.id} no longer suits its class: {explain(error)} Run the study again.") from None
        if not isinstance(model, Recommender):
            return model
        return with_recency(
            Isolated(model) if is_users_family(self.family) else model, self.family, Adjustments(**adjusting)
        )

    def _blend(self, config: BlendConfig) -> Blend:
        members: list[Any] = [member.model() for member in self.members or self.with_members((), self.depth).members]
        return Blend(config, members, self.depth)


def _named_member(name: str, known: Sequence[Variant]) -> Variant:
    """A family's name alone means its defaults, whether or not the study has that variant."""
    recommenders = [variant for variant in known if variant.kind == "recommender"]
    if name in FAMILIES["recommender"] and name not in ids_by_name(recommenders):
        return Variant.of(name)
    try:
        found = variant_id(name, recommenders)
    except UserError as error:
        raise UserError(f"blend: {error}") from None
    return next(variant for variant in recommenders if variant.id == found)


def _explain_keys(error: ValidationError, model_class: type[Model[Any]], keys: Iterable[str]) -> str:
    """A mistyped key may have been meant as one that every recommender has."""
    known = {*model_class.Config.model_fields, *adjustments_of(model_class)}
    unknown = [key for key in keys if key not in known]
    return f"unknown key '{unknown[0]}'. {suggest(unknown[0], known)}" if unknown else explain(error)


def _spell(family: str, key: str, value: Any) -> str:
    if family == "blend" and isinstance(value, list):
        return "(" + "+".join(_spell(family, key, part) for part in value) + ")"
    if isinstance(value, str):
        return PurePath(value).name if key == "path" else value
    return json.dumps(value, separators=(",", ":"), sort_keys=True).removesuffix(".0")


def study_variants(study: Study) -> list[Variant]:
    """Every variant of the study's grids, once. With no models and no rankers, the built-in sweep."""
    grids = [("recommender", "models", grid) for grid in model_grids(study) if not has_ranges(grid)]
    grids += [("ranker", "rankers", grid) for grid in study.rankers]
    if (count := sum(math.prod(len(as_list(axis)) for axis in grid.values()) for *_, grid in grids)) > MAX_VARIANTS:
        raise UserError(f"the grids expand to {count:,} variants, and the limit is {MAX_VARIANTS:,}. Shorten a list.")
    variants: dict[str, Variant] = {}
    for kind, section, grid in grids:
        try:
            for variant in _expand_entry(grid, kind):
                _add(variants, variant)
        except UserError as error:
            raise UserError(f"[[{section}]] {error}") from None
    if repeated := [name for name, count in Counter(v.id for v in variants.values()).items() if count > 1]:
        raise UserError(f"[[models]] two variants are named '{repeated[0]}'. Give one of them another `name`.")
    if any("name" in grid and not _name_is_parameter(grid) for grid in study.models if has_ranges(grid)):
        raise UserError("[[models]] an entry with a range stands for many variants, so it can have no `name`.")
    try:
        expanded = with_members(list(variants.values()), study)
    except UserError as error:
        raise UserError(f"[[models]] {error}") from None
    for variant in expanded if study.log.columns.time is None else ():
        if variant.model().needs_times:
            raise UserError(
                f"{variant.id} learns from the order of events, but this log has no times. "
                "Name a `time` column in log.columns, or remove the model."
            )
    return expanded


def with_members(variants: Sequence[Variant], study: Study, others: Sequence[Variant] = ()) -> list[Variant]:
    """The variants, each derived one with its members, which are among them or among `others`."""
    known = [*variants, *others]
    return [v.with_members(known, study.evaluation.depth) if v.is_derived else v for v in variants]


def _expand_entry(grid: Mapping[str, Any], kind: str) -> list[Variant]:
    """An entry that spells one variant may give it a `name`, which is then its id."""
    if "name" not in grid or _name_is_parameter(grid, kind):
        return list(expand(grid, kind))
    name, expanded = grid["name"], list(expand({key: axis for key, axis in grid.items() if key != "name"}, kind))
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise UserError(f'the name {name!r} is not plain text. Write one such as name = "production".')
    if len(expanded) > 1:
        raise UserError(
            f"the entry named '{name}' stands for {len(expanded)} variants. Give it one value for each key."
        )
    return [replace(expanded[0], id=name, unnamed_id=expanded[0].id)]


def _name_is_parameter(grid: Mapping[str, Any], kind: str = "recommender") -> bool:
    """A user's own model may have a parameter of that name."""
    families = as_list(grid.get("family", []))
    return any("name" in family_class(kind, str(family)).Config.model_fields for family in families)


def _add(variants: dict[str, Variant], variant: Variant) -> None:
    """A variant that several entries spell is fitted once, under its name if one of them gives it a name."""
    key = variant.unnamed_id or variant.id
    if variant.unnamed_id and key in variants and variants[key].params != variant.params:
        key = f"{key} as {variant.id}"  # files of one name, in different folders
    earlier = variants.get(key, variant)
    if earlier.params != variant.params:
        raise UserError(f"two variants would be named {variant.id}. Give one of them a `name`.")
    if earlier.unnamed_id and variant.unnamed_id and earlier.id != variant.id:
        raise UserError(f"'{earlier.id}' and '{variant.id}' are the same variant. Remove one of them.")
    variants[key] = earlier if earlier.unnamed_id else variant


def ids_by_name(variants: Sequence[Variant]) -> dict[str, str]:
    """Each name that means one variant, with its id. An id always means its own variant."""
    counts = Counter(name for variant in variants for name in variant.other_names)
    others = {name: variant.id for variant in variants for name in variant.other_names if counts[name] == 1}
    return others | {variant.id: variant.id for variant in variants}


def variant_id(name: str, variants: Sequence[Variant]) -> str:
    """The id of the variant that a user has named."""
    known = ids_by_name(variants)
    if name in known:
        return known[name]
    if meant := [variant.id for variant in variants if name in variant.other_names]:
        raise UserError(f"'{name}' could mean {' or '.join(meant)}. Write one of those.")
    raise UserError(f"there is no variant '{name}'. {suggest(name, known)}")


def has_ranges(grid: Mapping[str, Any]) -> bool:
    """A table in place of a value is a range, which is searched and not expanded."""
    return any(isinstance(axis, dict) for axis in grid.values())


def axes(grid: Mapping[str, Any]) -> dict[str, Any]:
    """Each key's values. A parameter that is itself a list, such as a blend's `variants`, needs a list of lists."""
    families = [str(name) for name in as_list(grid.get("family", [])) if str(name) in FAMILIES["recommender"]]
    lists = {key for name in families for key in family_class("recommender", name).list_parameters}
    return {
        key: [axis] if key in lists and not all(isinstance(value, list) for value in as_list(axis)) else as_list(axis)
        for key, axis in grid.items()
    }


def expand(grid: Mapping[str, Any], kind: str = "recommender") -> Iterator[Variant]:
    """Every list in a grid is an axis."""
    if "family" not in grid:
        raise UserError('has no family. Add one, such as family = "popular".')
    if empty := [key for key, axis in grid.items() if axis == []]:
        raise UserError(f"{empty[0]} is an empty list. Give it a value, or remove it.")
    for values in product(*axes(grid).values()):
        params = dict(zip(grid, values, strict=True))
        family = str(params.pop("family"))
        yield from (Variant.of(family, keys, kind) for keys in family_class(kind, family).expand(params))


def variants_table(variants: Iterable[Variant]) -> pa.Table:
    rows = [
        {"variant": v.id, "kind": v.kind, "family": v.family, "params": json.dumps(v.params, sort_keys=True)}
        | {"unnamed_id": v.unnamed_id}
        for v in variants
    ]
    columns = ["variant", "kind", "family", "params", "unnamed_id"]
    return pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(columns, pa.string())))


def variants_from(table: pa.Table) -> list[Variant]:
    return [
        Variant(row["variant"], row["kind"], row["family"], json.loads(row["params"]), row.get("unnamed_id"))
        for row in table.to_pylist()
    ]
