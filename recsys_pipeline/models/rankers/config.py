"""The parameters of the torch rankers. This module does not import torch."""

from pydantic import NonNegativeFloat, PositiveInt

from recsys_pipeline.models.neural.config import NeuralConfig, Share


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
