"""SASRec's network, and the table of items that it has in common with its relatives."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_pipeline.models.neural.attention import NextItemNetwork, Transformer
from recsys_pipeline.models.neural.config import SequenceConfig


class ItemTableNetwork(NextItemNetwork):
    """One vector for each item, both to read it and to predict it."""

    def __init__(self, config: SequenceConfig, n_items: int, negatives: int) -> None:
        super().__init__()
        self.negatives = negatives
        self.items = nn.Parameter(0.02 * torch.randn(n_items, config.factors))
        self.bias = nn.Parameter(torch.zeros(n_items))

    def embed(self, items: Tensor) -> Tensor:
        return functional.embedding(items.clamp(min=0), self.items) * self.items.shape[1] ** 0.5

    def logits(self, states: Tensor) -> Tensor:
        return functional.linear(states, self.items, self.bias)

    def loss(self, states: Tensor, following: Tensor) -> Tensor:
        if not (self.negatives and self.training):
            return functional.cross_entropy(self.logits(states), following)
        others = torch.randint(len(self.items), (self.negatives,), device=states.device)
        # With `self.items[...]`, threads would add up a repeated item's gradients in any order, and no seed would hold.
        both, counts = torch.cat([others, following]), [len(others), len(following)]
        other_vectors, right_vectors = functional.embedding(both, self.items).split(counts)
        other_biases, right_biases = self.bias.index_select(0, both).split(counts)
        wrong = functional.linear(states, other_vectors, other_biases)
        right = (states * right_vectors).sum(1) + right_biases
        logits = torch.cat([right[:, None], wrong.masked_fill(others == following[:, None], -torch.inf)], 1)
        return functional.cross_entropy(logits, torch.zeros_like(following))


class SasRecNetwork(ItemTableNetwork):
    def __init__(self, config: SequenceConfig, n_items: int, negatives: int) -> None:
        super().__init__(config, n_items, negatives)
        self.encoder = Transformer(config, config.max_length, config.blocks, config.dropout)

    def states(self, items: Tensor, times: Tensor | None = None) -> Tensor:
        return self.encoder(self.embed(items))
