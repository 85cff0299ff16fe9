"""The parameters of the training loop and of the networks. This module does not import torch."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from recsys_pipeline.models.core.base import Config
from recsys_pipeline.models.core.content_vectors import ContentConfig

Share = Annotated[float, Field(ge=0, lt=1)]


class NeuralConfig(Config):
    """A family declares a key again to give it another default."""

    epochs: PositiveInt = 20  # at most
    batch_size: PositiveInt = 1024
    learning_rate: PositiveFloat = 0.003
    weight_decay: NonNegativeFloat = 0.0  # decoupled, as in AdamW
    validation_share: Share = 0.1  # the end of training that decides when to stop; 0 runs all epochs
    patience: PositiveInt = 3  # epochs without a better validation loss
    device: Literal["auto", "cpu", "cuda"] = "auto"


class SequenceConfig(NeuralConfig):
    """`batch_size` counts events. All epochs run by default, since lists go on improving after the loss stops."""

    validation_share: Share = 0.0
    factors: PositiveInt = 64
    blocks: PositiveInt = 2
    heads: PositiveInt = 2
    max_length: PositiveInt = 50
    dropout: Share = 0.2

    @model_validator(mode="after")
    def _heads_share_the_factors(self) -> Self:
        if self.factors % self.heads:
            raise ValueError("factors must be a multiple of heads.")
        return self


class TwoTowerConfig(NeuralConfig, ContentConfig):
    batch_size: PositiveInt = 512
    learning_rate: PositiveFloat = 0.01
    factors: PositiveInt = 32
    temperature: PositiveFloat = 0.15
    logq: bool = True  # without it, in-batch negatives punish popular items
    content: bool = False  # add item content to the item tower
    max_length: PositiveInt = 50
