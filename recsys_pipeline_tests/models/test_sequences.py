import numpy as np
import pandas as pd
import pytest
import torch

from recsys_pipeline.metrics.targets import Targets
from recsys_pipeline.models.core.lists import recommend
from recsys_pipeline.models.kernels.semantic_codes import residual_codes
from recsys_pipeline.models.neural.sequences import window_batches
from recsys_pipeline.splits.training import Histories
from recsys_pipeline.study.evaluation import Evaluation
from recsys_pipeline_tests.support import ONE_FOLD, POPULAR, build_fold, day, fit, needs_extra

LAST_OUT = ONE_FOLD + 'protocol = "leave-last-out"\n'
SMALL = {"factors": 32, "batch_size": 128, "blocks": 1}
ITEMS = '[items]\npath = "items.csv"\ncolumns = { item = "item_id", text = "text" }\n' + POPULAR


def fold_of(folder, sequences, texts=None):
    rows = [(user, f"i{item:04}", day(at)) for user, items in enumerate(sequences) for at, item in enumerate(items)]
    if texts:
        pd.DataFrame({"item_id": [f"i{n:04}" for n in range(len(texts))], "text": texts}).to_csv(
            folder / "items.csv", index=False
        )
    return build_fold(folder, rows, split=LAST_OUT, rest=ITEMS if texts else POPULAR)


def targets_of(fold):
    return Targets.from_table(fold.targets["logged"], fold.queries["catalogue"].ids, fold.train.item_ids)


def hit_rate(model, fold, k):
    targets = targets_of(fold)
    return len(targets.hits(recommend(model, fold.queries["catalogue"], k).items).query) / len(targets)


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    """Users walk round a ring, half of them backwards, so only the order tells which end comes next."""
    rng = np.random.default_rng(0)
    walks = [(rng.integers(30) + np.arange(7) * (1 if user % 2 else -1)) % 30 for user in range(300)]
    return fold_of(tmp_path_factory.mktemp("ring"), walks)


@pytest.fixture(scope="module")
def topics(tmp_path_factory):
    """Each user keeps to one of 12 topics. Items are too many to learn one by one."""
    rng = np.random.default_rng(0)
    picks = [user % 12 + 12 * rng.permutation(60)[:4] for user in range(300)]
    return fold_of(
        tmp_path_factory.mktemp("topics"), picks, [f"topic{n % 12} " * 3 + f"kind{n // 12 % 7}" for n in range(720)]
    )


@pytest.fixture(scope="module")
def generator(topics):
    return fit(topics, "semantic_id", **SMALL, codes=12, epochs=10)


@pytest.mark.slow
@pytest.mark.parametrize("negatives", [0, 8])
def test_sasrec_learns_an_order_that_item_knn_cannot(ring, negatives):
    assert hit_rate(fit(ring, "sasrec", **SMALL, negatives=negatives), ring, 1) > 0.9
    assert hit_rate(fit(ring, "item_knn"), ring, 1) < 0.65


@pytest.mark.slow
def test_bert4rec_learns_that_order_too(ring):
    assert hit_rate(fit(ring, "bert4rec", **SMALL, epochs=25, validation_share=0.1), ring, 1) > 0.9


@pytest.mark.slow
def test_hstu_reads_the_pauses_that_sasrec_cannot(tmp_path):
    """Only the pause between the first two items tells the third. Half of the users show it, and half are asked."""
    rows = []
    for user in range(200):
        second, third = (day(9), "after a pause") if user % 2 else (day(0, seconds=5), "at once")
        rows += [(user, "first", day(0)), (user, "second", second), (user, third, day(10))]
        rows += [(user, "never trained", day(11))] if user >= 100 else []
    fold = build_fold(tmp_path, rows, split=LAST_OUT)
    settings = SMALL | {"max_length": 4, "epochs": 30, "learning_rate": 0.01}
    assert [hit_rate(fit(fold, family, **settings), fold, 1) for family in ("hstu", "sasrec")] == [0.5, 0.25]


