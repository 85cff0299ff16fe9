"""From a verdict to lists: the export, Python and the server, under the same rules."""

import os
import warnings

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

import recsys_pipeline
from recsys_pipeline import UserError, open_study
from recsys_pipeline.api.launch import export, fit_on_whole_log
from recsys_pipeline.cli.main import app
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.serving.app import build_app
from recsys_pipeline.serving.service import Service
from recsys_pipeline_tests.support import build, day, frame, models, planted_log, write_study

BARRED = {"g0-00", "g1-00", "g2-00"}  # adult, sold out at the log's end, and missing from the item table
ITEMS = """[items]
path = "items.csv"
eligible = "adult = 'no'"
columns = { available_from = "since", available_until = "until" }
"""


def write_items(folder):
    items = pd.DataFrame({"item_id": sorted(set(planted_log().item_id) - {"g2-00"}), "adult": "no"})
    items = items.assign(since="", until="").set_index("item_id")
    items.loc["g0-00", "adult"] = "yes"
    items.loc["g1-00", "until"] = "2024-01-25"
    items.loc["g3-00", "since"] = "2024-01-25"
    items.to_csv(folder / "items.csv")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder, log = tmp_path_factory.mktemp("launch"), planted_log()
    log.loc[len(log)] = ["late", "g3-01", day(28, hours=5)]  # after the last whole week
    write_items(folder)
    rest = ITEMS + models("popular", "ease", "als") + "[export]\nk = 2\nsimilar = true\n"
    return build(write_study(folder, log, rest=rest), until="export")


@pytest.fixture(scope="module")
def study(project):
    with warnings.catch_warnings(action="ignore"):  # the store has no report
        yield open_study(project.study_path)


@pytest.fixture(scope="module")
def exported(project, tmp_path_factory):
    path = tmp_path_factory.mktemp("out") / "lists.parquet"
    before = project.manifests()
    export(Project(project.study_path), str(path), ["ease", "als", "popular"], 5, False)
    assert project.manifests() == before
    return pd.read_parquet(path)


def test_the_export_covers_every_user_and_the_last_day(exported):
    assert list(exported) == ["variant", "user_id", "rank", "item_id", "score", "fallback"]
    assert set(exported.groupby("variant").size()) == {121 * 5}
    late = exported.query("user_id == 'late' and variant == 'ease'")
    assert late.item_id.str.startswith("g3").all() and "g3-01" not in set(late.item_id) and not late.fallback.any()


@pytest.mark.parametrize("variant", ["ease", "als"])
def test_the_export_equals_python_and_the_server(project, study, exported, variant):
    rows = exported[exported.variant == variant].reset_index(drop=True)
    pd.testing.assert_frame_equal(study.model(variant).recommend(rows.user_id, k=5), rows)
    whole_lists = study.model(variant).recommend(rows.user_id, k=100).set_index(["user_id", "item_id"])
    client = TestClient(build_app(Service(fit_on_whole_log(project, variant), project.study)))
    for user, listed in list(rows.groupby("user_id"))[:20]:
        served = client.post("/recommend", json={"user_id": user, "k": 5}).json()["items"]
        # With AVX2, BLAS rounds a row by its place in the batch, so ALS may swap items that only rounding parts.
        if variant != "als":
            assert [item["item_id"] for item in served] == list(listed.item_id)
        assert [item["score"] for item in served] == pytest.approx(list(listed.score), abs=1e-6)
        in_batch = whole_lists.loc[user].score
        assert list(in_batch[[item["item_id"] for item in served]]) == pytest.approx(list(listed.score), abs=1e-6)


def test_each_list_has_the_stock_of_its_time(project, study):
    in_fold = set(frame(project, "SELECT item_id FROM recommendations UNION SELECT item_id FROM targets").item_id)
    assert set(planted_log().item_id) - in_fold == {"g0-00", "g2-00", "g3-00"}
    stranger = study.model("ease")
    with pytest.warns(match="0% of the user ids"):
        rows = stranger.recommend("stranger", k=100)
    assert rows.fallback.all() and set(planted_log().item_id) - set(rows.item_id) == BARRED


