"""An export never changes what its study reads."""

import pytest

from recsys_pipeline import UserError
from recsys_pipeline.api.launch import export
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.study.inputs import input_at
from recsys_pipeline_tests.support import POPULAR, planted_log, write_study

LISTS = '[[models]]\nfamily = "lists"\npath = "{}"\n'
ROWS = "user_id,item_id,rank\nu1,g1-01,1\n"


@pytest.mark.parametrize(
    ("section", "output"),
    [
        ('[online]\npath = "kept/a.csv"\n', "kept/a.csv"),
        ('[online]\npath = "kept/later.csv"\n', "kept/later.csv"),
        (LISTS.format("kept/a.csv"), "kept/../kept/a.csv"),
        (LISTS.format("kept"), "kept/new.csv"),
        (LISTS.format("k*"), "kept/new.csv"),
        (LISTS.format("**/*.csv"), "kept/deep/new.csv"),
        (LISTS.format("link.csv"), "kept/a.csv"),
        (LISTS.format("l*k.csv"), "kept/a.csv"),
        (LISTS.format("kept"), "shortcut/new.csv"),
        ('[[models]]\nfamily = "mine:Model"\nvectors = "kept/a.csv"\n', "kept/a.csv"),
        ("[items]\npath = 'log.csv'\neligible = \"item_id IN (SELECT item_id FROM 'kept/a.csv')\"\n", "kept/a.csv"),
    ],
)
def test_an_input_is_refused_as_the_output(tmp_path, section, output):
    (tmp_path / "kept" / "deep").mkdir(parents=True)
    (tmp_path / "kept" / "a.csv").write_text(ROWS)
    (tmp_path / "link.csv").symlink_to(tmp_path / "kept" / "a.csv")
    (tmp_path / "shortcut").symlink_to(tmp_path / "kept")
    project = Project(write_study(tmp_path, planted_log(), rest=POPULAR + section))
    with pytest.raises(UserError, match="the study reads"):
        export(project, str(tmp_path / output), ["popular"], None, False)
    assert {path.name: path.read_text() for path in tmp_path.glob("kept/**/*.csv")} == {"a.csv": ROWS}


def test_a_stored_result_is_refused_as_the_output(tmp_path):
    project = Project(write_study(tmp_path, planted_log()))
    (folder := project.store.root / "tables").mkdir(parents=True)
    with pytest.raises(UserError, match="in the store"):
        export(project, str(folder / "a.parquet"), ["popular"], None, False)


@pytest.mark.parametrize("output", ["lists.csv", "kept-too/a.csv", "kept/_out/a.csv", "popular/a.csv", "s3://b/a.csv"])
def test_a_file_beside_the_inputs_is_allowed(tmp_path, output):
    project = Project(write_study(tmp_path, planted_log(), rest=POPULAR + LISTS.format("kept")))
    assert input_at(project.study, str(tmp_path), output if "://" in output else str(tmp_path / output)) is None
