"""The rankers in torch. Their networks are imported only when one is fitted."""

from typing import ClassVar, TypeVar

from pydantic import NonNegativeFloat, PositiveInt

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.models.base import State
from recsys_pipeline.models.neural.config import NeuralConfig, Share
from recsys_pipeline.models.rankers.base import Ranker
from recsys_pipeline.models.rankers.features import Features


class RankerConfig(NeuralConfig):
    patience: PositiveInt = 2
    weight_decay: NonNegativeFloat = 0.01
    factors: PositiveInt = 8  # of each field's embedding
    hidden: PositiveInt = 64
    id_dropout: Share = 0.5  # how often training hides a field with very many values, as if it were new


class DcnV2Config(RankerConfig):
    cross_layers: PositiveInt = 2


class MmoeConfig(RankerConfig):
    experts: PositiveInt = 4


C = TypeVar("C", bound=RankerConfig)


class NeuralRanker(Ranker[C]):
    Config = RankerConfig
    runtime = "torch"
    architecture: ClassVar[str]

    def fit(self, features: Features) -> None:
        from recsys_pipeline.models.neural import rankers
        from recsys_pipeline.models.neural.impressions import train_ranker

        network = getattr(rankers, self.architecture)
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
