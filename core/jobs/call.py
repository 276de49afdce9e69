"""Serialisable calls of core functions.

Pickle cannot be used: Blender renames an extension's package, so pickled classes would not load in another process.
"""

import hashlib
import importlib
import typing
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from ..progress import ProgressCallback
from ..serialisation import deserialise, serialise

_CORE_PACKAGE = __name__.removesuffix(".jobs.call")


@dataclass(frozen=True, eq=False)
class Call:
    """A core function, with the keyword arguments that all of its tasks share. `module_name` is relative to `core`."""

    module_name: str
    function_name: str
    shared_arguments: dict[str, Any]

    @classmethod
    def from_function(cls, function: Callable[..., Any], shared_arguments: dict[str, Any]) -> Self:
        return cls(function.__module__.removeprefix(_CORE_PACKAGE), function.__name__, shared_arguments)

    @cached_property
    def function(self) -> Callable[..., Any]:
        return getattr(importlib.import_module(self.module_name, _CORE_PACKAGE), self.function_name)

    @cached_property
    def type_hints(self) -> dict[str, Any]:
        return typing.get_type_hints(self.function)


class CallExecutor:
    """Deserialises and runs calls.

    A shared argument that equals one of the previous call is reused, so that what it caches, such as a factorisation,
    serves every task and every round.
    """

    def __init__(self) -> None:
        self._argument_cache: dict[tuple[Any, str, bytes], Any] = {}
        self._shared_arguments: dict[str, Any] = {}

    def load_call(self, serialised_call: dict[str, Any]) -> None:
        """Set the `Call` for `run_call`, from its tree as `read_archive` returns it."""
        self._call = Call(**serialised_call)
        previous_cache = self._argument_cache
        self._argument_cache = {}
        self._shared_arguments = {}
        for name, tree in self._call.shared_arguments.items():
            value_type = self._call.type_hints[name]
            text, arrays = serialise(tree)
            key = value_type, text, hashlib.sha256(b"".join(array.tobytes() for array in arrays.values())).digest()
            value = previous_cache[key] if key in previous_cache else deserialise(value_type, tree)
            self._argument_cache[key] = value
            self._shared_arguments[name] = value

    def run_call(self, arguments: dict[str, Any], progress: ProgressCallback) -> Any:
        """Run the loaded call with one task's serialised `arguments`, and with `progress` if the function takes it."""
        type_hints = self._call.type_hints
        task_arguments = {name: deserialise(type_hints[name], tree) for name, tree in arguments.items()}
        if "progress" in type_hints:
            task_arguments["progress"] = progress
        return self._call.function(**self._shared_arguments, **task_arguments)
