"""Enabling and disabling the add-on."""

import importlib
import pkgutil
import subprocess
import sys

import pytest

pytest.importorskip("bpy")
from morphwright.addon import ui
from morphwright.addon.ui.common.base import Panel
from morphwright.addon.ui.common.registration import Registration


def list_declared_classes():
    """Return the classes in the `REGISTRATION` of every module under `addon/ui`."""
    modules = [importlib.import_module(info.name) for info in pkgutil.walk_packages(ui.__path__, f"{ui.__name__}.")]
    return [cls for module in modules if hasattr(module, "REGISTRATION") for cls in module.REGISTRATION.classes]


def is_registered(cls):
    """As `cls.is_registered`, which gizmo classes lack."""
    return "bl_rna" in vars(cls)


def test_enabling_imports_no_heavy_module():
    script = "import bpy, os, sys, morphwright; morphwright.register(); "
    script += "os._exit(any(name in sys.modules for name in ('scipy', 'morphwright.core.arrays')))"
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0


def test_the_module_list_includes_every_declaration(addon):
    classes = list_declared_classes()
    assert classes
    assert [cls for cls in classes if not is_registered(cls)] == []


def test_a_failed_registration_is_rolled_back(blender, monkeypatch):
    class MORPHWRIGHT_PT_invalid(Panel):
        bl_label = "Invalid"
        bl_parent_id = "MORPHWRIGHT_PT_missing"

        def draw(self, context):
            pass

    invalid_registration = Registration(classes=(MORPHWRIGHT_PT_invalid,))
    monkeypatch.setattr("morphwright.addon.ui.model.exchange.REGISTRATION", invalid_registration)
    with pytest.raises(RuntimeError, match="MORPHWRIGHT_PT_missing"):
        ui.register()
    monkeypatch.undo()
    assert [cls for cls in list_declared_classes() if is_registered(cls)] == []
    assert not hasattr(blender.types.Scene, "morphwright")
