"""Causal self-attention, and training a network to predict each next item of a sequence."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_pipeline.arrays import Ints, Mask
from recsys_pipeline.models.neural.config import SequenceConfig
from recsys_pipeline.models.neural.sequences import items_at, validation_slice, window_batches
from recsys_pipeline.models.neural.training import Trained, tensor_for, train_network
from recsys_pipeline.splits.training import Histories


class Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.drop = heads, nn.Dropout(dropout)
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, states: Tensor, visible: Tensor | None = None) -> Tensor:
        """Each position sees those that `visible` marks, or without it the earlier ones."""
        query, key, value = self.project(states).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, visible, is_causal=visible is None)
        states = states + self.drop(self.merge(attended.transpose(1, 2).flatten(2)))
        return states + self.drop(self.feed(states))


class Transformer(nn.Module):
    """No position sees a later one, so padding at the end changes nothing before it."""

    def __init__(self, config: SequenceConfig, length: int, blocks: int, dropout: float) -> None:
        super().__init__()
        self.places = nn.Parameter(0.02 * torch.randn(length, config.factors))
        layers = [Block(config.factors, config.heads, dropout) for _ in range(blocks)]
        self.layers = nn.Sequential(nn.Dropout(dropout), *layers, nn.LayerNorm(config.factors))

    def forward(self, vectors: Tensor) -> Tensor:
        return self.layers(vectors + self.places[: vectors.shape[1]])


class NextItemNetwork(nn.Module):
    def states(self, items: Tensor, times: Tensor | None = None) -> Tensor:
        """For rows of items, with -1 after their ends, what is known after each. Few networks read the times."""
        raise NotImplementedError

    def loss(self, states: Tensor, following: Tensor) -> Tensor:
        raise NotImplementedError

    def final_states(self, items: Ints, times: Ints | None = None) -> Tensor:
        rows = tensor_for(self, items)
        states = self.states(rows, None if times is None else tensor_for(self, times))
        return states[torch.arange(len(rows)), (rows >= 0).sum(1) - 1]


def train_next_item(
    build: Callable[[], NextItemNetwork], config: SequenceConfig, events: Histories, items: Ints, threads: int
) -> Trained[NextItemNetwork]:
    """`items` numbers each event's item as the network does."""

    def losses(wanted: Mask, network: NextItemNetwork, rng: np.random.Generator) -> Iterator[tuple[Tensor, int]]:
        for rows in window_batches(events, config.max_length, config.batch_size, rng):
            counted = (rows >= 0) & wanted[rows + 1]
            rows, counted = rows[counted.any(axis=1)], counted[counted.any(axis=1)]
            if len(rows):
                inputs = (tensor_for(network, values) for values in (items_at(items, rows), events.time[rows]))
                states = network.states(*inputs)[tensor_for(network, counted)]
                yield network.loss(states, tensor_for(network, items[rows[counted] + 1])), len(states)

    def epoch(wanted: Mask, network: NextItemNetwork, rng: np.random.Generator) -> Iterator[Tensor]:
        return (loss for loss, _ in losses(wanted, network, rng))

    def validate(network: NextItemNetwork) -> float:
        return sum(float(loss) * count for loss, count in losses(held, network, np.random.default_rng(0)))

    held = validation_slice(events.time, config.validation_share, config.seed)
    last = partial(epoch, np.ones_like(held))
    return train_network(
        build, config, partial(epoch, ~held), validate if held.any() else None, last_epoch=last, threads=threads
    )
