"""The version of the code behind a result: a module, all that it imports, and the releases of its libraries."""

import ast
import re
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

from recsys_pipeline.hashing.fingerprint import PACKAGE, file_digest, fingerprint

INSTALLED = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}
DATA_SUFFIXES = {".css", ".html", ".js", ".toml", ".yaml"}
IMPORT = re.compile(rb"^ *((?:import|from [\w.]+ import) (?:\([^)]*\)|.+))", re.MULTILINE)
NEVER_RUN = re.compile(rb'^if TYPE_CHECKING:.*\n(?: .*\n|\r?\n)*|"""(?s:.*?)"""', re.MULTILINE)


class Module(NamedTuple):
    version: str  # the hash of its source, or a library's release
    file: str | None = None  # None for a library
    imports: tuple[str, ...] = ()


def source_version(*modules: str) -> str:
    """Changes with any of `sources`."""
    tops = {name.partition(".")[0] for name in modules}
    is_ours = tops - sys.stdlib_module_names <= {PACKAGE.name}
    return (_version_in_this_package if is_ours else _version)(modules)


def own_sources(*modules: str) -> dict[str, str]:
    """The hash of each of `sources` in this package, for machines whose libraries may differ."""
    return {name: module.version for name, module in sources(*modules).items() if name.startswith(PACKAGE.name)}


def _version(modules: tuple[str, ...]) -> str:
    return fingerprint({name: module.version for name, module in sources(*modules).items()})


_version_in_this_package = cache(_version)


def sources(*modules: str) -> dict[str, Module]:
    """These modules and each that they import, however indirectly, inside functions too.

    Imports are read from the source, so nothing is loaded, and a module named by a string at run time is not found.
    An installed library counts by its release, unless one of `modules` lies in it.
    """
    followed = {name.partition(".")[0] for name in modules}
    found: dict[str, Module] = {}
    waiting, visited = list(modules), set[str]()
    while waiting:
        name = waiting.pop()
        top = name.partition(".")[0]
        if name in visited or top in sys.stdlib_module_names:
            continue
        visited.add(name)
        if top == PACKAGE.name:
            module = _module_of_this_package(name)
        elif top not in followed and (release := library_release(top)):
            name, module = top, Module(release)
        else:
            module = _module(name)
        if module:
            found[name] = module
            waiting += module.imports
    return found


def _module(name: str) -> Module | None:
    spec = _find(name)
    if spec is None or spec.origin is None:
        return None
    digest, parent = file_digest(spec.origin), name.rpartition(".")[0]
    imports = _imports(spec.origin, digest, spec.parent or "") if spec.origin.endswith(".py") else ()
    return Module(digest, spec.origin, (*imports, parent) if parent else imports)


@cache
def _module_of_this_package(name: str) -> Module | None:
    """A process goes on running the code that it has loaded, so one look is enough.

    Templates and presets count as the source of the package that holds them.
    """
    module = _module(name)
    if module and module.file and (file := Path(module.file)).name == "__init__.py":
        return module._replace(version=fingerprint(module.version, list(map(file_digest, _data_files(file.parent)))))
    return module


def _data_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.suffix in DATA_SUFFIXES:
            yield path
        elif path.is_dir() and not (path / "__init__.py").exists():
            yield from _data_files(path)


def _find(name: str) -> ModuleSpec | None:
    if name == PACKAGE.name:
        return PathFinder.find_spec(name, [str(PACKAGE.parent)])
    parent_name = name.rpartition(".")[0]
    if not parent_name:
        specs = (finder.find_spec(name, None) for finder in sys.meta_path)
        return next(filter(None, specs), None)
    parent = (_find_in_this_package if name.startswith(f"{PACKAGE.name}.") else _find)(parent_name)
    folders = list(parent.submodule_search_locations or ()) if parent else []
    # Asked by its last name, since a folder without __init__.py would otherwise look for its parent in sys.modules.
    spec = PathFinder.find_spec(name.rpartition(".")[2], folders) if folders else None
    if spec:
        spec.name = name
    return spec


_find_in_this_package = cache(_find)


@cache
def library_release(name: str) -> str | None:
    """None for a module that lies outside the environment, as one beside a study does, or that is not there."""
    spec = _find(name)
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    if not any(place and Path(place).is_relative_to(folder) for place in places for folder in INSTALLED):
        return None
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:  # its distribution has another name. `packages_distributions` takes a second
        records = ((found, f"\n{found.read_text('RECORD')}") for found in metadata.distributions())
        owners = [found for found, files in records if f"\n{name}/" in files or f"\n{name}." in files]
        return " ".join(sorted(owner.version for owner in owners)) or None


@cache
def _imports(path: str, digest: str, package: str) -> tuple[str, ...]:
    source = Path(path).read_bytes()
    return imports_of(import_lines(source) if package.partition(".")[0] == PACKAGE.name else source, package)


def import_lines(source: bytes) -> bytes:
    """Parsing all our modules whole would add half a second to each start. A test shows that these lines are enough."""
    return b"\n".join(IMPORT.findall(NEVER_RUN.sub(b"", source)))


def imports_of(source: bytes, package: str) -> tuple[str, ...]:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # importing it says so, with its line
        return ()
    names = []
    for statement in _statements(tree):
        if isinstance(statement, ast.Import):
            names += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom) and (package or not statement.level):
            module = resolve_name("." * statement.level + (statement.module or ""), package)
            names += [module, *(f"{module}.{alias.name}" for alias in statement.names)]  # a name may be a submodule
    return tuple(names)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """All that can run, at any depth."""
    for child in ast.iter_child_nodes(node):
        is_for_type_checkers = isinstance(child, ast.If) and getattr(child.test, "id", "") == "TYPE_CHECKING"
        if not isinstance(child, ast.expr) and not is_for_type_checkers:
            yield child
            yield from _statements(child)
