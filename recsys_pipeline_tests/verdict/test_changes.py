import pandas as pd
import pytest

from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.report import show_report
from recsys_pipeline.pipeline.results.verdict import decisions
from recsys_pipeline.verdict.changes import Diary, Inputs, change_sentence
from recsys_pipeline.verdict.decision import Decision
from recsys_pipeline.verdict.wording.labels import Labels
from recsys_pipeline_tests.support import build, day, frame, models, planted_log, write_study

MODEL = """
from recsys_pipeline import Recommender

class Together(Recommender):
    def fit(self, train):
        self.together = train.positives.T @ train.positives

    def score(self, queries):
        return +(queries.positives @ self.together).toarray()
"""
OWN = "changing_model:Together"


@pytest.mark.slow
def test_each_run_names_its_own_cause_and_the_history_marks_old_code(tmp_path):
    log, model = planted_log(), tmp_path / "changing_model.py"
    model.write_text(MODEL)
    rest = '[online]\npath = "online.csv"\n[verdict]\nbaseline = "popular"\n' + models("popular", "random", OWN)
    study = write_study(tmp_path, log[log.time < day(21)], rest=rest)
    build(study, "history")
    log.to_csv(tmp_path / "log.csv", index=False)
    assert not frame(build(study, "history"), "FROM history").outdated.any()
    model.write_text(MODEL.replace("return +", "return -"))
    build(study, "history")
    study.write_text(study.read_text().replace('baseline = "popular"', f'baseline = "{OWN}"'))
    assert frame(build(study, "history"), "FROM history WHERE outdated")[["fold", "variant"]].to_numpy().tolist() == [
        ["2024-01-15", OWN]
    ]
    (tmp_path / "online.csv").write_text(f"variant,users,conversions\n{OWN},9000,100\npopular,9000,300\n")
    project = build(study)
    rows = frame(project, "FROM decisions")
    assert list(rows.cause) == ["the first run", "new data", "a model's code", "the study", "an experiment"]
    assert rows.decision.iloc[-1] == "ship" and pd.api.types.is_datetime64_any_dtype(rows.time)
    page = show_report(project).read_text()
    assert "an experiment moved the verdict from" in page and "Crosses come from" in page

    study.write_text(study.read_text().replace("[verdict]", "[verdict]\nweeks = 3"))
    project = build(study, "decisions")
    assert frame(project, "FROM decisions").equals(rows)
    assert Context(project).read(decisions).facts.sentence.startswith("The study did not move the verdict")


def test_a_cause_is_what_changed_since_the_last_run_and_not_since_the_last_row():
    keep = Decision(reason="behind", baseline="old", leader="old", others=1, min_lift=0.05, users=9)
    test = keep.model_copy(update={"reason": "ahead", "leader": "new"})
    diary = Diary().after(keep, "Keep old.", Inputs(data={"log": "1"}), "2024-01-01")
    assert change_sentence(diary) == ""
    diary = diary.after(keep, "Keep old.", Inputs(data={"log": "2"}), "2024-01-08")
    diary = diary.after(
        test, "Test new.", Inputs(data={"log": "2", "items": "1"}, study="2", release="2"), "2024-01-15"
    )
    assert change_sentence(diary) == "On 2024-01-15, the study and an upgrade moved the verdict from “Keep old.”"


def test_no_two_variants_share_a_label_and_names_stay():
    ids = [f"als-alpha={alpha}-factors=8" for alpha in range(400)] + ["ease-regularization=5"]
    rows = [{"variant": name, "family": name.split("-")[0]} for name in ids]
    rows += [{"variant": name, "family": "als", "unnamed_id": "als"} for name in ("ease", "als-v=2")]
    labels = Labels(rows)
    short = [labels.short(row["variant"]) for row in rows]
    assert len(set(short)) == len(rows) and max(map(len, short[:400])) <= 12 and short[-2:] == ["ease", "als-v=2"]
