"""The two-tower recommender's network, and its training."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.models.neural.config import TwoTowerConfig
from recsys_pipeline.models.neural.sequences import items_at, last_events, validation_slice
from recsys_pipeline.models.neural.training import (
    Trained,
    shuffled_batches,
    tensor_for,
    train_network,
)
from recsys_pipeline.splits.training import Histories


class Towers(nn.Module):
    """The query's tower reads its items, not its id, so it serves new users and sessions too."""

    content: Tensor

    def __init__(self, config: TwoTowerConfig, content: Floats) -> None:
        super().__init__()
        n_items, width = len(content), config.factors
        self.register_buffer("content", torch.tensor(content), persistent=False)
        self.temperature = config.temperature
        self.liked, self.items = (nn.Parameter(0.05 * torch.randn(n_items, width)) for _ in range(2))
        self.from_content = nn.Parameter(0.05 * torch.randn(content.shape[1], width))
        self.anyone = nn.Parameter(0.1 * torch.randn(width))
        self.deep = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width, bias=False))

    def query_tower(self, items: Tensor) -> Tensor:
        weights = (items >= 0) / (items >= 0).sum(1, keepdim=True).clamp(min=1)
        pooled = functional.embedding_bag(items.clamp(min=0), self.liked, per_sample_weights=weights, mode="sum")
        return functional.normalize(self.anyone + pooled + self.deep(pooled)) / self.temperature

    def item_tower(self, items: Tensor) -> Tensor:
        return functional.normalize(self.items[items] + self.content[items] @ self.from_content)


def train_towers(build: Callable[[], Towers], config: TwoTowerConfig, events: Histories) -> Trained[Towers]:
    """In-batch softmax: each positive, given its owner's nearest other items, against the batch's other positives."""
    item, held = events.column("item"), validation_slice(events.time, config.validation_share, config.seed)
    log_frequency = np.log(np.bincount(item)[item] / len(item))
    start, end = events.offsets[events.owner], events.offsets[events.owner + 1]

    def losses(rows: Ints, network: Towers, rng: np.random.Generator, unseen: bool = False) -> Iterator[Tensor]:
        for batch in shuffled_batches(rows, config.batch_size, rng):
            around = np.minimum(end[batch], np.maximum(batch, start[batch] + config.max_length) + 1)
            near = last_events(start[batch], around, config.max_length + 1)
            near[(near == batch[:, None]) | (held[near] & unseen)] = -1
            queries = network.query_tower(tensor_for(network, items_at(item, near)))
            wanted = tensor_for(network, item[batch])
            logits = queries @ network.item_tower(wanted).T
            if config.logq:
                logits = logits - tensor_for(network, log_frequency[batch])
            diagonal = torch.arange(len(batch), device=wanted.device)
            twins = (wanted == wanted[:, None]) & (diagonal != diagonal[:, None])  # the same item is no negative
            yield functional.cross_entropy(logits.masked_fill(twins, -torch.inf), diagonal)

    def validate(network: Towers) -> float:
        return float(sum(losses(np.flatnonzero(held), network, np.random.default_rng(0))))

    epoch, last = partial(losses, np.flatnonzero(~held), unseen=True), partial(losses, np.arange(len(item)))
    return train_network(build, config, epoch, validate if held.any() else None, last_epoch=last)
