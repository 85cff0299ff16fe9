"""Variants: their ids, their models, and finding one by its name."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, Self

import pyarrow as pa
from pydantic import ValidationError

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.hashing.side_files import side_files_version
from recsys_pipeline.models.core.adjustments import PENALTY, Adjustments, adjusted, adjustments_of, split_params
from recsys_pipeline.models.core.base import Model, Recommender
from recsys_pipeline.models.core.isolation import Isolated
from recsys_pipeline.models.core.user_models import is_users_family, users_code
from recsys_pipeline.models.families.blend import Blend, BlendConfig
from recsys_pipeline.models.registry import FAMILIES, family_class
from recsys_pipeline.study.rules import Rules
from recsys_pipeline.study.section import as_list, explain
from recsys_pipeline.study.study import SIDE_FILES, Study

RULES = set(Rules.model_fields)
UNRULED = " without its rules"  # ends the id of a member whose own lists have them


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
    rules: Rules | None = None  # its own over the study's, once `under` has found that any shape its lists
    top: int = 0  # how many places of a fold's lists they hold for
    files: tuple[str, ...] = ()  # what its model reads beside its code

    @classmethod
    def of(cls, family: str, params: Mapping[str, Any] | None = None, kind: str = "recommender") -> Self:
        """The id names the parameters that differ from the family's defaults, as in `als-alpha=10-factors=64`."""
        model_class = family_class(kind, family)
        params, files = _without_files(family, model_class, params or {})
        keys, adjusting = split_params(model_class, params)
        try:
            with users_code(family):
                config = model_class.Config.model_validate(keys)
            stated = Adjustments.model_validate(adjusting)
        except ValidationError as error:
            raise UserError(f"{family}: {_explain_keys(error, model_class, keys)}") from None
        # A rule that is stated overrides the study's, even with its default.
        adjustments = stated.model_dump(exclude_defaults=True) | stated.model_dump(include=RULES & set(adjusting))
        spelled = config.model_dump(mode="json", exclude_defaults=True, exclude=set(model_class.unspelled_parameters))
        changed = sorted((spelled | adjustments).items())
        name = family if kind == "recommender" else f"{family}_{kind}"
        readable = "-".join([name, *(f"{key}={_spell(family, key, value)}" for key, value in changed)])
        return cls(readable, kind, family, config.model_dump(mode="json") | adjustments, files=files)

    @property
    def is_derived(self) -> bool:
        """Whether it is made from other variants' lists: a blend, or a variant with a popularity penalty."""
        return self.family == "blend" or PENALTY in self.adjustments

    @property
    def version(self) -> str:
        """A hash of all that decides its lists, but for the data."""
        return fingerprint(self.params, self.model().version, *filter(None, [self.rules, self.files_version]))

    @property
    def files_version(self) -> str | None:
        """Of the files that it and its members name. None where they name none."""
        try:
            own = side_files_version(self.files) if self.files else None
        except UserError as error:
            raise UserError(f"[[models]] {self.id}: {error}") from None
        versions = [own, *(member.files_version for member in self.members)]
        return fingerprint(versions) if any(versions) else None

    @property
    def users_families(self) -> list[str]:
        """The user's classes that it and its members are made of."""
        own = [self.family] if is_users_family(self.family) else []
        return own + [family for member in self.members for family in member.users_families]

    @property
    def adjustments(self) -> dict[str, Any]:
        """Those that its entry states."""
        if Adjustments.model_fields.keys().isdisjoint(self.params):  # which spares importing its family
            return {}
        return split_params(family_class(self.kind, self.family), self.params)[1]

    @property
    def own_rules(self) -> dict[str, Any]:
        return {key: value for key, value in self.adjustments.items() if key in RULES}

    def with_members(self, known: Sequence["Variant"], depth: int, users: tuple[str, ...] = ()) -> "Variant":
        """With the variants that it is made from, found among `known`. `users` are those that wait for this one."""
        if not self.is_derived:
            return self
        if self.id in users:
            raise UserError(f"the blend '{self.id}' is made from itself. Take it out of its own `variants`.")
        if self.family == "blend":
            members = [_named_member(name, known) for name in self.params["variants"]]
        else:
            later = {PENALTY, *self.own_rules}
            plain = Variant.of(self.family, {key: value for key, value in self.params.items() if key not in later})
            plain = replace(plain, files=self.files)
            members = [next((v for v in known if (v.family, v.params) == (plain.family, plain.params)), plain)]
        resolved = tuple(member.with_members(known, depth, (*users, self.id)) for member in members)
        return replace(self, members=resolved, depth=depth)

    def under(self, study: Study) -> "Variant":
        """With the rules that hold for it. They apply last, so a derived variant's members go without."""
        if self.kind != "recommender":
            return self
        members = tuple(member._without_rules(study) for member in self.members)
        if not (rules := study.rules.model_copy(update=self.own_rules)).shape_lists:
            if "new_for_days" in self.own_rules:
                raise UserError(f"{self.id}: new_for_days has no effect without new_items. Add that, or remove it.")
            return replace(self, members=members, rules=None, top=0)
        if not rules.new_items:
            rules = Rules(max_per_category=rules.max_per_category)
        return replace(self, members=members, rules=rules, top=study.evaluation.stated_objective.k)

    def _without_rules(self, study: Study) -> "Variant":
        ruled = self.under(study)
        return replace(ruled, id=f"{self.id}{UNRULED}", rules=None, top=0) if ruled.rules else ruled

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
        return adjusted(
            Isolated(model) if is_users_family(self.family) else model, self.family, Adjustments(**adjusting)
        )

    def _blend(self, config: BlendConfig) -> Blend:
        members: list[Any] = [member.model() for member in self.members or self.with_members((), self.depth).members]
        return Blend(config, members, self.depth)


def _without_files(
    family: str, model_class: type[Model[Any]], params: Mapping[str, Any]
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """An entry's keys without `files`, and those files. A user's model may have a parameter of that name instead."""
    keys = {key: value for key, value in params.items() if key != SIDE_FILES}
    if "files" not in keys or "files" in model_class.Config.model_fields:
        return keys, ()
    written = as_list(keys.pop("files"))
    if not (is_users_family(family) or keys.get("encoder")):
        raise UserError(f"{family} reads no file of its own, so `files` has no effect. Keep it to your own models.")
    if not all(isinstance(path, str) and path.strip() for path in written):
        raise UserError(f'{family}: files must be paths, as in files = ["weights.npy"], but it is {written!r}.')
    return keys, tuple(params.get(SIDE_FILES, written))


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


def with_members(variants: Sequence[Variant], study: Study, others: Sequence[Variant] = ()) -> list[Variant]:
    """The variants with their rules, and each derived one with its members, which are among them or `others`."""
    known = [*variants, *others]
    return [variant.with_members(known, study.evaluation.depth).under(study) for variant in variants]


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


def variants_table(variants: Iterable[Variant]) -> pa.Table:
    rows = [
        {"variant": v.id, "kind": v.kind, "family": v.family, "params": json.dumps(v.params, sort_keys=True)}
        | {"unnamed_id": v.unnamed_id, "files": json.dumps(v.files) if v.files else None}
        for v in variants
    ]
    columns = ["variant", "kind", "family", "params", "unnamed_id", "files"]
    return pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(columns, pa.string())))


def variants_from(table: pa.Table) -> list[Variant]:
    return [
        Variant(
            row["variant"],
            row["kind"],
            row["family"],
            json.loads(row["params"]),
            row.get("unnamed_id"),
            files=tuple(json.loads(row.get("files") or "[]")),
        )
        for row in table.to_pylist()
    ]
