"""SASRec's network."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_pipeline.models.neural.attention import NextItemNetwork, Transformer
from recsys_pipeline.models.neural.config import SequenceConfig


class SasRecNetwork(NextItemNetwork):
    def __init__(self, config: SequenceConfig, n_items: int, negatives: int) -> None:
        super().__init__()
        self.negatives = negatives
        self.items = nn.Parameter(0.02 * torch.randn(n_items, config.factors))
        self.bias = nn.Parameter(torch.zeros(n_items))
        self.encoder = Transformer(config, config.max_length, config.blocks, config.dropout)

    def states(self, items: Tensor) -> Tensor:
        return self.encoder(functional.embedding(items.clamp(min=0), self.items) * self.items.shape[1] ** 0.5)

    def logits(self, states: Tensor) -> Tensor:
        return functional.linear(states, self.items, self.bias)

    def loss(self, states: Tensor, following: Tensor) -> Tensor:
        if not (self.negatives and self.training):
            return functional.cross_entropy(self.logits(states), following)
        others = torch.randint(len(self.items), (self.negatives,), device=states.device)
        wrong = functional.linear(states, self.items[others], self.bias[others])
        right = (states * self.items[following]).sum(1) + self.bias[following]
        logits = torch.cat([right[:, None], wrong.masked_fill(others == following[:, None], -torch.inf)], 1)
        return functional.cross_entropy(logits, torch.zeros_like(following))
