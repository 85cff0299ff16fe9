"""The contract of a model family."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats
from recsys_pipeline.hashing.code import library_release, source_version
from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.metrics.targets import Targets
from recsys_pipeline.models.core.devices import Gpu, gpus
from recsys_pipeline.models.kernels.products import Vectors
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training
from recsys_pipeline.study.evaluation import Evaluation
from recsys_pipeline.study.section import Section, Seed

State: TypeAlias = dict[str, NDArray[Any]]
Scores: TypeAlias = Floats | csr_array

NO_OPINION = np.float32(-np.inf)  # such items are left to the popularity fallback


class Config(Section):
    """A family's parameters, each with a sound default."""

    seed: Seed = 0


C = TypeVar("C", bound=Config)


class Size(NamedTuple):
    """Enough about the training data to estimate memory without loading it."""

    users: int
    items: int
    pairs: int
    events: int


class Model(Generic[C]):
    """What the sweep needs to know of any family, before it fits one."""

    Config: ClassVar[type[Config]] = Config
    # Fixed by the family, not by the number of workers, because the rounding of sums depends on it.
    threads: int = 1
    list_parameters: ClassVar[tuple[str, ...]] = ()  # those whose value is a list, which is then no axis of a grid
    unspelled_parameters: ClassVar[tuple[str, ...]] = ()  # those that describe a variant, and so are not in its id
    counts_untrained_items: bool = True  # if not, `memory` is told only of the items that have a positive
    lighter_family: str | None = None  # suggested where this one would not fit in memory

    def __init__(self, config: C) -> None:
        self.config = config

    @classmethod
    def expand(cls, params: dict[str, Any]) -> list[dict[str, Any]]:
        """The variants that one set of parameters stands for."""
        return [params]

    @property
    def runtime(self) -> str:
        """numpy, torch or lightgbm. They never share a process, since the last two each bring their own OpenMP."""
        return "numpy"

    @property
    def needs_times(self) -> bool:
        return False

    @property
    def version(self) -> str:
        """Cached trials are reused only while this stays the same: the class's code, with all that it imports."""
        modules = [base.__module__ for base in type(self).__mro__]
        return fingerprint(source_version(*modules), library_release(self.runtime), self._device)

    @property
    def _device(self) -> str:
        """A GPU rounds differently."""
        return " ".join(sorted({gpu.name for gpu in usable_gpus(self)})) or "cpu"

    @property
    def shares(self) -> Hashable | None:
        """Variants with one key run in one worker, in a row, and reuse work through `Training.shared`."""
        return None

    def memory(self, size: Size) -> int:
        """Peak bytes to fit and score, beyond the training data and one block of scores."""
        return 0

    def state(self) -> State:
        """The arrays to store. A family that stores none is rebuilt by fitting it again."""
        return {}


class Recommender(Model[C], ABC):
    """Scores items for queries. Seen items, ties, the fallback and the top k are not its concern."""

    needs_positives: bool = True  # a query with none then gets the fallback
    uses_fallback: bool = True  # otherwise lists end where the model's opinion does
    uses_weights: bool = True  # whether a positive's weight matters, as `half_life_days` needs
    scores_sparsely: bool = False  # if so, it is given many queries at once even where the catalogue is large
    fit_warnings: tuple[str, ...] = ()  # what the user should know about the last fit

    @abstractmethod
    def fit(self, train: Training) -> None:
        """The same training data and config must give the same model."""

    @abstractmethod
    def score(self, queries: Queries) -> Scores:
        """Queries by catalogue items, higher is better. A query's scores must not depend on the other queries.

        A sparse array has no opinion where it stores nothing.
        """

    def dot_product_vectors(self, queries: Queries) -> Vectors | None:
        """Where `score` is their dot product, a large catalogue's lists are made from these, which is much quicker."""
        return None

    def __init_subclass__(cls, **options: Any) -> None:
        """Vectors that a class inherits say nothing of scores that it has changed."""
        super().__init_subclass__(**options)
        if "score" in vars(cls) and "dot_product_vectors" not in vars(cls):
            cls.dot_product_vectors = Recommender.dot_product_vectors  # type: ignore[method-assign]

    def restore(self, train: Training, state: State) -> None:
        self.fit(train)

    def diagnose(self, queries: Queries, targets: Targets, evaluation: Evaluation) -> dict[str, pa.Table]:
        """Tables that explain a fitted model's misses. It runs after the lists are stored, on known queries."""
        return {}


def usable_gpus(model: Model[Any]) -> tuple[Gpu, ...]:
    """Only torch is given one."""
    return gpus() if model.runtime == "torch" and getattr(model.config, "device", "auto") != "cpu" else ()
