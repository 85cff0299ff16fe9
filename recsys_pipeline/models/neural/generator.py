"""The transformer that generates an item's codes one at a time, with beam search and exact scoring."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_pipeline.arrays import Ints
from recsys_pipeline.models.kernels.semantic_codes import prefix_trie
from recsys_pipeline.models.neural.attention import NextItemNetwork, Transformer
from recsys_pipeline.models.neural.config import SequenceConfig

PREFIXES_AT_ONCE = 8192


class CodeGenerator(NextItemNetwork):
    """Items are known by their codes alone. At each step, only the codes that lead to a real item share the chance."""

    codes: Tensor
    children_of: Tensor
    paths: Tensor

    def __init__(self, config: SequenceConfig, codes: Ints, size: int) -> None:
        super().__init__()
        self.depth, self.size, width = codes.shape[1], size, config.factors
        for name, array in zip(("codes", "children_of", "paths"), (codes, *prefix_trie(codes, size)), strict=True):
            self.register_buffer(name, torch.tensor(array), persistent=False)
        self.tokens = nn.Parameter(0.3 * torch.randn(self.depth * size, width))
        self.heads = nn.Parameter(0.05 * torch.randn(self.depth, size, width))
        self.encoder = Transformer(config, config.max_length, config.blocks, config.dropout)
        self.decoder = Transformer(config, self.depth, 1, 0.0)

    def _embed(self, codes: Tensor) -> Tensor:
        levels = torch.arange(codes.shape[-1], device=codes.device)
        return functional.embedding(codes + levels * self.size, self.tokens)

    def states(self, items: Tensor, times: Tensor | None = None) -> Tensor:
        return self.encoder(self._embed(self.codes[items.clamp(min=0)]).sum(2))

    def _decode(self, states: Tensor, prefixes: Tensor) -> Tensor:
        """What is known before each code, from the first to the one that follows the prefix."""
        return self.decoder(states[:, None] + functional.pad(self._embed(prefixes).cumsum(1), (0, 0, 1, 0)))

    def _log_chances(self, logits: Tensor, nodes: Tensor) -> Tensor:
        return logits.masked_fill(self.children_of[nodes] < 0, -torch.inf).log_softmax(-1)

    def log_likelihood(self, states: Tensor, items: Tensor) -> Tensor:
        codes = self.codes[items]
        logits = torch.einsum("nlw,lcw->nlc", self._decode(states, codes[:, :-1]), self.heads)
        return self._log_chances(logits, self.paths[items]).gather(2, codes[..., None]).sum((1, 2))

    def loss(self, states: Tensor, following: Tensor) -> Tensor:
        return -self.log_likelihood(states, following).mean()

    def exact(self, states: Tensor) -> Tensor:
        """Queries by items: every item's log chance."""
        n_items = len(self.codes)
        scores = states.new_empty(len(states) * n_items)
        for start in range(0, len(scores), PREFIXES_AT_ONCE):
            pairs = torch.arange(start, min(start + PREFIXES_AT_ONCE, len(scores)), device=states.device)
            scores[pairs] = self.log_likelihood(states[pairs // n_items], pairs % n_items)
        return scores.view(len(states), n_items)

    def beam(self, states: Tensor, width: int) -> Tensor:
        """As `exact`, with minus infinity for the items that the search did not reach."""
        return torch.cat([self._search(block, width) for block in states.split(max(1, PREFIXES_AT_ONCE // width))])

    def _search(self, states: Tensor, width: int) -> Tensor:
        count, query = len(states), torch.arange(len(states), device=states.device)[:, None]
        nodes, scores = self.paths.new_zeros(count, 1), states.new_zeros(count, 1)
        prefixes = self.paths.new_zeros(count, 1, 0)
        for level in range(self.depth):
            hidden = self._decode(states.repeat_interleave(nodes.shape[1], 0), prefixes.flatten(0, 1))[:, -1]
            step = self._log_chances((hidden @ self.heads[level].T).unflatten(0, nodes.shape), nodes)
            extended = (scores[..., None] + step).flatten(1)
            scores, chosen = extended.topk(min(width, int(extended.isfinite().sum(1).max())))
            parent, code = chosen // self.size, chosen % self.size
            nodes = self.children_of[nodes[query, parent], code].clamp(min=0)  # a dead beam stays at minus infinity
            prefixes = torch.cat([prefixes[query, parent], code[..., None]], 2)
        return states.new_full((count, len(self.codes)), -torch.inf).scatter_reduce(1, nodes, scores, "amax")
