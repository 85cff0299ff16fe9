"""The architectures of the torch rankers."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from recsys_pipeline.arrays import Ints
from recsys_pipeline.models.neural.training import tensor_for
from recsys_pipeline.models.rankers.config import DcnV2Config, MmoeConfig, RankerConfig
from recsys_pipeline.models.rankers.features import Features
from recsys_pipeline.models.rankers.training import ImpressionNetwork


def perceptron(*widths: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class TwoTowerNetwork(ImpressionNetwork):
    """The user and the context meet the item only in a dot product, so no statistic of a pair is used."""

    def __init__(self, config: RankerConfig, features: Features) -> None:
        super().__init__(config, features)
        columns = [*(name for name in features.fields for _ in range(config.factors)), *features.statistics]
        self.sides = [
            [at for at, name in enumerate(columns) if name.startswith(side)] for side in (("user", "context"), "item")
        ]
        self.towers = nn.ModuleList(perceptron(len(side), config.hidden, 2 * config.factors + 1) for side in self.sides)

    def forward(self, rows: Ints) -> Tensor:
        inputs = self.inputs(rows)
        user, item = (tower(inputs[:, side]) for tower, side in zip(self.towers, self.sides, strict=True))
        return (user[:, 1:] * item[:, 1:]).sum(1, keepdim=True) + user[:, :1] + item[:, :1]


class DcnV2Network(ImpressionNetwork):
    """DCN-v2 (Wang et al., 2021): layers x0 * (W x + b) + x, beside a deep network."""

    def __init__(self, config: DcnV2Config, features: Features) -> None:
        super().__init__(config, features)
        self.crosses = nn.ModuleList(nn.Linear(self.width, self.width) for _ in range(config.cross_layers))
        self.deep = perceptron(self.width, config.hidden, config.hidden)
        self.head = nn.Linear(self.width + config.hidden, 1)

    def forward(self, rows: Ints) -> Tensor:
        crossed = first = self.inputs(rows)
        for layer in self.crosses:
            crossed = first * layer(crossed) + crossed
        return self.head(torch.cat([crossed, self.deep(first).relu()], 1))


class DinNetwork(ImpressionNetwork):
    """DIN (Zhou et al., 2018): the candidate weighs each of the user's earlier positives, with no softmax."""

    def __init__(self, config: RankerConfig, features: Features) -> None:
        super().__init__(config, features)
        self.item_fields = [at for at, name in enumerate(features.fields) if name.startswith("item")]
        self.activation = perceptron(4 * config.factors, config.hidden // 2 + 1, 1)
        self.head = perceptron(self.width + 2 * config.factors, config.hidden, config.hidden, 1)

    def forward(self, rows: Ints) -> Tensor:
        place, earlier = self.features.history(rows)
        candidate, liked = (self.embed(part)[:, self.item_fields].sum(1) for part in (rows, earlier))
        owner = tensor_for(self, place)
        beside = candidate[owner]
        weights = 1 + self.activation(torch.cat([liked, beside, liked - beside, liked * beside], 1))
        interest = torch.zeros_like(candidate).index_add(0, owner, weights * liked)
        interest = interest / torch.bincount(owner, minlength=len(rows)).clamp(min=1).sqrt()[:, None]
        return self.head(torch.cat([self.inputs(rows), interest, interest * candidate], 1))


class MmoeNetwork(ImpressionNetwork):
    """MMoE (Ma et al., 2018): shared experts, and for each label a gate over them and a tower."""

    def __init__(self, config: MmoeConfig, features: Features) -> None:
        super().__init__(config, features)
        labels, hidden = range(features.labels.shape[1]), config.hidden
        self.experts = nn.ModuleList(perceptron(self.width, hidden, hidden) for _ in range(config.experts))
        self.gates = nn.ModuleList(nn.Linear(self.width, config.experts) for _ in labels)
        self.towers = nn.ModuleList(perceptron(hidden, hidden // 2 + 1, 1) for _ in labels)

    def forward(self, rows: Ints) -> Tensor:
        inputs = self.inputs(rows)
        experts = torch.stack([expert(inputs).relu() for expert in self.experts], 1)
        mixed = [(gate(inputs).softmax(1)[..., None] * experts).sum(1) for gate in self.gates]
        return torch.cat([tower(mixture) for tower, mixture in zip(self.towers, mixed, strict=True)], 1)
