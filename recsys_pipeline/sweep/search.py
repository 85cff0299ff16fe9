"""Searching ranges of parameters. The same seed proposes the same variants, so cached trials resume a search."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from pydantic import ValidationError, model_validator

from recsys_pipeline.errors import UserError
from recsys_pipeline.study.section import Section, as_list, explain
from recsys_pipeline.study.study import Study
from recsys_pipeline.study.verdict import Search
from recsys_pipeline.sweep.grids import axes, has_ranges, study_variants
from recsys_pipeline.sweep.variants import Variant, with_members

BATCH = 6  # proposed at once, whatever the number of workers, so that workers never change a result
REPEATS = 5  # a small space runs out of new points: stop after this many proposals for each trial


class Range(Section):
    """Whole numbers if both ends are."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be under high, and above 0 with log = true.")
        return self


def space_of(grid: Mapping[str, Any]) -> dict[str, Range | list[Any]]:
    """Each key's range or choices. Both ends of every range must make a valid variant."""
    try:
        space = {key: Range(**axis) if isinstance(axis, dict) else axes(grid)[key] for key, axis in grid.items()}
    except ValidationError as error:
        raise UserError(f"[[models]] a range: {explain(error)}") from None
    if "family" not in space or [] in space.values():
        raise UserError("[[models]] an entry with a range needs a family, and no empty list.")
    _extremes(space)
    return space


def _extremes(space: Mapping[str, Range | list[Any]]) -> list[Variant]:
    """For each family that it offers, the variants at the low and at the high end of all ranges."""
    families = space["family"]
    return [
        _variant({key: getattr(axis, end) if isinstance(axis, Range) else axis[0] for key, axis in choices.items()})
        for choices in ({**space, "family": [family]} for family in as_list(families))
        for end in ("low", "high")
    ]


def model_versions(study: Study) -> dict[str, str]:
    """A hash of the parameters, code and input of each variant, and of each family that a search may draw."""
    variants = study_variants(study)
    for grid in filter(has_ranges, study.models):
        variants += with_members(_extremes(space_of(grid)), study, variants)
    return {variant.id: variant.version for variant in variants}


def search_grid(
    grid: Mapping[str, Any], settings: Search, values_of: Callable[[Sequence[Variant]], Mapping[str, float]]
) -> Iterator[tuple[Variant, float | None]]:
    """Each distinct variant that was tried, with its value. `values_of` leaves out those that fail."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    samplers = optuna.samplers
    tpe = settings.method == "tpe"
    sampler = samplers.TPESampler(seed=settings.seed) if tpe else samplers.RandomSampler(settings.seed)
    study, space = optuna.create_study(direction="maximize", sampler=sampler), space_of(grid)
    tried: dict[str, float | None] = {}
    while len(tried) < settings.trials and len(study.trials) < REPEATS * settings.trials:
        asked = [study.ask() for _ in range(min(BATCH, settings.trials - len(tried)))]
        proposed = [_variant({key: _draw(trial, key, axis) for key, axis in space.items()}) for trial in asked]
        new = list({variant.id: variant for variant in proposed if variant.id not in tried}.values())
        values = values_of(new) if new else {}
        for variant in new:
            tried[variant.id] = values.get(variant.id)
            yield variant, tried[variant.id]
        for trial, variant in zip(asked, proposed, strict=True):
            failed = tried[variant.id] is None
            study.tell(trial, tried[variant.id], optuna.trial.TrialState.FAIL if failed else None)


def _draw(trial: Any, key: str, axis: Range | list[Any]) -> Any:
    if not isinstance(axis, Range):
        return axis[trial.suggest_categorical(key, range(len(axis)))]  # a choice may be a list, which Optuna refuses
    if isinstance(axis.low, int) and isinstance(axis.high, int):
        return trial.suggest_int(key, axis.low, axis.high, log=axis.log)
    rounded = float(f"{trial.suggest_float(key, axis.low, axis.high, log=axis.log):.4g}")  # for a readable id
    return min(max(rounded, axis.low), axis.high)


def _variant(params: dict[str, Any]) -> Variant:
    return Variant.of(str(params.pop("family")), params)
