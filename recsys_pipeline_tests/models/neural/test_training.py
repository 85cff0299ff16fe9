import numpy as np
import pytest
import torch
from torch import nn

from recsys_pipeline.errors import UserError
from recsys_pipeline.models.neural.config import NeuralConfig
from recsys_pipeline.models.neural.sequences import validation_slice
from recsys_pipeline.models.neural.training import (
    choose_device,
    network_state,
    restore_network,
    shuffled_batches,
    tensor_for,
    train_network,
)

X = np.random.default_rng(0).normal(size=(64, 3))
Y = X @ [1.0, -2.0, 0.5]


def build():
    return nn.Sequential(nn.Dropout(0.01), nn.Linear(3, 1))


def epoch(network, rng):
    for rows in shuffled_batches(np.arange(len(X)), 16, rng):
        yield (network(tensor_for(network, X[rows]))[:, 0] - tensor_for(network, Y[rows])).square().mean()


def weights(trained):
    return network_state(trained.network)["1.weight"][0]


def test_it_learns_and_only_the_seed_decides_the_weights():
    first, again, other = (
        weights(train_network(build, NeuralConfig(learning_rate=0.1, seed=seed), epoch)) for seed in (0, 0, 1)
    )
    np.testing.assert_allclose(first, [1, -2, 0.5], atol=0.15)
    assert (first == again).all() and (first != other).any()


def test_early_stopping_returns_to_the_best_epoch():
    losses = iter([3.0, 1.0, 2.0, 1.0, 0.0])
    stopped = train_network(build, NeuralConfig(patience=2), epoch, lambda network: next(losses))
    assert (stopped.epochs, stopped.validation_losses) == (2, [3, 1, 2, 1])
    np.testing.assert_array_equal(weights(stopped), weights(train_network(build, NeuralConfig(epochs=2), epoch)))


def test_the_last_epoch_follows_early_stopping():
    config = NeuralConfig(epochs=1)
    finished = train_network(build, config, epoch, lambda network: 0.0, last_epoch=epoch)
    np.testing.assert_array_equal(weights(finished), weights(train_network(build, NeuralConfig(epochs=2), epoch)))


def test_weights_survive_as_arrays():
    trained = train_network(build, NeuralConfig(epochs=1), epoch)
    restored = restore_network(build, NeuralConfig(), network_state(trained.network) | {"other": np.zeros(1)})
    assert torch.equal(restored(tensor_for(restored, X)), trained.network(tensor_for(restored, X)))


def test_divergence_is_an_error():
    with pytest.raises(UserError, match="Lower learning_rate"):
        train_network(build, NeuralConfig(learning_rate=1e30), epoch)


def test_a_missing_gpu_is_an_error_only_when_asked_for(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(UserError, match="finds no GPU"):
        choose_device("cuda")


def test_the_validation_slice_is_the_end_of_training():
    times = np.random.default_rng(0).permutation(50)
    assert sorted(times[validation_slice(times, 0.1, 0)]) == [45, 46, 47, 48, 49]
    assert not validation_slice(times, 0, 0).any()
    untimed = validation_slice(np.zeros(50, int), 0.1, 0)
    assert untimed.sum() == 5 and not untimed[-5:].all()
