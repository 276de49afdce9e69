"""The dependency rules between packages. Every import statement counts, also inside a function or `TYPE_CHECKING`."""

import ast
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# The modules and packages in `core` and `addon`, lowest layer first. Each may import only from lower layers.
LAYERS = {
    "core": [
        {"arrays", "errors", "lazy_exports", "notices", "threads"},
        {"arguments", "ownership", "paths"},
        {"filesystem", "limits", "progress", "serialisation", "settings"},
        {"geometry", "jobs", "svg"},
        {"png"},
        {"articulation", "baking", "statistics"},
        {"datasets", "registration"},
        {"models"},
        {"landmarks", "sketch", "sliders"},
        {"formats", "wrapping"},
        {"rendering", "report"},
        {"__init__"},
    ],
    "addon": [
        {"installation"},
        {"session"},
        {"scene"},
        {"files"},
        {"workflows"},
        {"render"},
        {"cli", "ui"},
        {"__init__"},
    ],
}


@dataclass(frozen=True)
class Import:
    """One imported name. Dotted names are stored as tuples, relative to the repository root if `level` > 0."""

    module: tuple[str, ...]
    definition: str
    """The dotted name of the top-level function or class that contains the statement, or else that of `module`."""
    target: tuple[str, ...]
    level: int
    """The number of leading dots."""


def iterate_imports(path: Path) -> Iterator[Import]:
    module = path.relative_to(ROOT).with_suffix("").parts
    for statement in ast.parse(path.read_text(encoding="utf-8")).body:
        is_definition = isinstance(statement, ast.FunctionDef | ast.ClassDef)
        definition = ".".join((*module, statement.name) if is_definition else module)
        for node in ast.walk(statement):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield Import(module, definition, tuple(alias.name.split(".")), level=0)
            elif isinstance(node, ast.ImportFrom):
                source = (*module[: -node.level], *(node.module.split(".") if node.module else ()))
                for alias in node.names:
                    yield Import(module, definition, (*source, alias.name), node.level)


def list_source_paths() -> list[Path]:
    return [*ROOT.glob("*.py"), *(path for package in LAYERS for path in (ROOT / package).rglob("*.py"))]


@pytest.fixture(scope="module")
def imports():
    return [item for path in list_source_paths() for item in iterate_imports(path)]


def find_importers(imports, *library_names):
    """Return the dotted names of the modules that import one of `library_names` by its absolute name."""
    return {".".join(item.module) for item in imports if not item.level and item.target[0] in library_names}


@pytest.mark.parametrize("package", LAYERS)
def test_imports_follow_the_layer_order(imports, package):
    layer_indices = {name: index for index, layer in enumerate(LAYERS[package]) for name in layer}
    assert set(layer_indices) == {item.module[1] for item in imports if item.module[0] == package}
    violations = [
        f"{item.definition} imports {'.'.join(item.target)}"
        for item in imports
        if item.module[0] == item.target[0] == package
        and item.module[1] != item.target[1]
        and layer_indices.get(item.target[1], layer_indices["__init__"]) >= layer_indices[item.module[1]]
    ]
    assert not violations


def test_sibling_packages_have_no_import_cycle(imports):
    dependencies = defaultdict(set)
    for item in imports:
        if not item.level:
            continue
        for depth, (source_name, target_name) in enumerate(zip(item.module, item.target, strict=False), start=1):
            if source_name != target_name:
                siblings = [item.module[:depth], item.target[:depth]]
                if all(ROOT.joinpath(*sibling).is_dir() for sibling in siblings):
                    dependencies[".".join(siblings[0])].add(".".join(siblings[1]))
                break
    assert "core.geometry" in dependencies["core.models"]
    TopologicalSorter(dependencies).prepare()  # Raises CycleError, which names the packages.


def test_relative_imports_stay_inside_core(imports):
    """A worker process imports `core` as a top-level package."""
    assert not [item for item in imports if item.module[0] == "core" and item.level >= len(item.module)]


def test_addon_does_not_import_the_public_modules(imports):
    assert {item.target[0] for item in imports if item.module[0] == "addon" and item.level} == {"addon", "core"}


def test_imports_of_the_project_are_relative(imports):
    """Blender renames the package of an extension."""
    assert not find_importers(imports, "morphwright", "addon", "core")


def test_core_does_not_import_blender(imports):
    importers = find_importers(imports, "bpy", "bmesh", "mathutils", "bpy_extras", "gpu")
    assert importers and all(name.startswith("addon.") for name in importers), importers


def test_only_the_sketch_network_imports_torch(imports):
    importers = find_importers(imports, "torch", "safetensors")
    assert importers and all(name.startswith("core.sketch.reconstruction.network.") for name in importers), importers


def test_every_package_is_listed_for_the_wheel():
    actual = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    expected = {".".join(("morphwright", *path.parent.relative_to(ROOT).parts)) for path in list_source_paths()}
    assert set(actual) == expected
