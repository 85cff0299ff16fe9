"""HSTU's network: gated attention with no softmax, biased by how far apart two events are in steps and in time."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_pipeline.models.neural.config import SequenceConfig
from recsys_pipeline.models.neural.sasrec import ItemTableNetwork

GAPS = 32  # each twice as long as the one before, from a second to a lifetime


class HstuBlock(nn.Module):
    def __init__(self, config: SequenceConfig) -> None:
        super().__init__()
        width, self.heads, self.length = config.factors, config.heads, config.max_length
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * width, bias=False), nn.SiLU())
        self.by_steps = nn.Parameter(0.02 * torch.randn(config.max_length))
        # Recent events count more from the start. From noise, it takes many epochs to learn that gaps differ at all.
        self.by_gap = nn.Parameter(torch.linspace(1, -2, GAPS))
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.merge = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(width, width))

    def forward(self, states: Tensor, steps: Tensor, gaps: Tensor) -> Tensor:
        gate, query, key, value = self.project(states).unflatten(2, (4, self.heads, -1)).permute(2, 0, 3, 1, 4)
        bias = _look_up(self.by_steps, steps.clamp(min=0)) + _look_up(self.by_gap, gaps)[:, None]
        attention = functional.silu(query @ key.transpose(2, 3) + bias) * ((steps >= 0) / self.length)
        attended, gate = (heads.transpose(1, 2).flatten(2) for heads in (attention @ value, gate))
        return states + self.merge(self.norm(attended) * gate)


def _look_up(values: Tensor, places: Tensor) -> Tensor:
    """As `values[places]`, with gradients that add up in a fixed order."""
    return values.index_select(0, places.flatten()).view(places.shape)


class HstuNetwork(ItemTableNetwork):
    """No position sees a later one, or the time of the event that it predicts."""

    def __init__(self, config: SequenceConfig, n_items: int, negatives: int) -> None:
        super().__init__(config, n_items, negatives)
        self.blocks = nn.ModuleList(HstuBlock(config) for _ in range(config.blocks))
        self.drop, self.norm = nn.Dropout(config.dropout), nn.LayerNorm(config.factors)

    def states(self, items: Tensor, times: Tensor | None = None) -> Tensor:
        assert times is not None
        place = torch.arange(items.shape[1], device=items.device)
        seconds = (times[:, :, None] - times[:, None]).clamp(min=0) / 1e6
        gaps = torch.log2(1 + seconds).long().clamp(max=GAPS - 1)
        states = self.drop(self.embed(items))
        for block in self.blocks:
            states = block(states, place[:, None] - place, gaps)
        return self.norm(states)
