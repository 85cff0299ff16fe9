"""BERT4Rec's network, and training it to fill in the items that a sequence hides."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_pipeline.arrays import Ints, Mask
from recsys_pipeline.models.neural.attention import Block
from recsys_pipeline.models.neural.config import SequenceConfig
from recsys_pipeline.models.neural.sasrec import ItemTableNetwork
from recsys_pipeline.models.neural.sequences import items_at, validation_slice, window_batches
from recsys_pipeline.models.neural.training import Trained, tensor_for, train_network
from recsys_pipeline.splits.training import Histories


class MaskedNetwork(ItemTableNetwork):
    """Positions count from a sequence's end, so the item to come always has the same one."""

    def __init__(self, config: SequenceConfig, n_items: int, negatives: int) -> None:
        super().__init__(config, n_items, negatives)
        self.hidden_item = nn.Parameter(0.1 * torch.randn(config.factors))
        # Waves tell from the start which places are close. Learnt from noise, that takes many epochs.
        angles = torch.arange(config.max_length + 1)[:, None] * 100 ** -torch.linspace(0, 1, config.factors)
        self.places = nn.Parameter(0.2 * torch.sin(angles + torch.arange(config.factors) * torch.pi / 2))
        self.blocks = nn.ModuleList(Block(config.factors, config.heads, config.dropout) for _ in range(config.blocks))
        self.drop, self.norm = nn.Dropout(config.dropout), nn.LayerNorm(config.factors)

    def hidden_states(self, items: Tensor, hidden: Tensor) -> Tensor:
        """What all other positions say about each hidden one."""
        present = (items >= 0) | hidden
        from_the_end = present.sum(1, keepdim=True) - present.cumsum(1)
        vectors = torch.where(hidden[..., None], self.hidden_item, self.embed(items))
        states = self.drop(vectors + functional.embedding(from_the_end, self.places))
        for block in self.blocks:
            states = block(states, present[:, None, None])
        return self.norm(states[hidden])

    def final_states(self, items: Ints, times: Ints | None = None) -> Tensor:
        rows = functional.pad(tensor_for(self, items), (0, 1), value=-1)
        return self.hidden_states(rows, functional.one_hot((rows >= 0).sum(1), rows.shape[1]).bool())


def train_masked(
    build: Callable[[], MaskedNetwork],
    config: SequenceConfig,
    share: float,
    events: Histories,
    items: Ints,
    threads: int,
) -> Trained[MaskedNetwork]:
    """Hides `share` of the items, and each window's last one, which is the task that a query sets."""

    def windows(rng: np.random.Generator) -> Iterator[Ints]:
        """Each with the event that follows it."""
        for rows in window_batches(events, config.max_length, config.batch_size, rng):
            window, length = np.arange(len(rows)), (rows >= 0).sum(axis=1)
            rows = np.pad(rows, ((0, 0), (0, 1)), constant_values=-1)
            rows[window, length] = rows[window, length - 1] + 1
            yield rows

    def loss(network: MaskedNetwork, rows: Ints, hidden: Mask) -> Tensor:
        rows, hidden = rows[hidden.any(axis=1)], hidden[hidden.any(axis=1)]
        states = network.hidden_states(tensor_for(network, items_at(items, rows)), tensor_for(network, hidden))
        return network.loss(states, tensor_for(network, items[rows[hidden]]))

    def epoch(known: Mask, network: MaskedNetwork, rng: np.random.Generator) -> Iterator[Tensor]:
        for rows in windows(rng):
            rows = np.where(known[rows], rows, -1)
            is_last = rows == rows.max(axis=1, keepdims=True)
            if (hidden := (rows >= 0) & (is_last | (rng.random(rows.shape) < share))).any():
                yield loss(network, rows, hidden)

    def validate(network: MaskedNetwork) -> float:
        batches = ((rows, (rows >= 0) & held[rows]) for rows in windows(np.random.default_rng(0)))
        return sum(float(loss(network, rows, hidden)) * hidden.sum() for rows, hidden in batches if hidden.any())

    held = validation_slice(events.time, config.validation_share, config.seed)
    last = partial(epoch, np.ones_like(held))
    return train_network(
        build, config, partial(epoch, ~held), validate if held.any() else None, last_epoch=last, threads=threads
    )
