"""Who gets which list."""

import numpy as np
import pyarrow as pa
import pytest
from growthbook import Experiment, GrowthBook

from recsys_pipeline.experiments.assignment import OUTSIDE, assign
from recsys_pipeline.experiments.interleaving import NOBODY, interleave


@pytest.mark.parametrize("count", [2000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_assignment_equals_growthbooks(count):
    spellings = ["{}", "user-{}", "Zoë {}", "用户{}", "{}😀", "\u07ff{}\uffff"]
    ids, shares = [spellings[at % 6].format(at) for at in range(count)], [0.1, 0.3, 0.25, 0.35]
    experiment, client = Experiment(key="früh😀", variations=[0, 1, 2, 3], weights=shares, hashVersion=2), GrowthBook()

    def theirs(user):
        client.set_attributes({"id": user})
        result = client.run(experiment)
        assert result.inExperiment
        return result.value

    assert assign("früh😀", shares, pa.array(["first", *ids])[1:]).tolist() == list(map(theirs, ids))


def test_users_beyond_the_shares_are_in_no_arm_and_experiments_are_independent():
    ids = pa.array(map(str, range(40_000)))
    first, second = assign("a", [0.25, 0.25], ids), assign("b", [0.5, 0.5], ids)
    assert np.mean(first == OUTSIDE) == pytest.approx(0.5, abs=0.01)
    assert [second[first == arm].mean() for arm in (OUTSIDE, 0, 1)] == pytest.approx([0.5] * 3, abs=0.02)


def drafted(*lists, users=1):
    return interleave(
        "seed", pa.array(map(str, range(users))), np.array(lists, np.int32)[:, None].repeat(users, axis=1)
    )


def test_an_item_that_all_would_add_next_is_nobodys():
    draft = drafted([1, 2, 3, 9], [1, 4, 3, 9])
    assert dict(zip(draft.items[0].tolist(), draft.team[0].tolist(), strict=True)) == {1: NOBODY, 2: 0, 4: 1, 3: NOBODY}


def test_an_arm_whose_list_is_longer_earns_nothing_by_it():
    draft = drafted([1, -1, -1, -1], [2, 3, 4, -1], users=50)
    assert (np.sort(draft.items) == [1, 2, 3, 4]).all() and (draft.team[:, 2:] == NOBODY).all()


@pytest.mark.parametrize("arms", [2, 3, 8])
def test_every_place_goes_to_each_arm_alike_and_a_shorter_draft_is_the_start(arms):
    rng = np.random.default_rng(0)
    lists = [rng.permutation(30)[:10] for _ in range(arms)]
    draft = drafted(*lists, users=4000)
    shares = [np.mean(draft.team == arm, axis=0) for arm in range(arms)]
    assert np.ptp(shares, axis=0).max() < 0.05 and all(len(set(row)) == 10 for row in draft.items)
    assert (np.array(lists)[draft.source, draft.rank] == draft.items).all()
    assert (drafted(*(row[:4] for row in lists), users=4000).items == draft.items[:, :4]).all()
