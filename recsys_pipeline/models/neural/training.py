"""The one torch training loop: seeds, the device, early stopping, and weights as plain arrays."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from recsys_pipeline.arrays import Ints
from recsys_pipeline.errors import UserError
from recsys_pipeline.models.core.base import State
from recsys_pipeline.models.neural.config import NeuralConfig

N = TypeVar("N", bound=nn.Module)

Epoch: TypeAlias = Callable[[N, np.random.Generator], Iterable[Tensor]]  # yields each batch's loss


@dataclass(frozen=True)
class Trained(Generic[N]):
    network: N  # in eval mode
    epochs: int  # behind the weights that were kept
    validation_losses: list[float]


def train_network(
    build: Callable[[], N],
    config: NeuralConfig,
    epoch: Epoch[N],
    validate: Callable[[N], float] | None = None,
    *,
    last_epoch: Epoch[N] | None = None,
    threads: int = 1,
) -> Trained[N]:
    """Build a network under the config's seed, and take an AdamW step for each loss that `epoch` yields.

    With `validate` (lower is better), training stops after `patience` epochs without progress and returns to the best
    weights. `last_epoch` then runs once, so that a model can also learn from the validation slice.
    """
    device, rng = choose_device(config.device), np.random.default_rng(config.seed)
    with _cpu_settings(threads), torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(config.seed)
        network = build().to(device)
        optimizer = torch.optim.AdamW(
            network.parameters(), config.learning_rate, weight_decay=config.weight_decay, fused=True
        )
        losses: list[float] = []
        best, kept = None, 0
        for number in range(1, config.epochs + 1):
            _descend(network, optimizer, epoch(network, rng))
            if validate is None:
                kept = number
                continue
            with torch.no_grad():
                losses.append(float(validate(network)))
            if best is None or losses[-1] < losses[kept - 1]:
                best, kept = network_state(network), number
            elif number - kept >= config.patience:
                break
        if best is not None:
            _load(network, best)
            if last_epoch is not None:
                _descend(network, optimizer, last_epoch(network, rng))
    return Trained(network, kept, losses)


def _descend(network: nn.Module, optimizer: torch.optim.Optimizer, losses: Iterable[Tensor]) -> None:
    network.train()
    total: Tensor | float = 0.0
    for loss in losses:
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        total = total + loss.detach()
    network.eval()
    if not math.isfinite(total):
        raise UserError("training diverged: the loss is not a finite number. Lower learning_rate.")


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise UserError('device = "cuda", but torch finds no GPU on this machine. Write device = "auto".')
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def _cpu_settings(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Adam's moments of rare items decay into denormals, which are slow
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


@contextmanager
def scoring(threads: int = 1) -> Iterator[None]:
    """Run a trained network: no gradients, and the family's number of threads."""
    with _cpu_settings(threads), torch.no_grad():
        yield


def network_state(network: nn.Module) -> State:
    return {name: value.detach().cpu().numpy().copy() for name, value in network.state_dict().items()}


def restore_network(build: Callable[[], N], config: NeuralConfig, state: State) -> N:
    """The network with these weights, on a GPU only if there is one. Other arrays in `state` are ignored."""
    network = build()
    _load(network, state)
    return network.to(choose_device("cpu" if config.device == "cpu" else "auto")).eval()


def _load(network: nn.Module, state: State) -> None:
    shapes = {name: value.shape for name, value in network.state_dict().items()}  # the store makes scalars 1-d
    network.load_state_dict({name: torch.tensor(state[name]).reshape(shape) for name, shape in shapes.items()})


def tensor_for(network: nn.Module, array: NDArray[Any]) -> Tensor:
    """The array on the network's device, with integers as int64 and floats as float32."""
    dtype = {"b": np.bool_, "f": np.float32}.get(array.dtype.kind, np.int64)
    return torch.from_numpy(np.require(array, dtype, ["C", "W"])).to(next(network.parameters()).device)


def shuffled_batches(rows: Ints, size: int, rng: np.random.Generator) -> list[Ints]:
    """The rows in a new order, in near-equal batches of at most `size`."""
    return np.array_split(rng.permutation(rows), math.ceil(len(rows) / size)) if len(rows) else []
