"""After an edit of a user's model, a store holds what a fresh one would, in a process that outlives the edit."""

import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.code import import_lines, imports_of, sources
from recsys_pipeline.hashing.fingerprint import PACKAGE
from recsys_pipeline.pipeline.results.trials import trial_counts
from recsys_pipeline_tests.support import POPULAR, build, planted_log, write_study

MODEL = """
from recsys_pipeline import Config, Recommender

class Settings(Config):
    sign: int = +1
    power: float = 1.0

class Together(Recommender):
    Config = Settings

    def fit(self, train):
        from edited_helpers.counting import together

        self.together = together(train.positives).power(self.config.power) * self.config.sign

    def score(self, queries):
        return +(queries.positives @ self.together).toarray()
"""
HELPER = "def together(positives):\n    return positives.T @ positives\n"
ENTRIES = """
[search]
trials = 1
[[models]]
family = "edited_model:Together"
[[models]]
family = "edited_model:Together"
power = { low = 0.5, high = 0.9 }
"""
EDITS = {
    "a default": ("edited_model.py", "= +1", "= -1"),
    "a field's name": ("edited_model.py", "sign", "flip"),
    "its code": ("edited_model.py", "return +", "return -"),
    "a helper module": ("edited_helpers/counting.py", "positives.T @", "-positives.T @"),
}


@pytest.mark.slow
def test_each_edit_gives_a_fresh_stores_tables_and_refits_that_model_alone(tmp_path):
    (tmp_path / "edited_helpers").mkdir()
    (tmp_path / "edited_helpers" / "counting.py").write_text(HELPER)
    (tmp_path / "edited_model.py").write_text(MODEL.replace(".power(self.config.power)", " * self.config.power"))
    study = write_study(tmp_path, planted_log(), rest=ENTRIES + POPULAR + "[compute]\nworkers = 1\n")
    earlier = build(study, "leaderboard").table_files()
    for name, (file, old, new) in EDITS.items():
        (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
        edited = build(study, "leaderboard")
        assert trial_counts(edited) == {"fitted": 2, "reused": 1, "failed": 0}, name
        assert earlier != edited.table_files() == build(study, "leaderboard", tmp_path / name).table_files(), name
        earlier = edited.table_files()

    (tmp_path / "unrelated.py").write_text("print('not imported by the model')")
    assert trial_counts(build(study, "leaderboard"))["fitted"] == 0
    (tmp_path / "edited_model.py").write_text(MODEL.replace("power", "exponent"))
    with pytest.raises(UserError, match=r"study\.toml: .*unknown key 'power'"):
        build(study, "leaderboard")


def test_a_trials_version_covers_shared_code_and_the_numeric_libraries():
    found = set(sources("recsys_pipeline.sweep.worker", "recsys_pipeline.models.families.bpr"))
    assert {"recsys_pipeline.arrays", "recsys_pipeline.sweep.tasks", "numpy", "scipy", "numba", "implicit"} <= found
    assert not {"recsys_pipeline.verdict", "recsys_pipeline.report", "recsys_pipeline.models.families.ease"} & found


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_the_import_lines_of_each_of_our_modules_say_all_that_its_source_says(line_end):
    for path in PACKAGE.rglob("*.py"):
        source = line_end.join(path.read_bytes().splitlines()) + line_end
        assert imports_of(import_lines(source), "") == imports_of(source, ""), path
