"""Background mode bypasses the worker, so no operator test finds an annotation that cannot be deserialised."""

import ast
import dataclasses
import importlib
import typing
from collections.abc import Callable, Mapping
from pathlib import Path

import pytest
from shapes import create_blob_model

from morphwright.core.jobs.call import Call
from morphwright.core.jobs.runners import Runner, local_runner
from morphwright.core.progress import ProgressCallback
from morphwright.core.report.page import write_report
from morphwright.core.serialisation import make_converter

ROOT = Path(__file__).parents[3]


def find_task_functions():
    """Return the module and name of each function that the source passes to `Task` or `runner.map`."""
    functions = set()
    for path in [*(ROOT / "addon").rglob("*.py"), *(ROOT / "core").rglob("*.py")]:
        module_parts = ("morphwright", *path.relative_to(ROOT).with_suffix("").parts)
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        origins = {
            alias.asname or alias.name: (
                ".".join(filter(None, (*module_parts[: -node.level], node.module))),
                alias.name,
            )
            for node in nodes
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }
        for node in nodes:
            if isinstance(node, ast.Call) and ast.unparse(node.func) in ("Task", "runner.map"):
                argument = node.args[0]
                branches = (argument.body, argument.orelse) if isinstance(argument, ast.IfExp) else (argument,)
                for name in map(ast.unparse, branches):
                    functions.add(origins.get(name, (".".join(module_parts), name)))
    return sorted(functions)


def is_never_serialised(hint):
    """Return whether `hint` is a callback or a runner, which a worker supplies or leaves at its default."""
    options = (hint, *typing.get_args(hint))
    return any(option in (ProgressCallback, Runner) or typing.get_origin(option) is Callable for option in options)


def assert_supported(converter, hint):
    """Assert that `converter` has a hook for `hint` and for every field of the dataclasses in it."""
    converter.get_structure_hook(hint)
    if typing.get_origin(hint) in (dict, Mapping):
        assert typing.get_args(hint)[0] is str, "JSON keys must be strings"
    if dataclasses.is_dataclass(hint):
        for field_hint in typing.get_type_hints(hint).values():
            assert_supported(converter, field_hint)
    for argument in filter(dataclasses.is_dataclass, typing.get_args(hint)):
        assert_supported(converter, argument)


def test_search_finds_operator_and_runner_tasks():
    assert {"write_report", "register_example"} <= {name for _, name in find_task_functions()}


@pytest.mark.parametrize(("module_name", "function_name"), find_task_functions())
def test_converter_supports_every_annotation(module_name, function_name):
    function = getattr(importlib.import_module(module_name), function_name)
    converter = make_converter()
    for hint in Call.from_function(function, {}).type_hints.values():
        if not is_never_serialised(hint):
            assert_supported(converter, hint)


def test_worker_accepts_path_and_array_like_arguments(tmp_path):
    arguments = {
        "path": tmp_path / "report.html",
        "model": create_blob_model(4, 100),
        "attributes": {"age": [1, 2, 4, 3]},
    }
    with local_runner(2) as runner:
        assert list(runner.map(write_report, {}, [arguments], 1)) == [None]
    assert "age" in (tmp_path / "report.html").read_text(encoding="utf-8")
