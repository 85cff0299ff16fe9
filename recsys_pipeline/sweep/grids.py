"""Expanding the grids of a study to its variants."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

from recsys_pipeline.errors import UserError
from recsys_pipeline.models.registry import FAMILIES, family_class
from recsys_pipeline.study.rules import Rules
from recsys_pipeline.study.section import as_list
from recsys_pipeline.study.study import SIDE_FILES, Study
from recsys_pipeline.sweep.named import model_grids
from recsys_pipeline.sweep.variants import Variant, with_members

MAX_VARIANTS = 10_000


def study_variants(study: Study) -> list[Variant]:
    """Every variant of the study's grids, once. With no models and no rankers, the built-in sweep."""
    grids = [("recommender", "models", grid) for grid in model_grids(study) if not has_ranges(grid)]
    grids += [("ranker", "rankers", grid) for grid in study.rankers]
    if (count := sum(_size(grid) for *_, grid in grids)) > MAX_VARIANTS:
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
    if any("name" in grid and not _is_parameter("name", grid) for grid in study.models if has_ranges(grid)):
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
    for variant in expanded:
        _check_rules(variant, study)
        if variant.adjustments.get("by_session") and not study.split.asks_by_session:
            raise UserError(
                f"[[models]] {variant.id}: by_session needs queries that are sessions. "
                'Set split.protocol to "item-page" or "next-purchase", or remove it.'
            )
    return expanded


def _size(grid: Mapping[str, Any]) -> int:
    return math.prod(len(as_list(axis)) for key, axis in grid.items() if key not in ("files", SIDE_FILES))


def _check_rules(variant: Variant, study: Study) -> None:
    rules, where = variant.rules or Rules(), f"[[models]] {variant.id}" if variant.own_rules else "[rules]"
    if rules.max_per_category and not (study.items and study.items.columns.categories):
        raise UserError(f"{where}: max_per_category needs categories. Name their column in items.columns.categories.")
    if rules.new_items and not study.log.columns.time:
        raise UserError(f"{where}: new_items needs to know when items first appear. Name a `time` in log.columns.")


def _expand_entry(grid: Mapping[str, Any], kind: str) -> list[Variant]:
    """An entry that spells one variant may give it a `name`, which is then its id."""
    if "name" not in grid or _is_parameter("name", grid, kind):
        return list(expand(grid, kind))
    name, expanded = grid["name"], list(expand({key: axis for key, axis in grid.items() if key != "name"}, kind))
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise UserError(f'the name {name!r} is not plain text. Write one such as name = "production".')
    if len(expanded) > 1:
        raise UserError(
            f"the entry named '{name}' stands for {len(expanded)} variants. Give it one value for each key."
        )
    return [replace(expanded[0], id=name, unnamed_id=expanded[0].id)]


def _is_parameter(key: str, grid: Mapping[str, Any], kind: str = "recommender") -> bool:
    """A user's own model may have a parameter of that name."""
    families = as_list(grid.get("family", []))
    return any(key in family_class(kind, str(family)).Config.model_fields for family in families)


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
    files = tuple(dict.fromkeys([*earlier.files, *variant.files]))
    variants[key] = replace(earlier if earlier.unnamed_id else variant, files=files)


def has_ranges(grid: Mapping[str, Any]) -> bool:
    """A table in place of a value is a range, which is searched and not expanded."""
    return any(isinstance(axis, dict) for axis in grid.values())


def axes(grid: Mapping[str, Any]) -> dict[str, Any]:
    """Each key's values. A parameter that is itself a list, such as a blend's `variants`, needs a list of lists."""
    families = [str(name) for name in as_list(grid.get("family", [])) if str(name) in FAMILIES["recommender"]]
    lists = {key for name in families for key in family_class("recommender", name).list_parameters}
    found = {
        key: [axis] if key in lists and not all(isinstance(value, list) for value in as_list(axis)) else as_list(axis)
        for key, axis in grid.items()
    }
    whole = [SIDE_FILES] if "files" not in grid or _is_parameter("files", grid) else [SIDE_FILES, "files"]
    return found | {key: [grid[key]] for key in whole if key in grid}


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
