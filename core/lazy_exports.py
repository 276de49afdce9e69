"""Lazy re-exports (PEP 562), so that importing a public module loads neither numpy nor bpy.

A module lists its names in `__all__` and imports them under `if TYPE_CHECKING:`. Type checkers read those imports
directly. At run time they are parsed from the source, and each is executed when its name is first used.
"""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any


def create_lazy_hooks(
    module_name: str, before_import: Callable[[], None] | None = None
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return the functions `__getattr__` and `__dir__` for the module `module_name`.

    `before_import` is called before each name is imported.
    """
    module = sys.modules[module_name]
    package_name = module.__spec__.parent if module.__spec__ else None

    def load_export(name: str) -> Any:
        if name not in module.__all__:
            raise AttributeError(f"module {module_name!r} has no attribute {name!r}", name=name, obj=module)
        if before_import:
            before_import()
        source_name = _parse_relative_imports(module)[name]
        if source_name == ".":
            value = import_module(f".{name}", package_name)
        else:
            value = getattr(import_module(source_name, package_name), name)
        setattr(module, name, value)
        return value

    def list_exports() -> list[str]:
        return list(module.__all__)

    return load_export, list_exports


@cache
def _parse_relative_imports(module: ModuleType) -> dict[str, str]:
    """Return, for each name in a `from ... import` statement of `module`, the relative name of its source module."""
    import ast
    import inspect

    return {
        alias.name: "." * node.level + (node.module or "")
        for node in ast.walk(ast.parse(inspect.getsource(module)))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
