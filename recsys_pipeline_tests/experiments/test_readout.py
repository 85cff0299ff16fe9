"""The readout, through `readout`. benchmarks/shipping.py has its error rates in full."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.contingency_tables import StratifiedTable
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from recsys_pipeline import UserError, readout
from recsys_pipeline.experiments.arms import Summary, of_conversions
from recsys_pipeline.experiments.comparison import compare
from recsys_pipeline.experiments.validity import split_faults
from recsys_pipeline.simulation.known_lifts import Traffic


def results(users, conversions, **more):
    return pd.DataFrame(
        {"variant": ["old", "new", "newer"][: len(users)], "users": users, "conversions": conversions, **more}
    )


def days(old, new, users=(1000, 1000), column="date"):
    rows = [
        results(users if np.ndim(users) == 1 else users[day], pair).assign(**{column: f"day {day + 1}"})
        for day, pair in enumerate(zip(old, new, strict=True))
    ]
    return pd.concat(rows)


def test_a_single_look_equals_statsmodels():
    found = readout(results([20_000, 20_100], [400, 520]), "old", final=True).iloc[0]
    expected = confint_proportions_2indep(520, 20_100, 400, 20_000, method="log", compare="ratio")
    assert [found.low + 1, found.high + 1] == pytest.approx(expected, rel=1e-9) and found.ship


def test_pooled_periods_equal_mantel_haenszel_in_statsmodels():
    users, old, new = [(9500, 500), (5000, 5000), (1000, 9000)], [95, 200, 90], [6, 230, 850]
    tables = [[[b, n - b], [a, m - a]] for (m, n), a, b in zip(users, old, new, strict=True)]
    found = readout(days(old, new, users, "experiment"), "old", running_totals=False)
    assert found.lift[0] + 1 == pytest.approx(StratifiedTable(tables).riskratio_pooled) and found.users[0] == 14_500


def test_few_events_get_the_exact_interval_of_two_rates():
    found = compare([(Summary(500_000, 9 / 500_000, 9 / 500_000), Summary(9_500_000, 1e-5, 1e-5))], True).evidence
    shares = np.array(proportion_confint(9, 104, method="beta"))
    assert [found.low + 1, found.high + 1] == pytest.approx(19 * shares / (1 - shares), rel=1e-6)


def test_a_running_test_has_wider_intervals_and_ships_later():
    running, final = (readout(results([20_000] * 2, [400, 480]), "old", final=final).iloc[0] for final in (False, True))
    assert running.low < 0 < final.low and (running.ship, final.ship) == (False, True) and running.lift == final.lift


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.95, 0.05), (0.05, 0.95)])
@pytest.mark.parametrize("outcome", ["conversion", "revenue"])
def test_equal_arms_seldom_ship_however_often_they_are_read(shares, outcome):
    rng, traffic = np.random.default_rng(0), Traffic(shares, 0.02, outcome, days=7, visitors=4000)

    def ships(totals):
        control, arm = (
            Summary(users, total / users, squares / users - (total / users) ** 2) for users, total, squares in totals
        )
        return compare([(arm, control)], final=False).evidence.low > 0

    assert np.mean([any(map(ships, traffic.draw(rng).cumsum(axis=0))) for _ in range(400)]) <= 0.025


@pytest.mark.parametrize(
    ("revenue", "deviation", "ships"),
    [
        (95_000, None, False),
        (119_000, None, False),
        (119_000, 25, True),
        (95_000, 25, False),
        (95_000, 900, False),
        (130_000, None, True),
    ],
)
def test_an_arm_that_lost_on_another_outcome_does_not_ship(revenue, deviation, ships):
    found = readout(results([50_000] * 2, [1000, 1200], revenue=[120_000, revenue], deviation=deviation), "old")
    assert list(found.outcome) == ["conversion", "revenue"] and list(found.ship) == [ships] * 2
    assert list(found.lift) == pytest.approx([0.2, revenue / 120_000 - 1])


def test_the_chosen_outcome_is_the_one_to_win_on():
    rows = results([50_000] * 2, [1000, 1000], revenue=[100_000, 130_000], revenue_deviation=20)
    assert not readout(rows, "old").ship.any() and readout(rows, "old", outcome="revenue").ship.all()
    with pytest.raises(UserError, match="too small for so few buyers"):
        readout(rows.assign(revenue_deviation=0.09), "old")


def test_an_amount_may_be_negative():
    rows = pd.DataFrame({"variant": ["old", "new"], "users": 10_000, "mean": [-1.0, -0.5], "deviation": 5})
    found = readout(rows, "old", final=True).iloc[0]
    assert (found.lift, found.low, found.ship) == (0.5, pytest.approx(0.5 - 1.96 * 0.0707, abs=1e-3), True)


@pytest.mark.parametrize("conversions", [(0, 0), (1, 1), (0, 1), (1, 0)])
def test_a_single_user_decides_nothing(conversions):
    assert not readout(results([1, 1], conversions), "old", final=True).ship.any()


@pytest.mark.parametrize(
    ("users", "split", "valid"),
    [
        ([50_000, 49_800], None, True),
        ([90_000, 10_050], None, True),
        ([50_000, 25_000, 25_100], None, True),
        ([70_000, 20_000, 10_000], None, True),
        ([50_000, 44_000], None, False),
        ([55_000, 45_000], None, False),
        ([55_000, 45_000], {"old": 55, "new": 45}, True),
        ([50_000, 50_000], {"old": 0.9, "new": 0.1}, False),
    ],
)
@pytest.mark.filterwarnings("ignore:In the A/B test")
def test_the_split_is_checked_first(users, split, valid):
    conversions = [count // (50 if arm == 0 else 25) for arm, count in enumerate(users)]
    found = readout(results(users, conversions), "old", split)
    assert set(found.valid) == set(found.ship) == {valid}


def test_a_steady_loss_of_users_shows_over_many_days():
    each_day = [of_conversions({"old": (1000, 20), "new": (930, 20)}, str(day)) for day in range(28)]
    assert not split_faults(each_day[:1]) and len(split_faults(each_day)) == 28


@pytest.mark.parametrize("column", ["date", "experiment"])
@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled"])
@pytest.mark.parametrize("users", [np.arange(1, 13)[:, None] * [1000, 1000], (12_000, 12_000)])
def test_running_totals_count_once(column, order, users):
    rows = days(20 * np.arange(1, 13), 24 * np.arange(1, 13), users, column)
    rows = {"oldest first": rows, "newest first": rows[::-1], "shuffled": rows.sample(frac=1, random_state=0)}[order]
    with pytest.warns(UserWarning, match="look like running totals"):
        found = readout(rows, "old").iloc[0]
    assert (found.users, found.lift, found.ship) == (12_000, pytest.approx(0.2), False)
    assert readout(rows, "old", running_totals=False).ship.all()


def test_fresh_days_add_up():
    rng = np.random.default_rng(0)
    users = rng.poisson(1000, (28, 2))
    found = readout(days(*rng.binomial(users, [0.02, 0.03]).T, users), "old").iloc[0]
    assert found.users == users[:, 1].sum() and found.ship


def test_a_users_rows_are_added_up_and_one_in_two_arms_is_left_out():
    rows = pd.DataFrame(
        {
            "user_id": list("aabcdd"),
            "variant": ["old", "old", "old", "new", "old", "new"],
            "revenue": [1, 2, None, 6, 9, 9],
        }
    )
    with pytest.warns(UserWarning, match="in two arms are left out: 1"):
        found = readout(rows, "old").iloc[0]
    assert (found.control_value, found.value, found.control_users) == (1.5, 6, 2)


@pytest.mark.parametrize("cell", [2.4, -1, np.inf, np.nan, "many"])
def test_a_count_is_a_finite_whole_number(cell):
    with pytest.raises(UserError, match=r"row 1: .* in `conversions` is not a whole number"):
        readout(results([100, 100], [2, cell]), "old")


def test_a_second_spelling_and_a_missing_amount_are_named():
    rows = days([20, 21], [22, 23]).reset_index(drop=True)
    with pytest.warns(UserWarning) as said:
        readout(rows.assign(variant=["old", "new", "old", "New"], revenue=[500, 600, np.nan, 700]), "old")
    text = " ".join(str(warning.message) for warning in said)
    assert "'new' and 'New' count as two arms" in text and "for revenue do not count for that outcome: 1" in text


def test_a_row_that_a_misspelt_experiment_leaves_without_a_control_is_named():
    rows = results([100, 100], [2, 3])
    with pytest.warns(UserWarning) as said:
        readout(pd.concat([rows.assign(experiment="winter"), rows.assign(experiment=["spring", "Spring"])]), "old")
    text = " ".join(str(warning.message) for warning in said)
    assert "'spring' and 'Spring' count as two experiments" in text and "are compared with nothing: 2" in text


def test_no_column_is_guessed_and_unused_numbers_are_named():
    with pytest.raises(UserError, match="it needs `users` with `conversions`"):
        readout(pd.DataFrame({"variant": ["old", "new"], "weight": [0.1, 0.9]}), "old")
    with pytest.warns(UserWarning, match="not used: rating, sales"):
        readout(results([100, 100], [2, 3], rating=[4, 5], sales=["1,200", "900"], note="a"), "old")


@pytest.mark.parametrize(
    ("users", "conversions", "revenue", "expected"),
    [
        ("120,000", "2,400", "$1,200.50", 1200.5),
        ("120.000", "2.400", "1.200,50 €", 1200.5),
        ("120 000", "2 400", "1 200,5", 1200.5),
        ("120'000", "2400.0", "1.2e3", 1200),
        ("120000", "2400", "1.200", 1.2),
    ],
)
def test_numbers_as_spreadsheets_write_them(users, conversions, revenue, expected):
    found = readout(results([users] * 2, [conversions] * 2, revenue=revenue), "old")
    assert list(found.value) == pytest.approx([0.02, expected / 120_000]) and found.users[0] == 120_000


@pytest.mark.parametrize(
    ("users", "conversions", "revenue"), [("900.000", "20.000", "1"), ("120000", "2.400", "1"), ("900", "20", "1,200")]
)
def test_a_mark_that_may_mean_either_is_refused(users, conversions, revenue):
    with pytest.raises(UserError, match="may part thousands or decimals"):
        readout(results([users] * 2, [conversions] * 2, revenue=revenue), "old")
