"""What the torch rankers share: embedding the features, and training on labels."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor, nn
from torch.nn import functional

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.models.neural.sequences import validation_slice
from recsys_pipeline.models.neural.training import Trained, scoring, shuffled_batches, tensor_for, train_network
from recsys_pipeline.models.rankers.config import RankerConfig
from recsys_pipeline.models.rankers.features import Features

MANY_VALUES = 500
PREDICTED_AT_ONCE = 8192


class ImpressionNetwork(nn.Module):
    """A subclass's `forward` takes rows of the features, and gives each label's log-odds above the usual."""

    def __init__(self, config: RankerConfig, features: Features) -> None:
        super().__init__()
        self.config, self.features = config, features
        self.embeddings = nn.Parameter(0.03 * torch.randn(int(features.codes.max()) + 1, config.factors))
        self.usual = nn.Parameter(
            torch.tensor(logit(features.labels[features.train].mean(0).clip(1e-4, 1 - 1e-4))).float()
        )
        has_many_values = np.array([codes.max() > MANY_VALUES for codes in features.fields.values()])
        self._hidden_share = config.id_dropout * has_many_values
        self.width = len(features.fields) * config.factors + len(features.statistics)

    def embed(self, rows: Ints) -> Tensor:
        """Rows by fields by factors."""
        codes = tensor_for(self, self.features.codes[rows])
        if self.training:
            hidden = torch.rand(codes.shape, device=codes.device) < tensor_for(self, self._hidden_share)
            codes = torch.where(hidden, tensor_for(self, self.features.unseen), codes)
        return functional.embedding(codes, self.embeddings)

    def inputs(self, rows: Ints) -> Tensor:
        return torch.cat([self.embed(rows).flatten(1), tensor_for(self, self.features.dense[rows])], 1)

    def logits(self, rows: Ints) -> Tensor:
        above_usual = self(rows)
        return above_usual + self.usual[: above_usual.shape[1]]

    def losses(self, rows: Ints) -> Tensor:
        """The mean for each label that the network predicts."""
        logits = self.logits(rows)
        labels = tensor_for(self, self.features.labels[rows, : logits.shape[1]]).float()
        return functional.binary_cross_entropy_with_logits(logits, labels, reduction="none").mean(0)

    def chances(self, rows: Ints) -> Floats:
        with scoring():
            blocks = np.array_split(rows, len(rows) // PREDICTED_AT_ONCE + 1)
            return torch.cat([self.logits(block) for block in blocks]).double().sigmoid().cpu().numpy()


def train_ranker(
    build: Callable[[], ImpressionNetwork], config: RankerConfig, features: Features
) -> Trained[ImpressionNetwork]:
    rows = features.train
    held = validation_slice(features.time[rows], config.validation_share, config.seed)

    def epoch(part: Ints, network: ImpressionNetwork, rng: np.random.Generator) -> Iterator[Tensor]:
        return (network.losses(batch).sum() for batch in shuffled_batches(part, config.batch_size, rng))

    def validate(network: ImpressionNetwork) -> float:
        blocks = np.array_split(rows[held], held.sum() // PREDICTED_AT_ONCE + 1)
        return sum(float(network.losses(block)[0]) for block in blocks)

    last = partial(epoch, rows)
    return train_network(build, config, partial(epoch, rows[~held]), validate if held.any() else None, last_epoch=last)
