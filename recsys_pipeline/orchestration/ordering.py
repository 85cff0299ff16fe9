"""Which stages a study has, and in what order they run."""

from functools import cache
from graphlib import TopologicalSorter
from importlib import import_module
from pkgutil import iter_modules

from recsys_pipeline.orchestration import stages
from recsys_pipeline.orchestration.stage import Stage
from recsys_pipeline.study.study import Study

SCOPES = ("week", "fold", "study")


@cache
def all_stages() -> dict[str, Stage]:
    modules = [import_module(f"{stages.__name__}.{module.name}") for module in iter_modules(stages.__path__)]
    return {found.name: found for module in modules for found in vars(module).values() if isinstance(found, Stage)}


def ordered_stages(study: Study) -> list[Stage]:
    """Each follows all that it reads. The scope changes as seldom as it can, since each change starts a new run."""
    own = {name: stage for name, stage in all_stages().items() if stage.applies(study)}
    sorter = TopologicalSorter({name: [dep for dep in stage.deps if dep in own] for name, stage in own.items()})
    sorter.prepare()
    order: list[Stage] = []
    ready: list[Stage] = []
    while sorter.is_active():
        ready += [own[name] for name in sorter.get_ready()]
        scope = order[-1].scope if order else "study"
        # The variants go first of all, so that a mistyped parameter is reported before a large log is read.
        order.append(min(ready, key=lambda s: (s.scope != scope, SCOPES.index(s.scope), s.name != "variants")))
        ready.remove(order[-1])
        sorter.done(order[-1].name)
    return order