def test_the_run_says_how_many_targets_each_rule_removed(project):
    week = planted_log().query("time >= '2024-01-22'")
    ineligible, unavailable = week.item_id.isin(["g0-00", "g2-00"]).sum(), (week.item_id == "g3-00").sum()
    said = " ".join(project.warnings())
    assert f"items.eligible removed {ineligible} of {len(week)} targets" in said
    assert f"Availability removed {unavailable} of {len(week)} targets" in said


def test_a_request_narrows_the_rules_and_never_widens_them(project, study):
    client = TestClient(build_app(Service(fit_on_whole_log(project, "ease"), project.study)))
    rules = {"only": ["g0-00", "g0-01", "g0-02", "g0-03"], "exclude": ["g0-02"]}
    served = client.post("/recommend", json={"user_id": "late", **rules}).json()["items"]
    assert {item["item_id"] for item in served} == {"g0-01", "g0-03"}
    assert list(study.model("ease").recommend("late", **rules).item_id) == [item["item_id"] for item in served]
    answer = client.post("/recommend", json={"user_id": "late", "only": ["nothing"]}).json()
    assert (answer["items"], answer["unknown_items"]) == ([], ["nothing"])
    page = client.get("/docs").text
    assert "Items to keep out" in page and "https://" not in page


@pytest.mark.parametrize("variant", ["ease", "als"])
def test_similar_items_are_of_the_same_group(study, variant):
    rows = study.model(variant).similar_items(sorted(set(planted_log().item_id)), k=3)
    assert len(rows) == 48 * 3 and (rows.item_id.str[:2] == rows.similar_item_id.str[:2]).mean() > 0.95
    assert not (rows.item_id == rows.similar_item_id).any() and not BARRED & set(rows.similar_item_id)


def test_the_asset_and_the_command_export_the_shortlist(project, study, tmp_path):
    CliRunner().invoke(
        app, ["export", str(project.study_path), "--output", str(tmp_path / "a.csv")], catch_exceptions=False
    )
    written, stored = pd.read_csv(tmp_path / "a.csv"), study.table("export")
    assert list(written.variant.unique()) == list(study.table("shortlist").variant)
    pd.testing.assert_frame_equal(written, stored, check_dtype=False)
    assert os.listdir(tmp_path) == ["a.csv"] and len(study.table("similar_items"))


@pytest.mark.parametrize(
    ("output", "names", "message"),
    [("log.csv", [], "the study reads"), ("a.xlsx", [], "which format"), ("a.csv", ["eas"], "Did you mean 'ease'")],
)
def test_mistakes_are_named(project, output, names, message):
    with pytest.raises(UserError, match=message):
        export(project, str(project.study_path.with_name(output)), names, None, False)


def test_a_comparison_is_the_verdicts(study):
    (row,) = study.compare("ease", "popular").to_dict("records")
    (lift,) = study.query("FROM lifts WHERE variant = 'ease' AND segment = 'all'").to_dict("records")
    assert [row[name] for name in ("lift", "low", "high")] == pytest.approx([lift["lift"], lift["low"], lift["high"]])
    assert row["finding"] == "ahead" and "ease" in study._repr_html_()
    with pytest.raises(UserError, match="Did you mean 'lifts'"):
        study.table("lift")


def test_the_public_names_show_and_are_explained():
    assert {"open_study", "evaluate", "check_recommender", "study_definitions"} <= set(dir(recsys_pipeline))
    for name in ("OpenStudy", "FittedModel", "Result"):
        methods = {key: method for key, method in vars(getattr(recsys_pipeline, name)).items() if key[0] != "_"}
        assert methods and all(method.__doc__ for method in methods.values())
