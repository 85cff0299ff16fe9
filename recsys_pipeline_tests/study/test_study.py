from datetime import timedelta

import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.engine.choices import CHOICES
from recsys_pipeline.study.study import load_study
from recsys_pipeline_tests.support import write_study


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "fold = 2"}, "split: unknown key 'fold'. Did you mean 'folds'?"),
        ({"rest": "[evalution]"}, "Did you mean 'evaluation'?"),
        ({"rest": "[evaluation]\nobjective = { metrc = 'map' }"}, "Did you mean 'metric'?"),
        ({"rest": "[evaluation]\nk = [0]"}, "evaluation.k: Input should be greater"),
        ({"rest": "[relevance]\nmin_value = 4"}, "needs a `value` column"),
        ({"split": "last_window = 2024-01-03"}, "Use 2024-01-01"),
        ({"log_keys": "timezone = 'Mars/Base'"}, "not a time zone"),
        ({"log_keys": "session_gap = 30"}, "not a duration"),
        ({"split": "protocol = 'windw'"}, "split.protocol: 'windw' is no protocol. Did you mean 'window'?"),
        ({"rest": "[evaluation]\nobjective = { metric = 'gini' }"}, "'gini' is no hit metric"),
        ({"rest": "[verdict]\npareto = ['f1', 'ginni']"}, "Did you mean 'gini'?"),
        ({"rest": "[oops"}, "must be TOML"),
    ],
)
def test_a_mistake_names_the_file_and_the_cure(tmp_path, options, message):
    with pytest.raises(UserError) as caught:
        load_study(write_study(tmp_path, [], **options), CHOICES)
    assert "study.toml" in str(caught.value) and message in str(caught.value)


def test_the_objective_extends_the_grid_and_the_depth(tmp_path):
    rest = "[evaluation]\nk = 5\niqr_coefs = [0]\nobjective = { metric = 'map', k = 40, iqr_coef = 0.1 }"
    study = load_study(write_study(tmp_path, [], rest=rest, log_keys="session_gap = '2 hours'"))
    assert (study.evaluation.all_k, study.evaluation.all_iqr_coefs, study.evaluation.depth) == ((5, 40), (0, 0.1), 80)
    assert study.log.session_gap == timedelta(hours=2)
