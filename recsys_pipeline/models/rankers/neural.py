"""The rankers in torch. Their networks are imported only when one is fitted."""

from typing import ClassVar, TypeVar

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.models.core.base import State
from recsys_pipeline.models.rankers.base import Ranker
from recsys_pipeline.models.rankers.config import DcnV2Config, MmoeConfig, RankerConfig
from recsys_pipeline.models.rankers.features import Features

C = TypeVar("C", bound=RankerConfig)


class NeuralRanker(Ranker[C]):
    Config = RankerConfig
    runtime = "torch"
    architecture: ClassVar[str]

    def fit(self, features: Features) -> None:
        from recsys_pipeline.models.rankers import networks
        from recsys_pipeline.models.rankers.training import train_ranker

        network = getattr(networks, self.architecture)
        self.network = train_ranker(lambda: network(self.config, features), self.config, features).network

    def predict(self, features: Features, rows: Ints) -> Floats:
        return self.network.chances(rows)[:, 0]

    def state(self) -> State:
        from recsys_pipeline.models.neural.training import network_state

        return network_state(self.network)


class TwoTowerRanker(NeuralRanker[RankerConfig]):
    architecture = "TwoTowerNetwork"


class DcnV2(NeuralRanker[DcnV2Config]):
    Config = DcnV2Config
    architecture = "DcnV2Network"


class Din(NeuralRanker[RankerConfig]):
    architecture = "DinNetwork"


class Mmoe(NeuralRanker[MmoeConfig]):
    Config = MmoeConfig
    architecture = "MmoeNetwork"
