"""Two studies inside a team's own deployment."""

import dagster as dg
import pytest

from recsys_pipeline import StudyComponent, StudyResource, UserError, study_definitions
from recsys_pipeline.orchestration.runs import QUIET
from recsys_pipeline_tests.support import models, planted_log, write_study

# Both studies have a module of this name, and each must get its own.
MODEL = """from recsys_pipeline.models.families.{module} import {name}
class Mine({name}):
    pass
"""


@pytest.mark.slow
def test_two_studies_join_a_host_and_leave_its_state_alone(tmp_path):
    for name, family in (
        ("shop", {"module": "ease", "name": "Ease"}),
        ("films", {"module": "popular", "name": "Popular"}),
    ):
        write_study(tmp_path / name, [], rest=models("popular", "mounted_model:Mine")).with_name("log.csv").unlink()
        (tmp_path / name / "mounted_model.py").write_text(MODEL.format(**family))
    weeks, distinct_values = dg.DynamicPartitionsDefinition(name="weeks"), {}

    @dg.asset(partitions_def=weeks)
    def sessions():
        return None

    @dg.asset(key=["warehouse", "orders"])
    def orders():
        for name in ("shop", "films"):
            planted_log().to_csv(tmp_path / name / "log.csv", index=False)

    @dg.asset(deps=[["shop", "leaderboard"], ["films", "leaderboard"]])
    def downstream(shop_recsys_study: StudyResource, films_recsys_study: StudyResource):
        distinct_values["shop"] = shop_recsys_study.table("leaderboard").value.nunique()
        distinct_values["films"] = films_recsys_study.query("SELECT DISTINCT value FROM leaderboard").size

    def deployment():
        host = dg.Definitions([sessions, orders, downstream], executor=dg.in_process_executor)
        shop = study_definitions(tmp_path / "shop" / "study.toml", key_prefix="shop", upstream=[orders])
        attributes = {"study": "study.toml", "key_prefix": "films", "upstream": ["warehouse/orders"]}
        context = type("Context", (), {"path": tmp_path / "films"})
        films = StudyComponent.from_attributes_dict(attributes=attributes).build_defs(context)
        assert shop.executor is films.executor is None
        return dg.Definitions.merge(host, shop, films)

    definitions = deployment()
    dg.Definitions.validate_loadable(definitions)
    graph = definitions.resolve_asset_graph()
    assert graph.get(dg.AssetKey(["films", "log_files"])).parent_keys == {
        orders.key,
        dg.AssetKey(["films", "study_inputs"]),
    }
    with dg.instance_for_test() as instance:
        instance.add_dynamic_partitions("weeks", ["mine"])
        instance.add_dynamic_partitions("folds", ["mine too"])
        job = definitions.resolve_implicit_global_asset_job_def()
        job.execute_in_process(QUIET, instance, "mine", asset_selection=[sessions.key])
        before = instance.fetch_materializations(sessions.key, 10).records
        job.execute_in_process(
            QUIET, instance, asset_selection=list(dg.AssetSelection.assets(orders).downstream().resolve(graph))
        )

        assert distinct_values == {"shop": 2, "films": 1}  # the films' own model is the popular one
        assert [instance.get_dynamic_partitions(name) for name in ("weeks", "folds")] == [["mine"], ["mine too"]]
        assert instance.fetch_materializations(sessions.key, 10).records == before
        assert instance.get_materialized_partitions(dg.AssetKey(["shop", "metrics"])) == {"2024-01-22"}
    reloaded = deployment()
    dg.Definitions.validate_loadable(reloaded)
    assert reloaded.resolve_assets_def(["shop", "sessions"]).partitions_def.get_num_partitions() == 4
    assert reloaded.resolve_sensor_def("films_new_log_files").job_name == "films_update_study"


def test_a_prefix_that_dagster_cannot_use_is_named(tmp_path):
    with pytest.raises(UserError, match="letters, digits and underscores"):
        study_definitions(write_study(tmp_path, []), key_prefix="my shop")
