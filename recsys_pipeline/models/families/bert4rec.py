"""BERT4Rec (Sun et al., 2019): attention in both directions, trained to fill in hidden items."""

from typing import TYPE_CHECKING, Any

from pydantic import Field, PositiveInt

from recsys_pipeline.models.core.interests import training_sequences
from recsys_pipeline.models.families.sasrec import SasRec, SasRecConfig
from recsys_pipeline.models.neural.config import Share
from recsys_pipeline.splits.training import Training

if TYPE_CHECKING:
    from recsys_pipeline.models.neural.training import Trained


class Bert4RecConfig(SasRecConfig):
    epochs: PositiveInt = 60  # each learns from the hidden items alone
    dropout: Share = 0.1
    mask_share: float = Field(0.3, gt=0, lt=1)


class Bert4Rec(SasRec):
    Config = Bert4RecConfig
    config: Bert4RecConfig

    def build(self) -> Any:
        from recsys_pipeline.models.neural.masked import MaskedNetwork

        return MaskedNetwork(self.config, len(self._items), self._negatives(len(self._items)))

    def train(self, train: Training) -> "Trained[Any]":
        from recsys_pipeline.models.neural.masked import train_masked

        events = training_sequences(train)
        items = self._number[events.column("item")]
        return train_masked(self.build, self.config, self.config.mask_share, events, items, self.threads)