@pytest.mark.slow
@pytest.mark.parametrize("family", ["sasrec", "bert4rec", "hstu"])
def test_sampled_negatives_on_two_threads_repeat_exactly(ring, family):
    first, second = (fit(ring, family, negatives=2048, epochs=1, blocks=1).state() for _ in range(2))
    for name, weights in first.items():
        np.testing.assert_array_equal(second[name], weights)


@pytest.mark.parametrize("family", ["sasrec", "hstu"])
def test_no_position_sees_a_later_one(ring, family):
    network = fit(ring, family, **(SMALL | {"blocks": 2}), epochs=1).network
    items = torch.tensor([[1, 2, 3, 4, 5], [1, 2, 3, 9, -1]])
    states = network.states(items, items * 10**9).detach()
    torch.testing.assert_close(states[0, :3], states[1, :3])
    assert not torch.allclose(states[0, 3], states[1, 3])


def test_windows_hold_every_event_with_a_successor_once():
    events = Histories(np.array([0, 1, 1, 30, 34]), None)
    rows = np.concatenate([own[own >= 0] for own in window_batches(events, 8, 10, np.random.default_rng(0))])
    assert sorted(rows) == [*range(1, 29), 30, 31, 32]


@pytest.mark.slow
def test_a_beam_as_wide_as_the_catalogue_is_exact_and_only_real_items_are_generated(generator):
    with torch.no_grad():
        states = generator.network.final_states(np.array([[0, 12, 24], [5, -1, -1]]))
        exact, wide, narrow = (
            generator.network.exact(states),
            *(generator.network.beam(states, own) for own in (720, 9)),
        )
    torch.testing.assert_close(wide, exact, atol=1e-4, rtol=0)
    torch.testing.assert_close(exact.exp().sum(1), torch.ones(2))  # no chance is left for codes of no item
    assert narrow.isfinite().sum(1).tolist() == [9, 9]
    torch.testing.assert_close(narrow[narrow.isfinite()], exact[narrow.isfinite()], atol=1e-4, rtol=0)


@pytest.mark.slow
def test_real_codes_beat_shuffled_ones_after_equal_training(topics, generator):
    shuffled = fit(topics, "semantic_id", **SMALL, codes=12, epochs=10, shuffle_codes=True)
    assert hit_rate(generator, topics, 60) > 0.6 > 0.3 > hit_rate(shuffled, topics, 60)


@pytest.mark.slow
def test_the_beam_diagnostic(topics, generator):
    rows = generator.diagnose(topics.queries["catalogue"], targets_of(topics), Evaluation(beam_widths=(2, 720)))["beam"]
    exact, narrow, wide = rows.to_pylist()
    assert narrow["overlap"] < 0.5 and wide["overlap"] > 0.99 and wide["recall"] == exact["recall"] > 0


def test_identical_items_get_distinct_codes():
    codes = residual_codes(np.ones((40, 3), np.float32), 2, 4, 0)
    assert len(np.unique(codes, axis=0)) == 40 and codes.max() < 4


@pytest.mark.slow
def test_logq_restores_the_popular_items_that_in_batch_negatives_punish(tmp_path):
    rng, chances = np.random.default_rng(0), 1 / np.arange(1, 101)
    fold = fold_of(tmp_path, [rng.choice(100, 4, False, chances / chances.sum()) for _ in range(600)])
    plain, corrected = (hit_rate(fit(fold, "two_tower", logq=own, batch_size=128), fold, 10) for own in (False, True))
    assert corrected > plain + 0.1


@pytest.mark.slow
def test_a_sentence_encoder_knows_what_shares_no_word(tmp_path):
    needs_extra("text")
    fold = fold_of(tmp_path, [[0, 3], [1, 2]], ["a puppy", "an automobile", "a car", "a young dog"])
    assert hit_rate(fit(fold, "content", encoder="sentence-transformers/all-MiniLM-L6-v2"), fold, 1) == 1
    assert len(fit(fold, "semantic_id", encoder="sentence-transformers/all-MiniLM-L6-v2", epochs=1).codes) == 4
