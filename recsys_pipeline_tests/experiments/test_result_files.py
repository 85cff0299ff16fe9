"""Files of A/B results as platforms and spreadsheets write them, each through a whole study."""

import shutil
from pathlib import Path

import pytest

from recsys_pipeline.api.launch import export
from recsys_pipeline.cli.summary import decision_summary
from recsys_pipeline.errors import UserError
from recsys_pipeline_tests.support import build, frame

FILES = Path(__file__).parent / "ab-results"
PLATFORM = """columns = { variant = "variation", mean = "perUserValue", deviation = "perUserValueStdDev" }
where = "metric = 'Purchased'" """
OWN = """from recsys_pipeline import Recommender
class Own(Recommender):
    def fit(self, train):
        self.counts = train.popularity.astype(float)
    def score(self, queries):
        return self.counts[None].repeat(len(queries.ids), 0)
"""


class Shop:
    def __init__(self, folder):
        self.folder = shutil.copytree(FILES, folder / "shop")

    def run(self, file, keys="", verdict="", models=""):
        text = (FILES / "study.toml").read_text().replace('"no-conversions.csv"', f'"{file}.csv"\n{keys}')
        (self.folder / "study.toml").write_text(text.replace("[verdict]", f"[verdict]\n{verdict}") + models)
        self.project = build(self.folder / "study.toml", "verdict")
        self.said = " ".join([*frame(self.project, "FROM verdict ORDER BY place").sentence, *self.project.warnings()])
        return decision_summary(self.project)["decision"]

    @property
    def result(self):
        """The last row of the chosen outcome, which is the pooled one where there are several."""
        rows = frame(self.project, "FROM experiments")
        return rows[rows.outcome == rows.outcome[0]].iloc[-1]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("results"))


@pytest.mark.parametrize(
    ("file", "keys", "ships", "lift", "users", "words"),
    [
        ("no-conversions", "", False, -1, 50, "no even or round split"),
        ("no-conversions", "split = { popular = 2000, ease = 1 }", False, -1, 50, "No arm clearly won"),
        ("revenue-falls", "", False, 0.2, 50_000, "-20.8% over popular, on revenue per user"),
        ("running-totals", "", False, 0.008, 140_000, "look like running totals"),
        ("running-totals-by-date", "", False, 0.008, 140_000, "+0.8%"),
        ("daily-canary", "", False, -0.03, 1400, "In 28 experiments together"),
        ("uneven-arms", "", False, 0.133, 44_000, "State the planned shares in online.split"),
        ("uneven-arms", "split = { popular = 0.5, ease = 0.5 }", False, 0.133, 44_000, "on a split of 50 to 50"),
        ("control-arm", 'arms = { control = "popular" }', False, -0.231, 20_000, "-23.1%"),
        ("platform-export", PLATFORM, True, 0.3, 20_000, "not used: riskOfChoosing, totalValue, chanceToBeatControl"),
        ("row-per-user", "", True, 119 / 580 / (68 / 620) - 1, 580, "Ship ease"),
        ("grand-total", "", True, 0.3, 20_000, "a total, are left out: 1"),
        ("comma-thousands", "", True, 0.15, 120_000, "Ship ease"),
        ("dot-thousands", "", True, 0.15, 120_000, "Ship ease"),
    ],
)
def test_each_file_gives_its_right_result(shop, file, keys, ships, lift, users, words):
    assert (shop.run(file, keys) == "ship") == ships and words in shop.said
    assert (shop.result.lift, shop.result.users) == (pytest.approx(lift, abs=0.005), users)


def test_an_invalid_experiment_informs_no_forecast(shop):
    assert shop.run("uneven-arms", "split = { popular = 0.5, ease = 0.5 }") == "inconclusive"
    assert not shop.result.valid and not frame(shop.project, "FROM forecast").tested.any()


def test_only_a_variant_can_be_an_arm(shop):
    assert shop.run("control-arm") != "ship" and 'online.arms = { "control" = "VARIANT" }' in shop.said
    assert "experiments" not in shop.project.table_files() and not frame(shop.project, "FROM forecast").tested.any()
    (shop.folder / "stranger.csv").write_text("variant,users,conversions\npopular,9000,100\nease,9000,99\nx,9000,900\n")
    assert shop.run("stranger") != "ship" and shop.result.variant == "ease"


@pytest.mark.parametrize(
    ("keys", "words"),
    [("", "online.columns"), (PLATFORM.splitlines()[0], "line 4: .* differ in `metric`.* online.where")],
)
def test_a_platforms_export_says_which_keys_it_needs(shop, keys, words):
    with pytest.raises(UserError, match=f"platform-export.csv: .*{words}"):
        shop.run("platform-export", keys)


@pytest.mark.slow
def test_a_variant_that_changed_after_its_test_does_not_ship(tmp_path):
    shop, own = Shop(tmp_path), {"models": '[[models]]\nname = "own"\nfamily = "own_model:Own"\n'}
    code, results = shop.folder / "own_model.py", shop.folder / "own.csv"
    first = "experiment,variant,users,conversions\nmay,popular,20000,400\nmay,own,20000,600\n"
    code.write_text(OWN)
    results.write_text(first)
    assert shop.run("own", **own) == "ship"
    code.write_text(OWN.replace("= train.pop", "= -train.pop"))
    assert shop.run("own", **own) == "test" and "code of own have changed since its test" in shop.said
    version = shop.said.partition("If its lists are the same, add ")[2].split()[0]
    assert shop.run("own", verdict=f"unchanged = [{version}]", **own) == "ship"
    results.write_text(first.replace("may", "renamed"))
    assert shop.run("own", **own) == "test"

    # The next test's lists are exported, and the code is changed again before its results arrive.
    export(shop.project, str(tmp_path / "lists.csv"), ["own"], 3, False)
    code.write_text(OWN + "# edited\n")
    results.write_text(first + "june,popular,10000,200\njune,own,10000,310\n")
    assert shop.run("own", **own) == "test"
    code.write_text(OWN.replace("= train.pop", "= -train.pop"))
    assert shop.run("own", **own) == "ship" and decision_summary(shop.project)["lift"] == pytest.approx(0.55)
