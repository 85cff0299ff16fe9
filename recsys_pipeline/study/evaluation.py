"""The section that says what to measure, and which measure picks the winner."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, PositiveInt, ValidationInfo, field_validator, model_validator

from recsys_pipeline.study.own_metrics import TAKEN, check_places, metric_name
from recsys_pipeline.study.section import Duration, Names, Section, Seed, as_list, one_of

HitMetric = Annotated[str, one_of("hit metric")]
ImpressionView = Literal["ips", "snips", "direct", "dr"]
TestKind = Literal["logged", "random", "dense"]

DEFAULT_K = (3, 5, 10)
DEFAULT_IQR_COEFS = (-1.0, -0.75, -0.5, -0.25, 0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 5.0, 10.0, 20.0, 50.0)
USUAL_IQR_COEF = 1.5  # where one debiased view must stand for all
HEDGED_METRIC = "hedged_ndcg"
MIN_DEPTH = 50
MAX_K = 1000

Cutoff = Annotated[int, Field(ge=1, le=MAX_K)]
Numbers = Annotated[tuple[float, ...], BeforeValidator(as_list), Field(max_length=200)]


class Objective(Section):
    metric: HitMetric = "ndcg"
    k: Cutoff = 10
    iqr_coef: float | None = None
    test: TestKind | None = None  # default: the first of logged, random and dense that the fold has
    view: Literal["full", "iqr", ImpressionView] | None = None  # default: iqr with a coefficient, and else full

    @model_validator(mode="before")
    @classmethod
    def _estimates_a_precision(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and keys.get("view") in get_args(ImpressionView):
            return {"metric": "precision"} | keys
        return keys

    @model_validator(mode="after")
    def _suits_its_view(self) -> Self:
        if self.view and (self.view == "iqr") != (self.iqr_coef is not None):
            raise ValueError('iqr_coef goes with view = "iqr", and with no other. Add it, or remove one of the two.')
        if self.is_of_impressions and (self.metric != "precision" or self.test not in (None, "logged")):
            raise ValueError(
                f"{self.view} estimates the rate of positives in the top k, which is precision on the logged test. "
                "Remove `metric` and `test`."
            )
        return self

    @property
    def is_of_impressions(self) -> bool:
        return self.view in get_args(ImpressionView)

    @property
    def on_full_test(self) -> Self:
        """The same without any allowance for popularity or exposure."""
        return self.unhedged.model_copy(update={"iqr_coef": None, "view": None})

    @property
    def debiased(self) -> Self:
        """The plain metric, at the objective's coefficient or else the usual one."""
        coef = USUAL_IQR_COEF if self.iqr_coef is None else self.iqr_coef
        return self.on_full_test.model_copy(update={"iqr_coef": coef})

    @property
    def is_hedged(self) -> bool:
        return self.metric == HEDGED_METRIC

    @property
    def unhedged(self) -> Self:
        return self.model_copy(update={"metric": "ndcg"}) if self.is_hedged else self

    @property
    def is_plain(self) -> bool:
        return not (self.is_hedged or self.is_of_impressions) and self.iqr_coef is None

    def __str__(self) -> str:
        view = "full test" if self.iqr_coef is None else f"debiased at {self.iqr_coef:g}"
        if self.is_of_impressions:
            view = f"by {self.view} on impressions"
        elif self.is_hedged and self.iqr_coef is None:
            view = ""  # "full test" would suggest plain ndcg
        parts = [f"{self.metric}@{self.k}", view, self.test and f"{self.test} test"]
        return ", ".join(filter(None, parts))


DEFAULT_OBJECTIVE = Objective(metric=HEDGED_METRIC)


def _table_or_aligned(value: object, info: ValidationInfo) -> object:
    if isinstance(value, str) and value != "aligned":
        raise ValueError('write a table, such as { metric = "ndcg", k = 10, iqr_coef = 1.5 }, or "aligned".')
    return Objective.model_validate(value, context=info.context) if isinstance(value, dict) else value


class Evaluation(Section):
    k: Annotated[tuple[Cutoff, ...], BeforeValidator(as_list), Field(min_length=1, max_length=50)] = DEFAULT_K
    iqr_coefs: Numbers = DEFAULT_IQR_COEFS
    min_values: Numbers = ()
    strata: str | None = None
    horizons: Annotated[tuple[Duration, ...], BeforeValidator(as_list), Field(max_length=50)] = ()
    beam_widths: Annotated[tuple[PositiveInt, ...], BeforeValidator(as_list), Field(max_length=50)] = (10, 50, 200)
    intersection: str | None = None  # the variant whose lists the metric of that name compares with
    sample_seed: Seed = 0
    metrics: Names = ()  # the user's own, each as module:Class
    objective: Annotated[Objective | Literal["aligned"], BeforeValidator(_table_or_aligned)] = DEFAULT_OBJECTIVE

    @field_validator("metrics")
    @classmethod
    def _have_names_of_their_own(cls, places: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        check_places(places, (info.context or {}).get("choices", {}).get(TAKEN, ()))
        return places

    @property
    def own_metrics(self) -> dict[str, str]:
        """`metrics`, by their names."""
        return {metric_name(place): place for place in self.metrics}

    @property
    def stated_objective(self) -> Objective:
        """The objective before any alignment with online results."""
        return DEFAULT_OBJECTIVE if self.objective == "aligned" else self.objective

    @property
    def all_k(self) -> tuple[int, ...]:
        return tuple(sorted({*self.k, self.stated_objective.k}))

    @property
    def all_iqr_coefs(self) -> tuple[float, ...]:
        stated = self.stated_objective.iqr_coef
        return tuple(sorted({*self.iqr_coefs, *([] if stated is None else [stated])}))

    @property
    def depth(self) -> int:
        """How long lists are. `pauc` reads below rank k, down to the k-th miss."""
        return max(MIN_DEPTH, 2 * max(self.all_k))
